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
use sandplug_sandbox::{Labels, Provider, Result, Sandbox, SandboxSpec};
use tokio::time::timeout;

use crate::{index, machine::Machine};

/// Stands among a case's features when it belongs to the slow tier.
pub(crate) const SLOW: &str = "SANDPLUG_SLOW_TESTS=1";

/// What a case works with.
pub(crate) struct Trial {
    pub(crate) provider: Box<dyn Provider>,
    /// On every sandbox of this run, and on no other.
    pub(crate) labels: Labels,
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
        Machine(self.create(&self.spec()).await.unwrap())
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

    async fn clean_up(&self) -> Result<()> {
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
pub fn run(name: &str, provider: impl Future<Output = impl Provider>) {
    let (needs, case) = index::find(name);
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).enable_all().build().unwrap().block_on(async {
        let provider = Box::new(provider.await);
        let is_met = |need: &str| match need {
            SLOW => env::var_os("SANDPLUG_SLOW_TESTS").is_some_and(|value| value == "1"),
            feature => provider.supports(feature),
        };
        if let Some(need) = needs.iter().find(|need| !is_met(need)) {
            // Unlike `eprintln!`, this is not captured.
            let _ = writeln!(stderr(), "skipped {name}: it needs {need}");
            return;
        }

        let run = format!("{:016x}", RandomState::new().hash_one(name));
        let labels = Labels::from([("conformance-run".into(), run)]);
        let trial = Trial { provider, labels, created: Mutex::default() };
        let limit = Duration::from_mins(if needs.contains(&SLOW) { 60 } else { 5 });
        let outcome = timeout(limit, AssertUnwindSafe(case(&trial)).catch_unwind()).await;
        let cleaned = timeout(Duration::from_mins(2), trial.clean_up()).await;
        if let Err(panic) = outcome.expect("the case hung") {
            resume_unwind(panic);
        }
        cleaned.expect("the clean-up hung").expect("the clean-up failed");
    });
}
