//! The sandboxes and artifacts that an instance owns, whatever becomes of the plugin's handles.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use sandplug_sandbox::{
    ConnectionCount, Expiry, Failure, FailureKind, ForkSpec, Result, Sandbox, SandboxSpec, feature,
};
use tokio::time::{Instant, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{
    SharedHostState,
    ids::random_id,
    labels,
    liveness::MarkLock,
    owned_artifacts::OwnedArtifacts,
    pins::Pins,
    plan::{LifetimeSource, within_plan},
    quota::{SandboxCounter, SandboxPermit},
    renewals::{Renewals, Term},
};
use crate::{audit::Trail, lock, policy::LastingGrants};

const AUDIT_TIME: Duration = Duration::from_secs(5);
const MAX_UNCONFIRMED: usize = 8;

pub(crate) struct OwnedResources {
    pub(crate) host: Arc<SharedHostState>,
    pub(crate) trail: Trail,
    pub(crate) counter: Mutex<SandboxCounter>,
    pub(crate) artifacts: OwnedArtifacts,
    pub(crate) renewals: Renewals,
    pub(crate) pins: Pins,
    /// Work that must finish even if nobody waits for it, or something would leak.
    pub(super) tasks: TaskTracker,
    /// Oldest first. A sandbox leaves only once it is destroyed or kept.
    sandboxes: Mutex<Vec<OwnedSandbox>>,
    /// The tickets of the latest creates that failed, but may have made a sandbox all the same.
    pub(super) unconfirmed: Mutex<VecDeque<String>>,
}

#[derive(Clone)]
pub(crate) struct OwnedSandbox {
    pub(crate) sandbox: Arc<dyn Sandbox>,
    pub(crate) created: Instant,
    pub(crate) creation: CreationFacts,
    pub(crate) permit: Arc<SandboxPermit>,
    /// Whether the plugin has asked to destroy it.
    destroy_requested: bool,
}

/// What the gate knows of a sandbox from its create.
#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent")]
pub(crate) struct CreationFacts {
    pub(crate) lifetime: Duration,
    pub(crate) max_lifetime: Duration,
    /// Use does not put off a timeout that the plugin chose.
    pub(crate) lifetime_source: LifetimeSource,
    /// Whether it would survive a power cut, as it must to be kept.
    pub(crate) is_durable: bool,
    pub(crate) grants: LastingGrants,
    /// Whether it may be there after its timeout, paused or stopped.
    pub(crate) may_rest: bool,
    /// Whether it mounts a volume that ends with the instance.
    pub(crate) mounts_owned: bool,
    /// Whether the state store failed while it was being kept, and so may have recorded that.
    pub(crate) may_be_kept: bool,
    /// For a fork, the mark that it has inherited.
    pub(crate) _mark: Option<Arc<MarkLock>>,
}

impl OwnedResources {
    pub(crate) fn new(host: Arc<SharedHostState>, trail: Trail) -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks; closing only lets `wait` return.
        tasks.close();
        let (counter, sandboxes, unconfirmed) = Default::default();
        Self {
            pins: Pins::new(Arc::clone(&host)),
            renewals: Renewals::default(),
            host,
            trail,
            counter,
            artifacts: OwnedArtifacts::default(),
            tasks,
            sandboxes,
            unconfirmed,
        }
    }

    /// Forgets what was destroyed elsewhere, once creates and destroys in flight have ended.
    pub(crate) async fn forget_gone(&self) {
        self.wait_for_tasks().await;
        let sandboxes = self.sandboxes();
        let probes = sandboxes.iter().map(async |sandbox| {
            if sandbox.info().await.is_err_and(|failure| failure.kind() == FailureKind::Gone) {
                let _ = self.destroy(&**sandbox).await;
            }
        });
        join_all(probes).await;
    }

    pub(crate) async fn wait_for_tasks(&self) {
        self.tasks.wait().await;
    }

    pub(crate) fn sandboxes(&self) -> Vec<Arc<dyn Sandbox>> {
        self.select(|_| true)
    }

    pub(crate) fn find(&self, id: &str) -> Option<OwnedSandbox> {
        self.update(id, |tracked| tracked.clone())
    }

    /// Notes that it may rest from now on, and so counts as live until the end of its time.
    pub(crate) fn let_rest(&self, id: &str) {
        self.update(id, |tracked| {
            tracked.creation.may_rest = true;
            tracked
                .permit
                .extend(tracked.creation.max_lifetime.saturating_sub(tracked.created.elapsed()));
        });
    }

    /// Whether the plugin has asked to destroy it before.
    pub(crate) fn note_destroy_request(&self, id: &str) -> Option<bool> {
        self.update(id, |tracked| mem::replace(&mut tracked.destroy_requested, true))
    }

    /// Gives a sandbox up, so that no clean-up destroys it.
    pub(crate) fn disown(&self, id: &str) -> Option<OwnedSandbox> {
        lock(&self.sandboxes).extract_if(.., |tracked| tracked.sandbox.id() == id).next()
    }

    pub(crate) fn own(&self, tracked: OwnedSandbox) {
        lock(&self.sandboxes).push(tracked);
    }

    /// Runs `work` to its end even if the result is dropped.
    pub(crate) fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send + 'static {
        let task = self.tasks.spawn(work.in_current_span());
        async {
            let message = "the provider crashed";
            task.await
                .map_err(|_| Failure::new(FailureKind::Failed, "provider.crashed", message))?
        }
    }

    /// Creates a sandbox. If `call` is cancelled first, the create is finished and
    /// the sandbox destroyed: abandoning the request could leak it.
    pub(crate) fn create(
        self: &Arc<Self>,
        mut spec: SandboxSpec,
        creation: CreationFacts,
        permit: Arc<SandboxPermit>,
        call: CancellationToken,
    ) -> impl Future<Output = Result<Arc<dyn Sandbox>>> + Send + 'static {
        let owned = Arc::clone(self);
        self.finish(async move {
            owned.destroy_expired().await;
            let ticket = random_id(32);
            spec.labels.insert(labels::TICKET.into(), ticket.clone());
            if let Some(mark) = owned.host.liveness.mark().await {
                spec.labels.insert(labels::HOST.into(), mark.into());
            }
            let provider = &*owned.host.provider;
            let create = |lifetime| {
                let mut spec = spec.clone();
                // One that is kept must not be lost sooner than its policy says.
                if mem::replace(&mut spec.lifetime, lifetime) > lifetime && spec.durable {
                    spec.timers.on_timeout.get_or_insert(Expiry::Pause);
                }
                async move { provider.create(&spec).await }
            };
            let created =
                within_plan(provider, (spec.lifetime, creation.lifetime_source), create).await;
            if created.as_ref().is_err_and(may_have_succeeded) {
                let mut unconfirmed = lock(&owned.unconfirmed);
                unconfirmed.truncate(MAX_UNCONFIRMED - 1);
                unconfirmed.push_front(ticket);
            }
            let sandbox = created?;
            owned.own_new(
                &sandbox,
                creation,
                permit,
                spec.snapshot.as_ref().unwrap_or(&spec.template),
            );
            owned.undo_if_cancelled(&call, vec![Arc::clone(&sandbox)]).await?;
            Ok(sandbox)
        })
    }

    /// Like `create`, with a permit for each fork.
    pub(crate) fn fork(
        self: &Arc<Self>,
        source: String,
        spec: ForkSpec,
        creation: CreationFacts,
        permits: Vec<Arc<SandboxPermit>>,
        call: CancellationToken,
    ) -> impl Future<Output = Result<Vec<Result<Arc<dyn Sandbox>>>>> + Send + 'static {
        let owned = Arc::clone(self);
        self.finish(async move {
            owned.destroy_expired().await;
            let (provider, source) = (&*owned.host.provider, &source);
            let fork = |lifetime| {
                let mut spec = spec;
                spec.lifetime = lifetime;
                async move { provider.snapshots()?.fork(source, &spec).await }
            };
            let forks =
                within_plan(provider, (spec.lifetime, creation.lifetime_source), fork).await?;
            let made: Vec<_> = forks.iter().flatten().cloned().collect();
            for (fork, permit) in made.iter().zip(permits) {
                owned.own_new(fork, creation.clone(), permit, source);
            }
            owned.undo_if_cancelled(&call, made).await?;
            Ok(forks)
        })
    }

    pub(crate) async fn destroy(&self, sandbox: &dyn Sandbox) -> Result<()> {
        self.audit_connections(sandbox).await;
        sandbox.destroy().await?;
        self.disown(sandbox.id());
        Ok(())
    }

    /// Succeeds if there is none.
    pub(crate) async fn destroy_kept(&self, id: &str) -> Result<()> {
        match self.host.provider.open(id).await {
            Err(failure) if failure.kind() == FailureKind::NotFound => Ok(()),
            sandbox => self.destroy(&*sandbox?).await,
        }
    }

    /// Whether there is a trail, and a provider that can tell it where sandboxes connect to.
    pub(crate) fn audits_connections(&self) -> bool {
        self.trail.is_kept() && self.host.provider.supports(feature::NETWORK_LOG)
    }

    /// What can't be had now stays with the sandbox, for the next attempt.
    pub(crate) async fn audit_connections(&self, sandbox: &dyn Sandbox) {
        if self.audits_connections() {
            let _ = timeout(AUDIT_TIME, self.take_connections(sandbox)).await;
        }
    }

    /// No other caller is given the counts, so they go in the trail here.
    pub(crate) async fn take_connections(
        &self,
        sandbox: &dyn Sandbox,
    ) -> Result<Vec<ConnectionCount>> {
        let connections = sandbox.egress()?.take_connections().await?;
        self.trail.note_connections(sandbox.id(), &connections);
        Ok(connections)
    }

    fn own_new(
        &self,
        sandbox: &Arc<dyn Sandbox>,
        creation: CreationFacts,
        permit: Arc<SandboxPermit>,
        origin: &str,
    ) {
        permit.set_end(if creation.may_rest { creation.max_lifetime } else { creation.lifetime });
        self.trail.note("sandboxes.created", Some(sandbox.id()), &origin);
        if creation.lifetime_source != LifetimeSource::Plugin {
            let term = Term::new(creation.lifetime, creation.max_lifetime);
            let left =
                creation.lifetime.min(self.host.provider.max_run_time().unwrap_or(Duration::MAX));
            self.renewals.add(sandbox, Arc::downgrade(&permit), term, left);
        }
        let (sandbox, created) = (Arc::clone(sandbox), Instant::now());
        self.own(OwnedSandbox { sandbox, created, creation, permit, destroy_requested: false });
    }

    pub(crate) fn update<T>(
        &self,
        id: &str,
        change: impl FnOnce(&mut OwnedSandbox) -> T,
    ) -> Option<T> {
        lock(&self.sandboxes).iter_mut().find(|tracked| tracked.sandbox.id() == id).map(change)
    }

    pub(super) fn select(&self, wanted: impl Fn(&OwnedSandbox) -> bool) -> Vec<Arc<dyn Sandbox>> {
        let sandboxes = lock(&self.sandboxes);
        sandboxes.iter().filter(|m| wanted(m)).map(|m| Arc::clone(&m.sandbox)).collect()
    }
}

/// Whether the answer may have been lost on its way back.
pub(crate) fn may_have_succeeded(failure: &Failure) -> bool {
    matches!(failure.kind(), FailureKind::Timeout | FailureKind::Unavailable | FailureKind::Failed)
}
