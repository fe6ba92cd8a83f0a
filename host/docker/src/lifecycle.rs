//! Pausing, stopping and resuming. The init does it, or the host where there is none.

use std::time::Duration;

use sandplug_init::{
    commands::{Init, unexpected},
    conversions::{is_paused, lifetime_millis, to_wire},
    life::{Cause, Phase},
    protocol::{Reply, Request, Use},
};
use sandplug_sandbox::{Lifecycle, Result, Timers, async_trait};

use crate::{
    container,
    link::Link,
    liveness,
    record::Record,
    sandbox::DockerSandbox,
    store::{Turn, unusable},
};

/// More commands than one run can have. No host knows how many there were.
const COMMANDS_PER_RUN: u64 = 1_000_000_000;

#[async_trait]
impl Lifecycle for DockerSandbox {
    async fn pause(&self) -> Result<()> {
        direct(&self.link, &Request::Pause).await.map(drop)
    }

    async fn stop(&self) -> Result<()> {
        direct(&self.link, &Request::Stop).await.map(drop)
    }

    async fn resume(&self, lifetime: Duration) -> Result<()> {
        let lifetime_millis = lifetime_millis(lifetime)?;
        // Callers resume before each use, and one that changes nothing must not wait for the disk.
        if self.link.life().await?.phase != Phase::Running
            && let Some((record, turn)) =
                direct(&self.link, &Request::Resume { lifetime_millis }).await?
        {
            // In a task of its own, since the engine would finish a start that was given up.
            let restarting =
                tokio::spawn(restart(self.link.clone(), record, turn, lifetime_millis));
            restarting.await.map_err(unusable)??;
        }
        self.network.sandbox_runs().await
    }

    async fn set_timers(&self, timers: &Timers) -> Result<()> {
        timers.check()?;
        let timers = to_wire(timers);
        let stopped = direct(&self.link, &Request::SetTimers { timers }).await?;
        let Some((mut record, turn)) = stopped else { return Ok(()) };
        record.life.change_timers(timers);
        turn.write(&record).await
    }

    async fn reset_idle_timer(&self) -> Result<()> {
        self.link.order(Use::Nothing.into()).await.map(drop)
    }
}

/// Gives the init an order. If the sandbox is stopped, returns its record and the right to change it.
async fn direct(link: &Link, request: &Request) -> Result<Option<(Record, Turn<Record>)>> {
    loop {
        match link.ask(request).await? {
            Ok(Reply::Done) => return link.save_life().await.map(|()| None),
            // Only a stop is refused.
            Ok(Reply::NotRunning) => return Err(is_paused(link.id())),
            Ok(other) => return Err(unexpected(Link::PROVIDER, other)),
            Err(_) => {
                // Nothing if another host has resumed it since.
                if let Some(stopped) = liveness::settle(link, link.take_turn().await?).await? {
                    return Ok(Some(stopped));
                }
            }
        }
    }
}

/// If it fails, the sandbox stays stopped.
async fn restart(link: Link, mut record: Record, turn: Turn<Record>, lifetime: u64) -> Result<()> {
    record.life.run_for(lifetime, Cause::Order);
    record.life.last_command += COMMANDS_PER_RUN;
    let client = link.settings().engine.client().await?;
    container::start(client, link.id(), &record, false).await?;
    turn.write(&record).await?;
    drop(turn);
    link.life().await.map(drop)
}
