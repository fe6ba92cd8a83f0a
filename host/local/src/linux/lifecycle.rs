//! Pausing, stopping and resuming. The init does it, or the host where there is none.

use std::{sync::Arc, time::Duration};

use sandplug_init::conversions::{is_paused, lifetime_millis, to_wire};
use sandplug_sandbox::{Lifecycle, Result, Timers, async_trait};

use super::{
    durability::sync_life,
    launch,
    life::{Cause, Phase},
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
                Answer::Init(Reply::NotRunning) => Err(is_paused(&slot.id)),
                Answer::Init(other) => Err(unexpected(other)),
            };
            sync_life(slot).map(|()| outcome)
        });
        directing.await?
    }
}
