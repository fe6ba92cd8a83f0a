//! Waiting for a state: a short poll first, then the event socket, or else long polls.

use std::time::Duration;

use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Api, Record, events::Subscription};
use crate::http::DAYTONA;

/// Most changes take less, and then a socket would cost more than it saves.
const FIRST_HOLD: Duration = Duration::from_secs(1);
/// A held poll does not answer for a delete, so this is how late one may be noticed.
const LATER_HOLD: Duration = Duration::from_secs(5);
/// Polls that are answered at once are this far apart.
const SPACING: Duration = Duration::from_millis(200);
/// A quiet socket may be a dead one.
const QUIET: Duration = Duration::from_secs(30);
/// A boot may wait for capacity, and a pause writes out all of the memory.
pub(crate) const TRANSITION_TIME: Duration = Duration::from_mins(10);

/// Lets a wait outlast a brief fault of the API, since giving up destroys what it waits for.
#[derive(Default)]
pub(crate) struct Outages {
    in_a_row: u32,
}

impl Outages {
    const MOST: u32 = 6;

    /// None says to ask again.
    pub(crate) async fn tolerate<T>(&mut self, answer: Result<T>) -> Result<Option<T>> {
        let passes = |failure: &Failure| {
            matches!(
                failure.code(),
                "provider.unreachable" | "provider.failed" | "provider.rate-limited"
            )
        };
        if answer.as_ref().is_err_and(passes) && self.in_a_row < Self::MOST {
            sleep(SPACING * 2_u32.pow(self.in_a_row)).await;
            self.in_a_row += 1;
            return Ok(None);
        }
        self.in_a_row = 0;
        answer.map(Some)
    }
}

impl Api {
    /// Returns the first record with `status`, or for which `is_enough` holds. None in time is none.
    pub(crate) async fn wait(
        &self,
        id: &str,
        status: &str,
        time: Duration,
        is_enough: impl Fn(&Record) -> bool,
    ) -> Result<Option<Record>> {
        let started = Instant::now();
        let left = || time.saturating_sub(started.elapsed());
        let (mut hold, mut may_subscribe, mut events) = (FIRST_HOLD, self.config.events, None);
        let mut outages = Outages::default();
        loop {
            let asked = Instant::now();
            let polled = self.poll(id, status, hold.min(left()).min(self.timeout / 2)).await;
            let polled =
                if left().is_zero() { Some(polled?) } else { outages.tolerate(polled).await? };
            let Some(record) = polled else { continue };
            if record.status == status || is_enough(&record) {
                return Ok(Some(record));
            }
            if record.has_failed() {
                return Err(failed(&record));
            }
            if left().is_zero() {
                return Ok(None);
            }
            if std::mem::take(&mut may_subscribe) {
                let opened = timeout(left().min(LATER_HOLD), Subscription::open(self, &record));
                events = opened.await.ok().and_then(Result::ok);
            }
            // An event is only a reason to read the record again.
            if let Some(subscription) = &mut events {
                hold = Duration::ZERO;
                if let Ok(None) = timeout(left().min(QUIET), subscription.changed()).await {
                    events = None;
                }
            } else {
                hold = LATER_HOLD;
            }
            sleep_until(asked + SPACING.min(left())).await;
        }
    }

    /// Waits until it is between no two states.
    pub(crate) async fn settle(&self, record: Record) -> Result<Record> {
        match record.heading() {
            Some(status) => self.arrive(&record.id, status, |it| it.heading().is_none()).await,
            None => Ok(record),
        }
    }

    /// Waits for the end of a change that was asked for.
    pub(crate) async fn arrive(
        &self,
        id: &str,
        status: &str,
        is_enough: impl Fn(&Record) -> bool,
    ) -> Result<Record> {
        match self.wait(id, status, TRANSITION_TIME, is_enough).await? {
            Some(record) if record.has_failed() => Err(failed(&record)),
            record => record.ok_or_else(|| DAYTONA.timed_out(TRANSITION_TIME)),
        }
    }

    async fn poll(&self, id: &str, status: &str, hold: Duration) -> Result<Record> {
        use super::status::{PAUSED, RUNNING, STOPPED};

        let millis = hold.as_millis().to_string();
        let query = [("wait_exact", status), ("timeout_ms", &millis)];
        // Daytona may refuse to wait for a word that it does not know.
        let is_held = hold.as_millis() > 0 && matches!(status, RUNNING | PAUSED | STOPPED);
        self.find(id, if is_held { &query } else { &[] }).await?.ok_or_else(|| Failure::gone(id))
    }
}

fn failed(record: &Record) -> Failure {
    let message = format!("sandbox {} has failed: {}; destroy it", record.id, record.cause());
    Failure::new(FailureKind::Failed, "sandbox.failed", message)
}
