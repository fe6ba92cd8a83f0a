//! A sandbox's lifecycle policy.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    daytona::{Refusal, wire::Outcome},
    server::timestamp,
};

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::daytona) enum Action {
    Delete,
    Stop,
    Pause,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::daytona) struct TimerChange {
    timeout_seconds: Option<i32>,
    on_timeout: Option<Action>,
    idle_expiry_seconds: Option<i32>,
    on_idle_timeout: Option<Action>,
    wake_on_request: Option<bool>,
}

#[derive(Clone, Copy)]
pub(in crate::daytona) struct Timers {
    timeout: (Duration, Action),
    counted_from: SystemTime,
    idle: Option<(Duration, Action)>,
    last_activity: SystemTime,
    pub(super) wakes: bool,
}

impl Timers {
    /// There is always a timeout.
    pub(in crate::daytona) fn new(persistent: bool) -> Self {
        let (now, action) =
            (SystemTime::now(), if persistent { Action::Pause } else { Action::Delete });
        let timeout = (Duration::from_mins(5), action);
        Self { timeout, counted_from: now, idle: None, last_activity: now, wakes: false }
    }

    pub(in crate::daytona) fn changed(
        mut self,
        change: &TimerChange,
        persistent: bool,
    ) -> Outcome<Self> {
        let seconds = |count: i32| match u64::try_from(count) {
            Ok(count @ 1..) => Ok(Duration::from_secs(count)),
            _ => Err(Refusal::bad("a time must be at least 1 second")),
        };
        if let Some(count) = change.timeout_seconds {
            (self.timeout.0, self.counted_from) = (seconds(count)?, SystemTime::now());
        }
        self.timeout.1 = change.on_timeout.unwrap_or(self.timeout.1);
        let on_idle = change.on_idle_timeout.or(self.idle.map(|idle| idle.1));
        self.idle = match (change.idle_expiry_seconds, on_idle) {
            (Some(-1), _) => None,
            (Some(_), None) => return Err(Refusal::bad("an idle expiry needs its action")),
            (Some(count), Some(action)) => {
                Some((seconds(count)?.max(Duration::from_mins(1)), action))
            }
            (None, action) => self.idle.map(|idle| idle.0).zip(action),
        };
        self.wakes = change.wake_on_request.unwrap_or(self.wakes);
        let rests = self.idle.iter().chain([&self.timeout]).any(|timer| timer.1 != Action::Delete);
        if !persistent && (rests || self.wakes) {
            return Err(Refusal::bad("only a persistent sandbox can stop, pause or wake"));
        }
        Ok(self)
    }

    pub(super) fn lifetime(&self) -> Duration {
        self.timeout.0
    }

    pub(super) fn restart(&mut self) {
        (self.counted_from, self.last_activity) = (SystemTime::now(), SystemTime::now());
    }

    /// Says whether that moves a deadline.
    pub(in crate::daytona) fn note_activity(&mut self) -> bool {
        self.last_activity = SystemTime::now();
        self.idle.is_some()
    }

    pub(in crate::daytona) fn pass_time(&mut self, time: Duration) {
        self.counted_from -= time;
        self.last_activity -= time;
    }

    pub(super) fn next(&self) -> Option<(SystemTime, Action)> {
        let idle = self.idle.map(|(time, action)| (self.last_activity + time, action));
        let timeout = (self.counted_from + self.timeout.0, self.timeout.1);
        idle.into_iter().chain([timeout]).min_by_key(|timer| timer.0)
    }

    pub(in crate::daytona) fn view(&self) -> Value {
        json!({
            "timeout_seconds": self.timeout.0.as_secs(),
            "on_timeout": self.timeout.1,
            "timeout_at": timestamp(self.counted_from + self.timeout.0),
            "idle_expiry_seconds": self.idle.map(|idle| idle.0.as_secs()),
            "on_idle_timeout": self.idle.map(|idle| idle.1),
            "idle_timeout_at": self.idle.map(|idle| timestamp(self.last_activity + idle.0)),
            "last_activity_at": timestamp(self.last_activity),
            "wake_on_request": self.wakes,
        })
    }
}
