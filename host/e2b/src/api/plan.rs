//! What the project's plan allows. E2B says that only when it refuses something.

use std::{sync::Mutex, time::Duration};

use sandplug_sandbox::{Failure, FailureKind};

use crate::{http::Refusal, lock};

pub(crate) const TOO_LONG: &str = "sandbox.lifetime";

#[derive(Default)]
pub(crate) struct Plan {
    max_run_time: Mutex<Option<Duration>>,
}

impl Plan {
    pub(crate) fn max_run_time(&self) -> Option<Duration> {
        *lock(&self.max_run_time)
    }

    /// The failure for a refusal that is the plan's doing.
    pub(super) fn explain(&self, refusal: &Refusal) -> Option<Failure> {
        if let Some(
            "snapshot_filesystem_only_disabled" | "snapshot_filesystem_only_unsupported_node",
        ) = refusal.error_code.as_deref()
        {
            let message =
                "E2B cannot take a files-only snapshot of this sandbox; include its memory";
            return Some(Failure::new(
                FailureKind::Unsupported,
                "snapshots.without-memory",
                message,
            ));
        }
        let (_, limit) = refusal.message.split_once("Timeout cannot be greater than ")?;
        let hours: u16 = limit.split_once(" hour")?.0.parse().ok().filter(|hours| *hours > 0)?;
        *lock(&self.max_run_time) = Some(Duration::from_hours(hours.into()));
        let message = format!("the E2B plan lets a sandbox run for at most {hours}h at a time");
        Some(Failure::new(FailureKind::Limit, TOO_LONG, message))
    }
}
