//! The changes to a sandbox, one at a time, and what each answers in the wrong state.

use std::{sync::Arc, time::Duration};

use chrono::Utc;

use super::{Mode, Phase, Sandbox, Size, State, Turn, boot};
use crate::{
    e2b::{Platform, Refusal, network::Network},
    server::{Connections, lock},
};

/// The least that a sandbox runs for once a request has woken it.
const SHORTEST_WAKING: Duration = Duration::from_mins(5);

/// A pause, snapshot or fork of a sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interruption {
    /// Of which one.
    pub sandbox_id: String,
    /// How many streams and other requests its clients had left open, and lost.
    pub open_streams: usize,
}

/// How a paused sandbox comes back.
pub(in crate::e2b) struct Resume {
    pub(in crate::e2b) lifetime: Duration,
    pub(in crate::e2b) mode: Mode,
    pub(in crate::e2b) size: Size,
}

impl Sandbox {
    pub(in crate::e2b) async fn set_timeout(&self, lifetime: Duration) -> Result<(), Refusal> {
        let _turn = self.running_turn(404).await?;
        self.end_in(lifetime).await;
        Ok(())
    }

    pub(in crate::e2b) async fn set_network(
        &self,
        platform: &Platform,
        network: Network,
    ) -> Result<(), Refusal> {
        let _turn = self.running_turn(404).await?;
        self.machine.set_rules(&network.local_rules(&platform.public_servers)?).await?;
        self.state.send_modify(|state| Arc::make_mut(&mut state.settings).network = network);
        Ok(())
    }

    pub(in crate::e2b) async fn set_retention(
        &self,
        retention: Option<Duration>,
    ) -> Result<(), Refusal> {
        let _turn = self.turn().await?;
        self.state.send_modify(|state| {
            Arc::make_mut(&mut state.settings).retention = retention;
            state.restart_retention();
        });
        Ok(())
    }

    pub(in crate::e2b) async fn pause(
        &self,
        platform: &Platform,
        mode: Mode,
        require_health: bool,
    ) -> Result<(), Refusal> {
        if self.state().phase == Phase::Saving {
            return Err(Refusal::new(503, "The sandbox is being snapshotted; try again"));
        }
        let mut turn = self.running_turn(409).await?;
        if (require_health || mode == Mode::Filesystem) && self.state().envd.has_died() {
            return Err(Refusal::new(503, "The sandbox's guest agent is not responding"));
        }
        self.rest(platform, &mut turn, mode).await
    }

    /// Resumes it, or else only extends its lifetime. Says whether it was paused.
    pub(in crate::e2b) async fn connect(
        &self,
        platform: &Platform,
        resume: Resume,
    ) -> Result<bool, Refusal> {
        let mut turn = self.turn().await?;
        let state = self.state();
        if state.is_paused() {
            self.resume(platform, &mut turn, resume).await?;
        } else if resume.lifetime > state.time_left() {
            self.end_in(resume.lifetime).await;
        }
        Ok(state.is_paused())
    }

    /// Its state once it runs, for which a request may resume it.
    pub(in crate::e2b) async fn wake(&self, platform: &Platform) -> Result<State, Refusal> {
        let mut turn = self.turn().await?;
        let State { phase, settings, .. } = self.state();
        match phase {
            Phase::Running => {}
            Phase::Paused(mode @ Mode::Full) if settings.auto_resume => {
                let lifetime = settings.lifetime.max(SHORTEST_WAKING);
                let resume = Resume { lifetime, mode, size: settings.size };
                self.resume(platform, &mut turn, resume).await?;
            }
            _ => return Err(Refusal::no_sandbox(&self.id)),
        }
        Ok(self.state())
    }

    /// Copies its files to a local snapshot, and returns that one's id.
    pub(in crate::e2b) async fn save(
        &self,
        platform: &Platform,
        status_if_paused: u16,
    ) -> Result<String, Refusal> {
        let _turn = self.running_turn(status_if_paused).await?;
        self.interrupt(platform, Phase::Saving).await;
        let image = platform.machines.save(&self.machine).await;
        self.run_on();
        Ok(image?)
    }

