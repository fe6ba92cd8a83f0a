//! A sandbox's life, from its start to its end.

mod state;
mod transitions;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use chrono::Utc;
use sandplug_sandbox::{Metrics, SandboxSpec};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

pub use self::transitions::Interruption;
pub(super) use self::{
    state::{Mode, Phase, Settings, Size, State, VolumeMount},
    transitions::Resume,
};
use super::{
    Plan, Platform, Refusal,
    envd::{Envd, Feature, Processes, ROOT_MARK, Watchers},
    random_name,
};
use crate::{
    machine::{Machine, User},
    server::{Connections, lock},
};

/// The right to change a sandbox. It guards the sandbox's place under the cap, while it has one.
type Turn<'a> = tokio::sync::MutexGuard<'a, Option<OwnedSemaphorePermit>>;

pub(super) struct Sandbox {
    pub(super) id: String,
    pub(super) machine: Machine,
    pub(super) plan: Plan,
    /// Nothing until somebody has asked.
    pub(super) samples: Mutex<Option<Vec<Metrics>>>,
    state: watch::Sender<State>,
    turn: tokio::sync::Mutex<Option<OwnedSemaphorePermit>>,
    ending: CancellationToken,
    destroyed: CancellationToken,
}

impl Sandbox {
    pub(super) async fn start(
        platform: &Arc<Platform>,
        settings: Settings,
    ) -> Result<State, Refusal> {
        let shutdown_waits = platform.shutdown.awaited.token();
        if platform.shutdown.begun.is_cancelled() {
            return Err(Refusal::new(503, "the stand-in is shutting down"));
        }
        let slot = platform.take_slot()?;
        let mut spec = SandboxSpec::default().lifetime(settings.lifetime);
        spec.snapshot.clone_from(&settings.image);
        spec.network = settings.network.local_rules(&platform.public_servers)?;
        spec.volumes = settings.mounts.iter().map(|mount| mount.local.clone()).collect();
        let failed = |refusal: Refusal| refusal.coded("sandbox_create_failed");
        let machine = platform.machines.create(spec).await.map_err(|it| failed(it.into()))?;

        let id = format!("i{}", random_name(20));
        let ending = platform.shutdown.begun.child_token();
        let token = Feature::Token.is_in(&platform.envd_version).then(|| random_name(64));
        let envd = match boot(platform, &machine, &id, token, &settings, &ending).await {
            Ok(envd) => envd,
            Err(refusal) => {
                machine.destroy().await;
                return Err(failed(refusal));
            }
        };
        let state = State::new(settings, envd, Connections::until(&ending));
        let sandbox = Arc::new(Self {
            id: id.clone(),
            machine,
            plan: platform.plan,
            samples: Mutex::default(),
            state: watch::Sender::new(state.clone()),
            turn: Some(slot).into(),
            ending,
            destroyed: CancellationToken::new(),
        });
        platform.events.announce("created", &id, &state.settings.template.id);
        lock(&platform.sandboxes).insert(id, Arc::clone(&sandbox));

        let platform = Arc::clone(platform);
        tokio::spawn(async move {
            sandbox.ending.run_until_cancelled(sandbox.keep_time(&platform)).await;
            let mut slot = sandbox.turn.lock().await;
            slot.take();
            lock(&platform.sandboxes).remove(&sandbox.id);
            platform.events.announce("killed", &sandbox.id, &sandbox.state().settings.template.id);
            sandbox.machine.destroy().await;
            sandbox.destroyed.cancel();
            drop(shutdown_waits);
        });
        Ok(state)
    }

    pub(super) fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ending.is_cancelled()
    }

    /// Completes once no change is under way.
    pub(super) async fn settled(&self) {
        drop(self.turn.lock().await);
    }

    pub(super) fn pass_time(&self, time: Duration) {
        self.state.send_modify(|state| match &mut state.expires_at {
            Some(expires_at) => *expires_at -= time,
            None if state.phase == Phase::Running => {
                (state.started_at, state.end_at) = (state.started_at - time, state.end_at - time);
            }
            None => {}
        });
    }

    pub(super) async fn kill(&self) {
        self.ending.cancel();
        self.destroyed.cancelled().await;
    }

    /// Acts on each deadline when it comes.
    async fn keep_time(&self, platform: &Platform) {
        let mut changes = self.state.subscribe();
        loop {
            let left = changes.borrow_and_update().time_left();
            if left.is_zero() {
                self.time_out(platform).await;
            }
            let _ =
                tokio::time::timeout(left.min(self.plan.max_run_time()), changes.changed()).await;
        }
    }

    /// Moves the timeout, but silently keeps it inside the plan's limit.
    async fn end_in(&self, lifetime: Duration) {
        let allowed = self.state().started_at + self.plan.max_run_time() - Utc::now();
        let lifetime = lifetime.min(allowed.to_std().unwrap_or_default());
        self.machine.expect_end_in(lifetime).await;
        self.state.send_modify(|state| state.end_at = Utc::now() + lifetime);
    }
}

async fn boot(
    platform: &Platform,
    machine: &Machine,
    id: &str,
    access_token: Option<String>,
    settings: &Settings,
    ending: &CancellationToken,
) -> Result<Arc<Envd>, Refusal> {
    let failed = |error| Refusal::new(500, format!("the sandbox did not boot: {error}"));
    let guest = machine.boot().await.map_err(failed)?;
    let is_roots = settings.image.is_some() && guest.agent.is_folder(ROOT_MARK).await.is_ok();
    Ok(Arc::new(Envd {
        sandbox_id: id.into(),
        version: platform.envd_version.clone(),
        access_token,
        variables: settings.env_vars.clone(),
        default_user: if is_roots { User::Root } else { User::Default },
        cell_turns: Mutex::default(),
        guest,
        processes: Processes::default(),
        watchers: Watchers::default(),
        ending: ending.child_token(),
    }))
}
