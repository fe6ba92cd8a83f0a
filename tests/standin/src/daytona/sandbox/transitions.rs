//! Changes of state. Each is accepted at once, and carried out afterwards.

use std::{sync::Arc, time::Duration};

use super::{Sandbox, network};
use crate::{
    daytona::{Habit, Refusal, toolbox::Daemon, wire::Outcome},
    server::{Connection, Connections},
};

const WAKING_TIME: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::daytona) enum Transition {
    /// The first start.
    Boot,
    Start,
    Resume,
    Pause,
    Stop,
}

impl Transition {
    /// The status on the way, and at the end.
    fn statuses(self) -> (&'static str, &'static str) {
        match self {
            Self::Boot | Self::Start | Self::Resume => ("booting", "running"),
            Self::Pause => ("pausing", "paused"),
            Self::Stop => ("stopping", "stopped"),
        }
    }
}

impl Sandbox {
    pub(in crate::daytona) fn begin(self: &Arc<Self>, transition: Transition) -> Outcome<()> {
        let (passing, target) = transition.statuses();
        let mut verdict = Ok(false);
        self.update(|state| {
            verdict = match (transition, state.status.as_str()) {
                _ if !state.inherited.persistent => Err(Refusal::conflict("it is not persistent")),
                (Transition::Pause, _) if !self.mounts.is_empty() => {
                    Err(Refusal::conflict("a sandbox with volumes cannot pause"))
                }
                (_, "pending" | "booting" | "pausing" | "stopping") => {
                    Err(Refusal::new(409, "SANDBOX_TRANSITION_IN_PROGRESS", "try again shortly"))
                }
                (Transition::Pause | Transition::Stop, "running")
                | (Transition::Start | Transition::Stop | Transition::Resume, "paused")
                | (Transition::Start, "stopped") => Ok(true),
                (_, now) if now == target && !self.platform.has(Habit::RefusesRepeats) => Ok(false),
                (_, now) => Err(Refusal::conflict(format!("the sandbox is {now}"))),
            };
            if matches!(verdict, Ok(true)) {
                (state.status, state.version) = (passing.into(), state.version + 1);
                state.connections.cut();
                state.connections = Connections::until(&self.ending);
            }
        });
        if verdict? {
            self.platform.news.send_replace(());
            self.carry_out(transition);
        }
        Ok(())
    }

    pub(super) fn carry_out(self: &Arc<Self>, transition: Transition) {
        let this = Arc::clone(self);
        tokio::spawn(async move {
            match this.ending.run_until_cancelled(this.perform(transition)).await {
                Some(Ok(())) => this.set_status(transition.statuses().1),
                Some(Err(refusal)) if !this.has_ended() => {
                    eprintln!("sandplug-standin: {}", refusal.message);
                    this.set_status("failed");
                }
                _ => {}
            }
        });
    }

    async fn perform(&self, transition: Transition) -> Outcome<()> {
        use Transition::{Boot, Pause, Resume, Start, Stop};

        let (lifetime, has_memory) = self.read(|it| (it.timers.lifetime(), it.daemon.is_some()));
        if matches!(transition, Start | Stop) && has_memory {
            // This is how a raw start of a paused sandbox loses its processes.
            self.update(|state| state.daemon = None);
            self.machine.resume(lifetime).await.map_err(Refusal::internal)?;
            self.machine.rest(false).await.map_err(Refusal::internal)?;
        }
        match transition {
            Pause => return self.machine.rest(true).await.map_err(Refusal::internal),
            Stop => return Ok(()),
            Start | Resume => self.machine.resume(lifetime).await.map_err(Refusal::internal)?,
            Boot => {}
        }
        if transition != Resume {
            let daemon = Daemon::new(self.machine.boot().await.map_err(Refusal::internal)?);
            self.update(|state| state.daemon = Some(Arc::new(daemon)));
        }
        self.update(|state| state.timers.restart());
        self.apply_rules().await
    }

    /// Puts the rules that were last asked for in force.
    pub(in crate::daytona) async fn apply_rules(&self) -> Outcome<()> {
        let (revision, rules) = self.read(|it| (it.desired_revision, it.inherited.rules.clone()));
        if self.read(|state| state.applied.0 < revision) {
            let local = network::local(rules.as_ref(), &self.platform)?;
            self.machine.set_rules(&local).await.map_err(Refusal::internal)?;
            self.update(|state| state.applied = (revision, rules));
        }
        Ok(())
    }

    /// Lets a request through the proxy, which counts as activity and may wake it.
    pub(in crate::daytona) async fn enter(self: &Arc<Self>) -> Outcome<(Arc<Daemon>, Connection)> {
        if self.read(|state| state.timers.wakes && state.status != "running") {
            self.hold(WAKING_TIME, |status| !matches!(status, "pausing" | "stopping")).await;
            let is_paused = self.status() == "paused";
            let _ = self.begin(if is_paused { Transition::Resume } else { Transition::Start });
            self.hold(WAKING_TIME, |status| status != "booting").await;
        }
        self.state.send_if_modified(|state| state.timers.note_activity());
        let inside = self.read(|state| {
            let daemon = state.daemon.clone().filter(|_| state.status == "running")?;
            Some((daemon, state.connections.open()))
        });
        inside.ok_or_else(|| Refusal::new(409, "SANDBOX_NOT_RUNNING", "the sandbox is not running"))
    }
}