    /// Pauses or ends it, unless its deadline has moved meanwhile.
    pub(super) async fn time_out(&self, platform: &Platform) {
        let Ok(mut turn) = self.turn().await else { return };
        let state = self.state();
        if !state.time_left().is_zero() {
            return;
        }
        match state.settings.auto_pause.filter(|_| !state.is_paused()) {
            Some(mode) if self.rest(platform, &mut turn, mode).await.is_ok() => {}
            _ => self.ending.cancel(),
        }
    }

    async fn turn(&self) -> Result<Turn<'_>, Refusal> {
        let turn = self.turn.lock().await;
        if self.is_ending() { Err(Refusal::no_sandbox(&self.id)) } else { Ok(turn) }
    }

    async fn running_turn(&self, status_if_paused: u16) -> Result<Turn<'_>, Refusal> {
        if self.state().phase == Phase::Pausing {
            return Err(Refusal::new(409, format!("sandbox \"{}\" is pausing", self.id)));
        }
        let turn = self.turn().await?;
        match status_if_paused {
            _ if !self.state().is_paused() => Ok(turn),
            // Nothing tells it from a sandbox that has ended.
            404 => Err(Refusal::no_sandbox(&self.id)),
            status => Err(Refusal::new(status, format!("sandbox \"{}\" is paused", self.id))),
        }
    }

    /// Enters `phase`, and cuts every stream.
    async fn interrupt(&self, platform: &Platform, phase: Phase) {
        let connections = self.state().connections;
        let open_streams = connections.left_open().await;
        self.state.send_modify(|state| state.phase = phase);
        connections.cut();
        let interruption = Interruption { sandbox_id: self.id.clone(), open_streams };
        lock(&platform.interruptions).push(interruption);

        let mut held = platform.transitions_held.subscribe();
        self.ending.run_until_cancelled(held.wait_for(|held| !held)).await;
    }

    fn run_on(&self) {
        self.state.send_modify(|state| {
            state.phase = Phase::Running;
            state.connections = Connections::until(&self.ending);
        });
    }

    async fn rest(
        &self,
        platform: &Platform,
        slot: &mut Turn<'_>,
        mode: Mode,
    ) -> Result<(), Refusal> {
        self.interrupt(platform, Phase::Pausing).await;
        self.machine.rest(mode == Mode::Full).await.inspect_err(|_| self.run_on())?;
        slot.take();
        self.state.send_modify(|state| {
            if mode == Mode::Filesystem {
                state.envd.ending.cancel();
            }
            (state.phase, state.end_at) = (Phase::Paused(mode), Utc::now());
            state.restart_retention();
        });
        Ok(())
    }

    async fn resume(
        &self,
        platform: &Platform,
        turn: &mut Turn<'_>,
        Resume { lifetime, mode, size }: Resume,
    ) -> Result<(), Refusal> {
        let state = self.state();
        if state.is_unresponsive() && mode == Mode::Full {
            return Err(Refusal::new(
                409,
                "The guest agent was not responding; resume without memory",
            )
            .coded("sandbox_snapshot_guest_agent_unresponsive"));
        }
        let (slot, mut envd) = (platform.take_slot()?, state.envd);
        self.machine.resume(lifetime).await?;
        if mode == Mode::Filesystem && !envd.ending.is_cancelled() {
            // The local provider discards the memory only of a sandbox that runs.
            envd.ending.cancel();
            self.machine.rest(false).await?;
            self.machine.resume(lifetime).await?;
        }
        if envd.ending.is_cancelled() {
            let token = envd.access_token.clone();
            envd = boot(platform, &self.machine, &self.id, token, &state.settings, &self.ending)
                .await?;
        }
        **turn = Some(slot);
        self.state.send_modify(|state| {
            let now = Utc::now();
            (state.started_at, state.end_at, state.expires_at) = (now, now + lifetime, None);
            Arc::make_mut(&mut state.settings).size = size;
            state.envd = envd;
        });
        self.run_on();
        Ok(())
    }
}
