//! The sandboxes and artifacts that an instance owns, whatever becomes of the plugin's handles.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures::future::join_all;
use sandplug_sandbox::{
    ConnectionCount, Failure, FailureKind, ForkSpec, Labels, Result, Sandbox, SandboxSpec, feature,
};
use tokio::{
    runtime,
    time::{Instant, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{
    SharedHostState,
    ids::random_id,
    labels,
    liveness::MarkLock,
    owned_artifacts::OwnedArtifacts,
    pins::Pins,
    quota::{SandboxCounter, SandboxPermit},
    renewals::{Renewals, Term},
};
use crate::{audit::Trail, error::cancelled, lock, policy::LastingGrants};

/// How long cleaning up waits for a provider. After that, expiry is what ends a sandbox.
const CLEAN_UP_TIME: Duration = Duration::from_mins(1);
/// The same, when it holds up the end of the embedder's program.
const SHUTDOWN_TIME: Duration = Duration::from_secs(10);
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
    tasks: TaskTracker,
    /// Oldest first. A sandbox leaves only once it is destroyed or kept.
    sandboxes: Mutex<Vec<OwnedSandbox>>,
    /// The tickets of the latest creates that failed, but may have made a sandbox all the same.
    unconfirmed: Mutex<VecDeque<String>>,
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
    /// Whether the plugin chose its lifetime, so that use does not put its timeout off.
    pub(crate) has_own_lifetime: bool,
    /// Whether it would survive a power cut, as it must to be kept.
    pub(crate) is_durable: bool,
    pub(crate) grants: LastingGrants,
    /// Whether it may be there after its timeout, paused or stopped.
    pub(crate) may_rest: bool,
    /// Whether it mounts a volume that ends with the instance.
    pub(crate) mounts_owned: bool,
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
            let created = owned.host.provider.create(&spec).await;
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
            let forks = owned.host.provider.snapshots()?.fork(&source, &spec).await?;
            let made: Vec<_> = forks.iter().flatten().cloned().collect();
            for (fork, permit) in made.iter().zip(permits) {
                owned.own_new(fork, creation.clone(), permit, &source);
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

    /// Ends all that the instance owns: its sandboxes, and then its snapshots and volumes.
    pub(crate) async fn destroy_all(&self, reason: &str) -> Result<()> {
        let everything = async {
            // The first round doesn't wait for slow creates; the second takes those, and retries.
            let _ = self.destroy_each(self.sandboxes(), reason).await;
            self.wait_for_tasks().await;
            self.destroy_strays().await;
            self.pins.release_all().await;
            self.destroy_known(reason).await
        };
        timeout(CLEAN_UP_TIME, everything).await.unwrap_or_else(|_| {
            let message =
                "the provider did not destroy every sandbox in time; the rest will expire";
            Err(Failure::new(FailureKind::Timeout, "sandbox.clean-up", message))
        })
    }

    /// Like `destroy_all`, for when the Tokio runtime is shutting down and runs nothing more.
    pub(crate) fn destroy_all_blocking(&self, reason: &str) {
        if self.sandboxes().is_empty() && self.artifacts.is_empty() {
            return;
        }
        let destroy = || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build().ok()?;
            let destroying = self.destroy_known(reason);
            runtime.block_on(async { timeout(SHUTDOWN_TIME, destroying).await }).ok()?.ok()
        };
        let destroyed = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, destroy).ok()?.join().ok()?
        });
        if destroyed.is_none() {
            tracing::warn!(
                "cannot destroy a dropped instance's sandboxes; they are left to expire"
            );
        }
    }

    async fn destroy_known(&self, reason: &str) -> Result<()> {
        let destroyed = self.destroy_each(self.sandboxes(), reason).await;
        destroyed.and(self.artifacts.clear(&*self.host.provider, &self.trail, reason).await)
    }

    async fn undo_if_cancelled(
        &self,
        call: &CancellationToken,
        sandboxes: Vec<Arc<dyn Sandbox>>,
    ) -> Result<()> {
        if call.is_cancelled() {
            self.destroy_each(sandboxes, "cancelled").await?;
            return Err(cancelled());
        }
        Ok(())
    }

    /// Makes sure that what no longer counts against the caps is gone.
    async fn destroy_expired(&self) {
        let _ =
            self.destroy_each(self.select(|tracked| !tracked.permit.is_valid()), "expired").await;
        self.destroy_strays().await;
    }

    /// Looks for what the unconfirmed creates made. One that shows up later still expires.
    async fn destroy_strays(&self) {
        let tickets = lock(&self.unconfirmed).clone();
        for ticket in tickets {
            let wanted = Labels::from([(labels::TICKET.into(), ticket)]);
            let Ok(found) = self.host.provider.list(&wanted).await else { return };
            for info in found.iter().filter(|info| info.has_labels(&wanted)) {
                if let Ok(stray) = self.host.provider.open(&info.id).await {
                    let _ = self.destroy_each(vec![stray], "stray").await;
                }
            }
        }
    }

    async fn destroy_each(&self, sandboxes: Vec<Arc<dyn Sandbox>>, reason: &str) -> Result<()> {
        let destroyed = sandboxes.iter().map(async |sandbox| {
            self.trail.note("sandboxes.clean-up", Some(sandbox.id()), &reason);
            self.destroy(&**sandbox).await
        });
        join_all(destroyed).await.into_iter().collect()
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
        if !creation.has_own_lifetime {
            let term = Term::new(creation.lifetime, creation.max_lifetime);
            self.renewals.add(sandbox, Arc::downgrade(&permit), term, creation.lifetime);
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

    fn select(&self, wanted: impl Fn(&OwnedSandbox) -> bool) -> Vec<Arc<dyn Sandbox>> {
        let sandboxes = lock(&self.sandboxes);
        sandboxes.iter().filter(|m| wanted(m)).map(|m| Arc::clone(&m.sandbox)).collect()
    }
}

/// Whether the answer may have been lost on its way back.
pub(crate) fn may_have_succeeded(failure: &Failure) -> bool {
    matches!(failure.kind(), FailureKind::Timeout | FailureKind::Unavailable | FailureKind::Failed)
}
