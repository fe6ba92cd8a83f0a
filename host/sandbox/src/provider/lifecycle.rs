//! Pausing, stopping and resuming a sandbox.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Failure, Result, Timers, feature};

/// A sandbox that can rest. Each call returns once the new state is reached.
///
/// While it rests, its processes, files and ports are [`Failure::not_running`], unless it
/// wakes on request. Open streams may end with that failure too; attach again afterwards.
#[async_trait]
pub trait Lifecycle: Send + Sync {
    /// Freezes it with its memory and processes. Succeeds if it is paused or stopped.
    async fn pause(&self) -> Result<()>;

    /// Ends its processes and keeps its files. Succeeds if it is stopped.
    ///
    /// A paused sandbox is a conflict, `sandbox.paused`: its memory is never discarded.
    async fn stop(&self) -> Result<()>;

    /// Runs a paused or stopped sandbox again, until its timeout in `lifetime`.
    ///
    /// A running one is left alone, and so is its timeout.
    async fn resume(&self, lifetime: Duration) -> Result<()>;

    /// Pauses and resumes it, which restarts the clock of [`max_run_time`].
    ///
    /// It then runs for `lifetime`, or for that time if it is less. Streams reattach.
    ///
    /// [`max_run_time`]: crate::Provider::max_run_time
    async fn pause_and_resume(&self, lifetime: Duration) -> Result<()> {
        self.pause().await?;
        self.resume(lifetime).await
    }

    /// Changes the timers that are set in `timers`: all of them, or none and a failure.
    async fn set_timers(&self, timers: &Timers) -> Result<()>;

    /// Restarts the idle timer, for work that the provider cannot see.
    async fn reset_idle_timer(&self) -> Result<()> {
        Err(Failure::unsupported(feature::LIFECYCLE_IDLE, "set its lifetime instead"))
    }
}
