//! Pausing, stopping and resuming, and the timers that do so.

use std::time::{Duration, Instant};

use reqwest::Method;
use sandplug_remote::whole_seconds;
use sandplug_sandbox::{
    Expiry, Failure, FailureKind, Lifecycle, Result, Sandbox, Timers, async_trait, feature,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{
    DaytonaSandbox,
    api::{
        Record,
        status::{PAUSED, RUNNING, STOPPED},
    },
    http::{merged, without_nulls},
    labels,
};

/// Daytona would raise a shorter one to this, and not say so.
const SHORTEST_IDLE_TIME: Duration = Duration::from_mins(1);
/// How long a record may still show the old state after a change was accepted.
const RECORD_LAG: Duration = Duration::from_secs(10);
const MAX_SECONDS: u64 = i32::MAX as u64;

#[async_trait]
impl Lifecycle for DaytonaSandbox {
    async fn pause(&self) -> Result<()> {
        let record = self.settled_record().await?;
        if record.has_label(labels::VOLUMES) {
            return Err(cannot_pause());
        }
        if record.status == RUNNING {
            self.go("/pause", RUNNING, PAUSED).await?;
        }
        Ok(())
    }

    async fn stop(&self) -> Result<()> {
        let mut record = self.settled_record().await?;
        if record.status == RUNNING {
            record = self.go("/stop", RUNNING, STOPPED).await?;
        }
        if record.status == PAUSED {
            let message = format!(
                "sandbox {} is paused; to stop it and discard its memory, resume it first",
                self.id()
            );
            return Err(Failure::new(FailureKind::Conflict, "sandbox.paused", message));
        }
        Ok(())
    }

    async fn resume(&self, lifetime: Duration) -> Result<()> {
        let policy = timeout(lifetime)?;
        // `/start` would boot a paused sandbox from its disk, and lose its memory.
        let (route, from) = match self.settled_record().await?.status.as_str() {
            RUNNING => return Ok(()),
            PAUSED => ("/resume", PAUSED),
            _ => ("/start", STOPPED),
        };
        // Before, so that the old timeout cannot strike at once; after, so that it counts from then.
        self.set_policy(&policy).await?;
        self.go(route, from, RUNNING).await?.require_running()?;
        self.set_policy(&policy).await
    }

    async fn set_timers(&self, timers: &Timers) -> Result<()> {
        let policy = policy(timers, self.record().await?.is_persistent())?;
        if policy == json!({}) { Ok(()) } else { self.set_policy(&policy).await }
    }

    async fn reset_idle_timer(&self) -> Result<()> {
        let IgnoredAny = self.call(self.request(Method::POST, "/reset-idle-timer")?).await?;
        Ok(())
    }
}

impl DaytonaSandbox {
    pub(crate) async fn set_policy(&self, policy: &Value) -> Result<()> {
        self.change(Method::PATCH, "/lifecycle-policy", policy).await
    }

    /// Its record, once it is running, paused or stopped.
    async fn settled_record(&self) -> Result<Record> {
        let record = self.api().settle(self.record().await?).await?;
        if !matches!(record.status.as_str(), RUNNING | PAUSED | STOPPED) {
            let message = format!(
                "sandbox {} is in the state `{:.64}`, so it cannot be paused, stopped or resumed",
                self.id(),
                record.status
            );
            return Err(Failure::new(FailureKind::Conflict, "sandbox.busy", message));
        }
        Ok(record)
    }

    /// Asks for a change, and returns the record once it has come to another state than `from`.
    async fn go(&self, route: &str, from: &str, to: &str) -> Result<Record> {
        let has_left = |record: &Record| record.status != from && record.heading().is_none();
        match self.call(self.request(Method::POST, route)?).await {
            Ok(IgnoredAny) => {}
            // Someone else, or a request of ours whose answer was lost, may have got there first.
            Err(error) if error.status() == Some(409) => {
                return match self.api().settle(self.record().await?).await? {
                    record if has_left(&record) => Ok(record),
                    record if !record.is_persistent() => Err(ephemeral()),
                    _ => Err(error.into()),
                };
            }
            Err(error) => return Err(error.into()),
        }

        // A change that fails goes back to where it started.
        let asked = Instant::now();
        let is_over = |record: &Record| {
            has_left(record) || (record.status == from && asked.elapsed() > RECORD_LAG)
        };
        let record = self.api().arrive(self.id(), to, is_over).await?;
        if record.status == from {
            let message = format!("sandbox {} is still {from}: {}", self.id(), record.cause());
            return Err(Failure::new(FailureKind::Failed, "sandbox.unchanged", message));
        }
        self.toolbox.relocate(&record).and(Ok(record))
    }
}

pub(crate) fn ephemeral() -> Failure {
    let message = "an ephemeral or GPU sandbox cannot be paused, stopped or forked; create a \
        persistent sandbox instead";
    Failure::new(FailureKind::Conflict, "sandbox.ephemeral", message)
}

pub(crate) fn cannot_pause() -> Failure {
    Failure::unsupported(feature::VOLUMES_PAUSE, "stop the sandbox instead of pausing it")
}

/// Daytona keeps a resting sandbox until it is deleted.
pub(crate) fn refuse_retention(time: Option<Duration>) -> Result<()> {
    let refusal = || {
        Failure::unsupported(
            feature::LIFECYCLE_RETENTION,
            "destroy the sandbox when you no longer need it",
        )
    };
    time.map_or(Ok(()), |_| Err(refusal()))
}

/// The policy that moves the timeout, and nothing else.
pub(crate) fn timeout(lifetime: Duration) -> Result<Value> {
    Ok(json!({ "timeout_seconds": whole_seconds(lifetime)?.min(MAX_SECONDS) }))
}

/// A new sandbox's whole policy. Daytona's own default is to pause it, and keep it for ever.
pub(crate) fn first_policy(lifetime: Duration, timers: &Timers, may_rest: bool) -> Result<Value> {
    let mut timers = *timers;
    timers.on_timeout.get_or_insert_default();
    timers.wake_on_request.get_or_insert(false);
    timers.idle.get_or_insert((Duration::ZERO, Expiry::Destroy));
    Ok(merged(policy(&timers, may_rest)?, timeout(lifetime)?))
}

fn policy(timers: &Timers, may_rest: bool) -> Result<Value> {
    timers.check()?;
    refuse_retention(timers.retention)?;
    let armed = timers.idle.filter(|(time, _)| !time.is_zero());
    if armed.is_some_and(|(time, _)| time < SHORTEST_IDLE_TIME) {
        let message = "on Daytona, the idle timeout must be at least a minute";
        return Err(Failure::new(FailureKind::Unsupported, feature::LIFECYCLE_IDLE, message));
    }
    let on_idle = armed.map(|(_, expiry)| expiry);
    let rests = [timers.on_timeout, on_idle].iter().flatten().any(|&it| it != Expiry::Destroy);
    if !may_rest && (rests || timers.wake_on_request == Some(true)) {
        return Err(ephemeral());
    }
    let idle_seconds = match armed {
        Some((time, _)) => json!(whole_seconds(time)?.min(MAX_SECONDS)),
        None => json!(timers.idle.map(|_| -1)),
    };
    Ok(without_nulls(json!({
        "on_timeout": timers.on_timeout.map(action),
        "idle_expiry_seconds": idle_seconds,
        "on_idle_timeout": on_idle.map(action),
        "wake_on_request": timers.wake_on_request,
    })))
}

fn action(expiry: Expiry) -> &'static str {
    match expiry {
        Expiry::Destroy => "delete",
        Expiry::Pause => "pause",
        Expiry::Stop => "stop",
    }
}
