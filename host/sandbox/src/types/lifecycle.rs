//! What happens to a sandbox when its time runs out.

use std::time::Duration;

use crate::{Failure, Result};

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
