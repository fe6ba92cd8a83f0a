//! Pausing, stopping and resuming. To E2B, a stop is a pause that saves no memory.

use std::time::Duration;

use reqwest::Method;
use sandplug_remote::check_lifetime;
use sandplug_sandbox::{
    Failure, FailureKind, Lifecycle, Result, Sandbox, SandboxState, Timers, async_trait, feature,
};
use serde_json::json;

use crate::{
    E2bSandbox,
    api::{CONFLICT, MISSING, NOT_NOW, TOO_LONG},
    envd::busy,
};

const SHORTEST_RETENTION: Duration = Duration::from_hours(1);
const LONGEST_RETENTION: Duration = Duration::from_hours(100 * 365 * 24);

#[async_trait]
impl Lifecycle for E2bSandbox {
    async fn pause(&self) -> Result<()> {
        self.rest(SandboxState::Paused).await.map(drop)
    }

    async fn stop(&self) -> Result<()> {
        if self.rest(SandboxState::Stopped).await? == SandboxState::Stopped {
            return Ok(());
        }
        let message = format!(
            "sandbox {} is paused; to stop it and discard its memory, resume it first",
            self.id()
        );
        Err(Failure::new(FailureKind::Conflict, "sandbox.paused", message))
    }

    async fn resume(&self, lifetime: Duration) -> Result<()> {
        check_lifetime(lifetime)?;
        self.envd.retry_while_busy(|| self.try_to_resume(lifetime)).await
    }

    async fn pause_and_resume(&self, lifetime: Duration) -> Result<()> {
        check_lifetime(lifetime)?;
        let _reattach_afterwards = self.envd.close_streams();
        self.envd.retry_while_busy(|| self.try_to_rest(&SandboxState::Paused)).await?;
        let plan = &self.api().config.plan;
        let resume = || self.resume(lifetime.min(plan.max_run_time().unwrap_or(lifetime)));
        match resume().await {
            Err(failure) if failure.code() == TOO_LONG => resume().await,
            resumed => resumed,
        }
    }

    async fn set_timers(&self, timers: &Timers) -> Result<()> {
        timers.check()?;
        refuse_idle_timer(timers)?;
        if timers.on_timeout.is_some() || timers.wake_on_request.is_some() {
            let advice = "set this when you create the sandbox";
            return Err(Failure::unsupported(feature::LIFECYCLE_CHANGE, advice));
        }
        let Some(seconds) = retention(timers)? else { return self.info().await.map(drop) };
        self.set_retention(seconds).await
    }
}

impl E2bSandbox {
    pub(crate) async fn set_retention(&self, seconds: u64) -> Result<()> {
        let body = json!({ "pausedRetentionSeconds": seconds });
        self.change(Method::PUT, "paused-retention", &body).await
    }

    /// Returns how it rests, which is not `wanted` if it rested otherwise already.
    async fn rest(&self, wanted: SandboxState) -> Result<SandboxState> {
        let closed = self.envd.close_streams();
        let state = self.envd.retry_while_busy(|| self.try_to_rest(&wanted)).await?;
        closed.for_good();
        Ok(state)
    }

    async fn try_to_rest(&self, wanted: &SandboxState) -> Result<SandboxState> {
        // With a hung envd, E2B would otherwise save memory that it cannot restore.
        let body =
            json!({ "memory": *wanted == SandboxState::Paused, "requireHealthyGuest": true });
        match self.api().send(self.request(Method::POST, "pause")?.json(&body)).await {
            Ok(_) => Ok(wanted.clone()),
            Err(failure) if failure.code() == MISSING => Err(Failure::gone(self.id())),
            Err(failure) if failure.code() == NOT_NOW => Err(busy(failure.message())),
            // The one status means both "already paused" and "not now".
            Err(failure) if failure.code() == CONFLICT => match self.envd.look().await?.record {
                record if record.has_come_to_rest() => Ok(record.state()),
                _ => Err(busy(failure.message())),
            },
            Err(failure) => Err(failure),
        }
    }

    async fn try_to_resume(&self, lifetime: Duration) -> Result<()> {
        let record = self.envd.look().await?.record;
        // A connect would extend it.
        if record.state() == SandboxState::Running {
            return Ok(());
        }
        match self.api().connect(self.id(), Some(lifetime), record.needs_reboot()).await {
            Ok(Some(access)) => self.envd.retarget(access),
            Ok(None) => Err(Failure::gone(self.id())),
            Err(failure) if failure.code() == CONFLICT => Err(busy(failure.message())),
            Err(failure) => Err(failure),
        }
    }
}

pub(crate) fn refuse_idle_timer(timers: &Timers) -> Result<()> {
    match timers.idle {
        Some((time, _)) if !time.is_zero() => {
            Err(Failure::unsupported(feature::LIFECYCLE_IDLE, "set its lifetime instead"))
        }
        _ => Ok(()),
    }
}

/// The retention that `timers` ask for, in seconds.
pub(crate) fn retention(timers: &Timers) -> Result<Option<u64>> {
    match timers.retention {
        Some(time) if !(SHORTEST_RETENTION..=LONGEST_RETENTION).contains(&time) => {
            let message = "E2B keeps a paused or stopped sandbox for 1 hour to 100 years; choose \
                a retention in that range";
            Err(Failure::new(FailureKind::Unsupported, feature::LIFECYCLE_RETENTION, message))
        }
        time => Ok(time.map(retention_seconds)),
    }
}

/// The nearest retention that E2B takes, in seconds.
pub(crate) fn retention_seconds(time: Duration) -> u64 {
    let time = time.clamp(SHORTEST_RETENTION, LONGEST_RETENTION);
    time.as_secs() + u64::from(time.subsec_nanos() > 0)
}
