//! Pausing, stopping and resuming. The init does it, or the host where there is none.

use std::{sync::Arc, time::Duration};

use sandplug_sandbox::{Expiry, Failure, FailureKind, Lifecycle, Result, Timers, async_trait};

use super::{
    durability::sync_life,
    launch,
    life::{self, Cause, Life, Phase, millis, now},
    link::unexpected,
    liveness::{self, Answer, Stopped},
    protocol::{Reply, Request, Use},
    sandbox::LocalSandbox,
    state_failure,
    store::StateFolder,
};

#[async_trait]
impl Lifecycle for LocalSandbox {
    async fn pause(&self) -> Result<()> {
        self.direct(Request::Pause, |_, _| Ok(())).await
    }

    async fn stop(&self) -> Result<()> {
        self.direct(Request::Stop, |_, _| Ok(())).await
    }

    async fn resume(&self, lifetime: Duration) -> Result<()> {
        let (settings, lifetime_millis) = (Arc::clone(&self.settings), lifetime_millis(lifetime)?);
        // Callers resume before each use, and one that changes nothing must not wait for the disk.
        if self.link.life().await?.phase != Phase::Running {
            let resuming =
                self.direct(Request::Resume { lifetime_millis }, move |slot, mut stopped| {
                    stopped.life.run_for(lifetime_millis, Cause::Order);
                    Ok(launch::restart(&settings, slot, stopped)?)
                });
            resuming.await?;
        }
        self.network.sandbox_runs().await
    }

    async fn set_timers(&self, timers: &Timers) -> Result<()> {
        timers.check()?;
        let timers = to_wire(timers);
        let setting = self.direct(Request::SetTimers { timers }, move |_, mut stopped| {
            stopped.life.change_timers(timers);
            stopped.life.save(&stopped.lock).map_err(|error| state_failure(&error))
        });
        setting.await
    }

    async fn reset_idle_timer(&self) -> Result<()> {
        self.link.order(Use::Nothing).await.map(drop)
    }
}

impl LocalSandbox {
    /// Gives the init an order, or does `instead` if the sandbox is stopped.
    async fn direct(
        &self,
        request: Request,
        instead: impl FnOnce(&StateFolder, Stopped) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let directing = self.link.manage(move |slot| {
            let outcome = match liveness::ask(slot, &request)? {
                Answer::Stopped(stopped) => instead(slot, stopped),
                Answer::Init(Reply::Done) => Ok(()),
                // Only a stop is refused.
                Answer::Init(Reply::NotRunning) => {
                    let fix = "resume it first, since a stop would discard its memory";
                    let message = format!("sandbox {} is paused; {fix}", slot.id);
                    Err(Failure::new(FailureKind::Conflict, "sandbox.paused", message))
                }
                Answer::Init(other) => Err(unexpected(other)),
            };
            sync_life(slot).map(|()| outcome)
        });
        directing.await?
    }
}

/// The life of a sandbox that is about to be created.
pub(super) fn new_life(lifetime: Duration, timers: &Timers, max_age: Option<Duration>) -> Life {
    let mut life = Life {
        phase: Phase::Stopped,
        ran_until: 0,
        timeout_at: 0,
        lifetime_millis: 0,
        too_old_at: max_age.map(|age| now().saturating_add(millis(age))),
        timers: to_wire(timers),
        last_command: 0,
        events: Vec::new(),
    };
    life.run_for(millis(lifetime), Cause::Creation);
    life
}

/// Whether one of its timers pauses or stops it.
pub(super) fn may_rest(life: &Life) -> bool {
    let on_idle = life.timers.idle.map(|(_, phase)| phase);
    [life.timers.on_timeout, on_idle].into_iter().flatten().any(|phase| phase != Phase::Ended)
}

pub(super) fn lifetime_millis(lifetime: Duration) -> Result<u64> {
    if lifetime.is_zero() {
        return Err(Failure::invalid("sandbox.lifetime", "a lifetime must be more than zero"));
    }
    Ok(millis(lifetime))
}

fn to_wire(timers: &Timers) -> life::Timers {
    let phase = |expiry| match expiry {
        Expiry::Destroy => Phase::Ended,
        Expiry::Pause => Phase::Paused,
        Expiry::Stop => Phase::Stopped,
    };
    // Rounded up, since no milliseconds would turn the timer off.
    let idle = |time: Duration| millis(time).max((!time.is_zero()).into());
    life::Timers {
        on_timeout: timers.on_timeout.map(phase),
        retention_millis: timers.retention.map(millis),
        idle: timers.idle.map(|(time, expiry)| (idle(time), phase(expiry))),
        wakes: timers.wake_on_request,
    }
}
