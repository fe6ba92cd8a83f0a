//! Putting a sandbox to rest, bringing it back, and changing it.

use std::time::Duration;

use crate::{
    Expiry, Failure, Sandbox,
    host::{lifecycle, sandboxes},
    time::{millis, seconds},
};

/// While a sandbox rests, its commands, files and ports fail as `sandbox.not-running`.
impl Sandbox {
    /// Freezes it with its memory and processes. Succeeds if it is paused or stopped.
    ///
    /// Handles to its processes and watchers may end; attach again after [`resume`](Self::resume).
    pub fn pause(&self) -> Result<(), Failure> {
        Ok(lifecycle::pause(&self.0)?)
    }

    /// Ends its processes and keeps its files. A paused sandbox fails as `sandbox.paused`.
    pub fn stop(&self) -> Result<(), Failure> {
        Ok(lifecycle::stop(&self.0)?)
    }

    /// Runs it again, for the lifetime that it was created with. A running one is left alone.
    pub fn resume(&self) -> Result<(), Failure> {
        Ok(lifecycle::resume(&self.0, None)?)
    }

    /// Runs it again, for a lifetime within `sandboxes.max-lifetime` of its creation.
    pub fn resume_for(&self, lifetime: Duration) -> Result<(), Failure> {
        Ok(lifecycle::resume(&self.0, Some(seconds(lifetime)))?)
    }

    /// Waits until it is in `state`, such as `paused`. Returns false after `timeout`.
    pub fn wait_for_state(&self, state: &str, timeout: Duration) -> Result<bool, Failure> {
        Ok(lifecycle::wait_for_state(&self.0, state, millis(timeout))?)
    }

    /// Changes the timers that are set in `timers`, and leaves the others.
    pub fn set_timers(&self, timers: Timers) -> Result<(), Failure> {
        Ok(lifecycle::set_timers(&self.0, timers.to_wit())?)
    }

    /// Restarts the idle timer, for work that the provider cannot see.
    pub fn reset_idle_timer(&self) -> Result<(), Failure> {
        Ok(lifecycle::reset_idle_timer(&self.0)?)
    }

    /// Replaces all of its labels. Names that start with `sandplug` are reserved.
    pub fn set_labels(
        &self,
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<(), Failure> {
        let labels: Vec<_> =
            labels.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Ok(lifecycle::set_labels(&self.0, &labels)?)
    }

    /// Changes the variables of later commands. A name with no value is removed.
    pub fn update_env(
        &self,
        changes: impl IntoIterator<Item = (impl Into<String>, Option<impl Into<String>>)>,
    ) -> Result<(), Failure> {
        let changes: Vec<_> =
            changes.into_iter().map(|(name, value)| (name.into(), value.map(Into::into))).collect();
        Ok(lifecycle::update_env(&self.0, &changes)?)
    }
}

/// What happens to a sandbox that nobody attends to.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Timers {
    on_timeout: Option<Expiry>,
    retention: Option<Duration>,
    idle: Option<(Duration, Expiry)>,
    wake_on_request: Option<bool>,
}

impl Timers {
    /// Sets nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// What happens at the end of its lifetime. At first: it is destroyed.
    pub fn on_timeout(self, action: Expiry) -> Self {
        Self { on_timeout: Some(action), ..self }
    }

    /// How long it is kept each time that it rests. At first: until `sandboxes.max-lifetime`.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// What happens once it has been unused for `timeout`. Zero turns that off, as it is at first.
    pub fn idle(self, timeout: Duration, action: Expiry) -> Self {
        Self { idle: Some((timeout, action)), ..self }
    }

    /// Whether a request resumes it when it is paused. Needs `sandboxes.wake-on-request`.
    pub fn wake_on_request(self, wake: bool) -> Self {
        Self { wake_on_request: Some(wake), ..self }
    }

    pub(crate) fn to_wit(self) -> sandboxes::Timers {
        let timers = sandboxes::Timers::new();
        if let Some(action) = self.on_timeout {
            timers.set_on_timeout(action);
        }
        if let Some(retention) = self.retention {
            timers.set_retention_seconds(seconds(retention));
        }
        if let Some((timeout, action)) = self.idle {
            timers.set_idle(seconds(timeout), action);
        }
        if let Some(wake) = self.wake_on_request {
            timers.set_wake_on_request(wake);
        }
        timers
    }
}
