//! One sandbox: what it is, and the task that ends it.

mod network;
mod timers;
mod transitions;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sandplug_sandbox::{Mount, SandboxSpec};
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

pub(super) use self::{
    network::Rules,
    timers::{Action, TimerChange, Timers},
    transitions::Transition,
};
use super::{
    Platform, Refusal,
    toolbox::Daemon,
    wire::{Outcome, Strings, merged},
};
use crate::{
    machine::Machine,
    server::{Connections, lock, random_name, timestamp},
};

/// What a fork or a snapshot passes on.
#[derive(Clone, Default)]
pub(super) struct Inherited {
    /// The members of its record that never change.
    pub(super) facts: Value,
    pub(super) persistent: bool,
    pub(super) env: Strings,
    /// What `POST /env` has set. Only that can be unset.
    pub(super) added_env: Strings,
    pub(super) rules: Option<Rules>,
    /// The local snapshot that holds its files.
    pub(super) image: Option<String>,
}

pub(super) struct Plan {
    pub(super) inherited: Inherited,
    pub(super) name: Option<String>,
    pub(super) labels: Strings,
    pub(super) timers: Timers,
    pub(super) mounts: Vec<Mount>,
}

pub(super) struct Sandbox {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) created_at: SystemTime,
    pub(super) mounts: Vec<Mount>,
    pub(super) platform: Arc<Platform>,
    machine: Machine,
    state: watch::Sender<State>,
    ending: CancellationToken,
}

pub(super) struct State {
    pub(super) status: String,
    /// Counts the changes of the status.
    pub(super) version: u64,
    pub(super) inherited: Inherited,
    pub(super) labels: Strings,
    pub(super) timers: Timers,
    /// The exposed ones, and whether each is public.
    pub(super) ports: BTreeMap<u16, bool>,
    pub(super) desired_revision: u64,
    pub(super) applied: (u64, Option<Rules>),
    daemon: Option<Arc<Daemon>>,
    connections: Connections,
}

impl Sandbox {
    /// Returns it as `pending`.
    pub(super) async fn create(platform: &Arc<Platform>, plan: Plan) -> Outcome<Arc<Self>> {
        if platform.settings.max_sandboxes.is_some_and(|max| platform.living().len() >= max) {
            return Err(Refusal::new(
                429,
                "LIMIT_EXCEEDED",
                "the project's sandbox limit is reached",
            ));
        }
        let mut spec = SandboxSpec::default().lifetime(plan.timers.lifetime());
        spec.snapshot.clone_from(&plan.inherited.image);
        spec.volumes.clone_from(&plan.mounts);
        spec.network = network::local(plan.inherited.rules.as_ref(), platform)?;
        let machine = platform.machines.create(spec).await.map_err(Refusal::internal)?;

        let (ending, short) = (platform.shutdown.begun.child_token(), random_name(12));
        let region =
            plan.inherited.facts.get("region_id").and_then(Value::as_str).unwrap_or_default();
        let sandbox = Arc::new(Self {
            id: format!("sbx_{short}-{region}"),
            name: plan.name.unwrap_or_else(|| format!("sandbox-{short}")),
            created_at: SystemTime::now(),
            mounts: plan.mounts,
            platform: Arc::clone(platform),
            machine,
            state: watch::Sender::new(State {
                status: "pending".into(),
                version: 1,
                applied: (1, plan.inherited.rules.clone()),
                inherited: plan.inherited,
                labels: plan.labels,
                timers: plan.timers,
                ports: BTreeMap::new(),
                desired_revision: 1,
                daemon: None,
                connections: Connections::until(&ending),
            }),
            ending,
        });
        lock(&platform.sandboxes).push(Arc::clone(&sandbox));
        platform.shutdown.awaited.spawn(Arc::clone(&sandbox).attend());
        sandbox.carry_out(Transition::Boot);
        Ok(sandbox)
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.state.borrow())
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(change);
    }

    pub(super) fn status(&self) -> String {
        self.read(|state| state.status.clone())
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ending.is_cancelled()
    }

    /// Nothing but `deleted` follows `deleting`.
    pub(super) fn set_status(&self, status: &str) {
        self.update(|state| {
            if status == "deleted" || !state.status.starts_with("delet") {
                (state.status, state.version) = (status.into(), state.version + 1);
            }
        });
        self.platform.news.send_replace(());
    }

    /// Waits until `is_enough` holds for its status, or for `time`.
    pub(super) async fn hold(&self, time: Duration, is_enough: impl Fn(&str) -> bool) {
        let mut state = self.state.subscribe();
        let _ = tokio::time::timeout(time, state.wait_for(|it| is_enough(&it.status))).await;
    }

    pub(super) fn delete(&self) {
        self.set_status("deleting");
        self.ending.cancel();
    }

    pub(super) fn record(&self) -> Value {
        self.read(|state| {
            let changing = json!({
                "id": self.id,
                "name": self.name,
                "status": state.status,
                "labels": state.labels,
                "persistent": state.inherited.persistent,
                "port_map": [],
                "toolbox_proxy_url": format!("{}/toolbox", self.platform.url()),
                "lifecycle_policy": state.timers.view(),
                "created_at": timestamp(self.created_at),
            });
            merged(state.inherited.facts.clone(), changing)
        })
    }

    /// What a copy starts from. Like the stand-in's snapshots, it holds no processes.
    pub(super) async fn capture(&self) -> Outcome<Inherited> {
        if self.status() != "running" || !self.mounts.is_empty() {
            return Err(Refusal::conflict("the sandbox must be running, and have no volumes"));
        }
        let image = self.platform.machines.save(&self.machine).await.map_err(Refusal::internal)?;
        Ok(Inherited { image: Some(image), ..self.read(|state| state.inherited.clone()) })
    }

    /// Runs its timers, and then removes it.
    async fn attend(self: Arc<Self>) {
        let mut changes = self.state.subscribe();
        while !self.has_ended() {
            let due = self.read(|it| it.timers.next().filter(|_| it.status == "running"));
            let left =
                due.map(|(time, _)| time.duration_since(SystemTime::now()).unwrap_or_default());
            if let Some(left) = left {
                self.machine.expect_end_in(left).await;
            }
            tokio::select! {
                () = self.ending.cancelled() => {}
                _ = changes.changed() => {}
                () = sleep(left.unwrap_or_default()), if left.is_some() => self.expire(due.map(|it| it.1)),
            }
        }
        self.machine.destroy().await;
        self.update(|state| state.daemon = None);
        self.set_status("deleted");
    }

    fn expire(self: &Arc<Self>, action: Option<Action>) {
        let rested = match action {
            Some(Action::Pause) => self.begin(Transition::Pause).is_ok(),
            Some(Action::Stop) => self.begin(Transition::Stop).is_ok(),
            _ => false,
        };
        if !rested && self.status() == "running" {
            self.delete();
        }
    }
}
