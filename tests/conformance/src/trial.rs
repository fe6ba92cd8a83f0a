//! One run of one case.

use std::{
    env,
    hash::{BuildHasher, RandomState},
    io::{Write, stderr},
    panic::{AssertUnwindSafe, resume_unwind},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::FutureExt;
use sandplug_sandbox::{
    FailureKind, ForkSpec, Labels, Provider, Result, Sandbox, SandboxSpec, Stored,
};
use tokio::time::timeout;

use crate::{
    index,
    machine::{Machine, once_free},
};

/// Stands among a case's features when it belongs to the slow tier.
pub(crate) const SLOW: &str = "SANDPLUG_SLOW_TESTS=1";
/// Stands among a case's features when only a real virtual machine can pass it.
pub(crate) const NO_STAND_IN: &str = "the live service: a stand-in cannot copy a process";
/// Stands among a case's features when it runs Python in the sandbox.
pub(crate) const PYTHON3: &str = "command -v python3";

/// What a case works with.
pub(crate) struct Trial {
    pub(crate) provider: Box<dyn Provider>,
    /// On every sandbox of this run, and on no other.
    pub(crate) labels: Labels,
    /// Starts the name of every snapshot and volume of this run, and of no other.
    prefix: String,
    created: Mutex<Vec<String>>,
}

impl Trial {
    /// Settings that carry this run's labels.
    pub(crate) fn spec(&self) -> SandboxSpec {
        let mut spec = SandboxSpec::default().lifetime(Duration::from_mins(10));
        spec.labels.clone_from(&self.labels);
        spec
    }

    pub(crate) async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        let sandbox = self.provider.create(spec).await?;
        self.created.lock().unwrap().push(sandbox.id().into());
        Ok(sandbox)
    }

    pub(crate) async fn machine(&self) -> Machine {
        self.machine_with(|_| ()).await
    }

    pub(crate) async fn try_machine(
        &self,
        adjust: impl FnOnce(&mut SandboxSpec),
    ) -> Result<Machine> {
        let mut spec = self.spec();
        adjust(&mut spec);
        self.create(&spec).await.map(Machine)
    }

    pub(crate) async fn machine_with(&self, adjust: impl FnOnce(&mut SandboxSpec)) -> Machine {
        self.try_machine(adjust).await.unwrap()
    }

    /// A second handle, as another process would have.
    pub(crate) async fn reopen(&self, machine: &Machine) -> Machine {
        Machine(self.provider.open(machine.id()).await.unwrap())
    }

    /// A name for a snapshot, a volume or a template, by which the clean-up finds it.
    pub(crate) fn name(&self, ending: &str) -> String {
        format!("{}{ending}", self.prefix)
    }

    pub(crate) async fn snapshot(
        &self,
        source: &Machine,
        ending: &str,
        memory: Option<bool>,
    ) -> Result<Stored> {
        self.provider.snapshots()?.create(source.id(), &self.name(ending), memory).await
    }

    pub(crate) async fn volume(&self, ending: &str) -> Result<Stored> {
        self.provider.volumes()?.create(&self.name(ending)).await
    }

    /// Forks, each of which must start.
    pub(crate) async fn fork(
        &self,
        source: &Machine,
        adjust: impl FnOnce(&mut ForkSpec),
    ) -> Result<Vec<Machine>> {
        let mut spec = ForkSpec::default();
        adjust(&mut spec);
        let forks = self.provider.snapshots()?.fork(source.id(), &spec).await?;
        self.created.lock().unwrap().extend(forks.iter().flatten().map(|fork| fork.id().into()));
        assert_eq!(forks.len(), spec.count as usize);
        Ok(forks.into_iter().map(|fork| Machine(fork.unwrap())).collect())
    }

    pub(crate) fn has(&self, feature: &str) -> bool {
        self.provider.supports(feature)
    }

    /// Checks that a call was refused, in the name of a feature that the provider really lacks.
    #[track_caller]
    pub(crate) fn assert_unsupported<T>(&self, result: Result<T>) {
        let Err(failure) = result else { panic!("succeeded, but should be unsupported") };
        assert_eq!(failure.kind(), FailureKind::Unsupported, "{failure}");
        assert!(!self.has(failure.code()), "`supports` says otherwise: {failure}");
    }

    /// The sorted ids of this run's sandboxes that also carry `labels`.
    pub(crate) async fn listed(&self, labels: &[(&str, &str)]) -> Vec<String> {
        let mut wanted = self.labels.clone();
        wanted.extend(labels.iter().map(|&(name, value)| (name.into(), value.into())));
        let found = self.provider.list(&wanted).await.unwrap();
        let mut ids: Vec<_> = found.into_iter().map(|info| info.id).collect();
        ids.sort();
        ids
    }

    async fn template_passes(&self, probe: &str) -> bool {
        let machine = self.machine().await;
        let lacks = machine.lacks(probe).await;
        machine.destroy().await.unwrap();
        !lacks
    }

    async fn clean_up(&self) -> Result<()> {
        // A snapshot or a volume may be held by a sandbox.
        let mut outcome = self.destroy_sandboxes().await;
        if let Ok(templates) = self.provider.templates() {
            for template in templates.list(&self.prefix).await? {
                let deleted = once_free(async || templates.delete(&template.name).await);
                outcome = outcome.and(deleted.await);
            }
        }
        let ours = |stored: &Stored| stored.name.starts_with(&self.prefix);
        if let Ok(snapshots) = self.provider.snapshots() {
            for snapshot in snapshots.list(&self.prefix).await?.into_iter().filter(ours) {
                outcome =
                    outcome.and(once_free(async || snapshots.delete(&snapshot.id).await).await);
            }
        }
        if let Ok(volumes) = self.provider.volumes() {
            for volume in volumes.list(&self.prefix).await?.into_iter().filter(ours) {
                outcome = outcome.and(once_free(async || volumes.delete(&volume.id).await).await);
            }
        }
        outcome
    }

    async fn destroy_sandboxes(&self) -> Result<()> {
        let mut ids = self.created.lock().unwrap().clone();
        // The labels find what a failed create left. A broken filter must not cost anyone a sandbox.
        let found = self.provider.list(&self.labels).await.unwrap_or_default();
        let ours = found.into_iter().filter(|info| info.has_labels(&self.labels));
        ids.extend(ours.map(|info| info.id));
        let mut outcome = Ok(());
        for id in ids {
            if let Ok(sandbox) = self.provider.open(&id).await {
                outcome = outcome.and(sandbox.destroy().await);
            }
        }
        outcome
    }
}

