//! What a project has paid for.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::Refusal;
use crate::server::lock;

/// One of E2B's plans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Plan {
    /// The free one: runs of an hour, one create a second, and no snapshots of files alone.
    Hobby,
    /// Runs of a day. Its limits on rates are not played.
    #[default]
    Pro,
}

impl Plan {
    pub(super) fn max_run_time(self) -> Duration {
        Duration::from_hours(if self == Self::Hobby { 1 } else { 24 })
    }

    pub(super) fn lifetime(self, seconds: i32) -> Result<Duration, Refusal> {
        match u64::try_from(seconds).map(Duration::from_secs) {
            Ok(Duration::ZERO) | Err(_) => Err(Refusal::new(400, "Timeout must be greater than 0")),
            Ok(lifetime) if lifetime <= self.max_run_time() => Ok(lifetime),
            Ok(_) => {
                let hours = self.max_run_time().as_secs() / 3600;
                Err(Refusal::new(400, format!("Timeout cannot be greater than {hours} hours")))
            }
        }
    }

    pub(super) fn require_files_only_snapshots(self) -> Result<(), Refusal> {
        if self == Self::Pro {
            return Ok(());
        }
        let message = "Filesystem-only snapshots are not enabled for this project";
        Err(Refusal::new(400, message).coded("snapshot_filesystem_only_disabled"))
    }
}

/// The free plan's rate, with no burst, since E2B publishes none.
#[derive(Default)]
pub(super) struct CreateRate(Mutex<Option<Instant>>);

impl CreateRate {
    pub(super) fn admit(&self, plan: Plan) -> Result<(), Refusal> {
        let mut last = lock(&self.0);
        if plan == Plan::Hobby && last.is_some_and(|at| at.elapsed() < Duration::from_secs(1)) {
            return Err(Refusal::new(429, "Rate limit exceeded").retry_after(1));
        }
        *last = Some(Instant::now());
        Ok(())
    }
}
