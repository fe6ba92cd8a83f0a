//! Putting a sandbox to rest, and bringing it back.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Failure, Result, feature};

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

    /// Changes the timers that are set in `timers`: all of them, or none and a failure.
    async fn set_timers(&self, timers: &Timers) -> Result<()>;

    /// Restarts the idle timer, for work that the provider cannot see.
    async fn reset_idle_timer(&self) -> Result<()> {
        Err(Failure::unsupported(feature::LIFECYCLE_IDLE, "set its lifetime instead"))
    }
}

/// What becomes of a sandbox when a timer runs out. The WIT mirrors this list, so it never grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expiry {
    /// It ends.
    #[default]
    Destroy,
    /// It is paused, with its memory.
    Pause,
    /// It is stopped, with its files.
    Stop,
}

/// What happens to a sandbox that nobody attends to. What is absent stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timers {
    /// What happens at the end of its lifetime. At first: it is destroyed.
    pub on_timeout: Option<Expiry>,
    /// How long it is kept each time that it rests. At first: until its `max_age`.
    pub retention: Option<Duration>,
    /// What happens once it has been unused for this long. Zero turns that off, as it is at first.
    pub idle: Option<(Duration, Expiry)>,
    /// Whether a request resumes it when it is paused. At first: no.
    pub wake_on_request: Option<bool>,
}

impl Timers {
    /// Refuses what no provider could do.
    pub fn check(&self) -> Result<()> {
        if self.retention.is_some_and(|retention| retention.is_zero()) {
            let message = "a retention must be more than zero; destroy the sandbox instead";
            return Err(Failure::invalid("lifecycle.retention", message));
        }
        Ok(())
    }
}