/// Runs the case with this name.
///
/// # Panics
///
/// If the case fails.
pub fn run(name: &str, is_stand_in: bool, provider: impl Future<Output = impl Provider>) {
    let (needs, case) = index::find(name);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).enable_all().build().unwrap().block_on(async {
        let provider = Box::new(provider.await);
        let is_met = |need: &str| match need {
            SLOW => env::var_os("SANDPLUG_SLOW_TESTS").is_some_and(|value| value == "1"),
            PYTHON3 => true,
            NO_STAND_IN => !is_stand_in,
            feature => provider.supports(feature),
        };
        if let Some(need) = needs.iter().find(|need| !is_met(need)) {
            // Unlike `eprintln!`, this is not captured.
            let _ = writeln!(stderr(), "skipped {name}: it needs {need}");
            return;
        }

        let run = format!("{:016x}", RandomState::new().hash_one(name));
        let prefix = format!("conformance-{run}-");
        let labels = Labels::from([("conformance-run".into(), run)]);
        let trial = Trial { provider, labels, prefix, created: Mutex::default() };
        let limit = Duration::from_mins(if needs.contains(&SLOW) { 60 } else { 5 });
        let running = async {
            if !needs.contains(&PYTHON3) || trial.template_passes(PYTHON3).await {
                case(&trial).await;
            }
        };
        let outcome = timeout(limit, AssertUnwindSafe(running).catch_unwind()).await;
        let cleaned = timeout(Duration::from_mins(2), trial.clean_up()).await;
        if let Err(panic) = outcome.expect("the case hung") {
            resume_unwind(panic);
        }
        cleaned.expect("the clean-up hung").expect("the clean-up failed");
    });
}
