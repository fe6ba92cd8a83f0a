//! Learning what has become of a sandbox. A request to envd could wake it, so the API is asked.

use std::{sync::Arc, time::Duration};

use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::time::{Instant, sleep};

use super::{Envd, Target};
use crate::{
    api::{Detail, wire::Access},
    http::malformed,
    lock,
};

pub(crate) const BUSY: &str = "sandbox.busy";
pub(crate) const NOT_RUNNING: &str = "sandbox.not-running";
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

impl Envd {
    /// Describes the sandbox, and notes where it is now.
    pub(crate) async fn look(&self) -> Result<Detail> {
        // Boxed, or every call that might come to this would carry its size.
        let detail = Box::pin(self.api.detail(self.id())).await;
        let detail = detail.map_err(|failure| match failure.kind() {
            FailureKind::NotFound => Failure::gone(self.id()),
            _ => failure,
        })?;
        // A resting one is nowhere.
        if !detail.record.rests() {
            self.retarget(detail.access()?)?;
        }
        Ok(detail)
    }

    pub(crate) fn retarget(&self, access: Access) -> Result<()> {
        if access.id != self.id() {
            return Err(malformed("the details of a different sandbox"));
        }
        *lock(&self.shared.target) = Arc::new(Target::new(&self.api.config, access)?);
        Ok(())
    }

    /// The failure for a sandbox that is known to have gone, or to rest.
    pub(super) async fn absence(&self) -> Option<Failure> {
        self.require_running().await.err().filter(is_absence)
    }

    /// Goes before a request that no caller asked for, which must not wake the sandbox.
    pub(crate) async fn let_it_rest(&self) -> Result<()> {
        if self.shared.may_wake { self.require_running().await } else { Ok(()) }
    }

    pub(crate) async fn require_running(&self) -> Result<()> {
        if self.look().await?.record.rests() {
            Err(Failure::not_running(self.id()))
        } else {
            Ok(())
        }
    }

    /// Tries again while the sandbox is [busy], for as long as a request may take.
    pub(crate) async fn retry_while_busy<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            match attempt().await {
                Err(failure) if failure.code() == BUSY && started.elapsed() < self.api.timeout => {}
                outcome => return outcome,
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

/// It is being paused, resumed, snapshotted or forked.
pub(crate) fn busy(reason: &str) -> Failure {
    let message = format!("the sandbox is changing state, so try again shortly ({reason})");
    Failure::new(FailureKind::Conflict, BUSY, message)
}

pub(crate) fn is_absence(failure: &Failure) -> bool {
    failure.kind() == FailureKind::Gone || failure.code() == NOT_RUNNING
}
