//! The sandboxes that an instance owns, whatever becomes of the plugin's handles.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures::future::join_all;
use sandplug_sandbox::{Failure, FailureKind, ForkSpec, Labels, Result, Sandbox, SandboxSpec};
use tokio::{
    runtime,
    time::{Instant, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{
    Site,
    ids::random_id,
    labels,
    liveness::Hold,
    owned_artifacts::Shelf,
    quota::{Seat, Tally},
};
use crate::{audit::Trail, error::cancelled, lock};

/// How long cleaning up waits for a provider. After that, expiry is what ends a sandbox.
const CLEAN_UP_TIME: Duration = Duration::from_mins(1);
/// The same, when it holds up the end of the embedder's program.
const SHUTDOWN_TIME: Duration = Duration::from_secs(10);
const MAX_DOUBTFUL: usize = 8;

pub(crate) struct Fleet {
    pub(crate) site: Arc<Site>,
    pub(crate) trail: Trail,
    pub(crate) tally: Mutex<Tally>,
    pub(crate) shelf: Shelf,
    /// Work that must finish even if nobody waits for it, or something would leak.
    tasks: TaskTracker,
    /// Oldest first. A sandbox leaves only once it is destroyed or kept.
    members: Mutex<Vec<Member>>,
    /// The tickets of the latest creates that failed, but may have made a sandbox all the same.
    doubtful: Mutex<VecDeque<String>>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) sandbox: Arc<dyn Sandbox>,
    pub(crate) created: Instant,
    pub(crate) terms: Terms,
    pub(crate) seat: Arc<Seat>,
    /// Whether the plugin has asked to destroy it.
    doomed: bool,
}

/// What the gate knows of a sandbox from its create.
#[derive(Clone)]
pub(crate) struct Terms {
    pub(crate) lifetime: Duration,
    pub(crate) max_lifetime: Duration,
    /// Whether it may be there after its timeout, paused or stopped.
    pub(crate) may_rest: bool,
    /// Whether it mounts a volume that ends with the instance.
    pub(crate) mounts_owned: bool,
    /// For a fork, the mark that it has inherited.
    pub(crate) _mark: Option<Arc<Hold>>,
}

impl Fleet {
    pub(crate) fn new(site: Arc<Site>, trail: Trail) -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks; closing only lets `wait` return.
        tasks.close();
        let (tally, members, doubtful) = Default::default();
        Self { site, trail, tally, shelf: Shelf::default(), tasks, members, doubtful }
    }

    /// Strikes off what has gone behind our back, once creates and destroys in flight have ended.
    pub(crate) async fn recount(&self) {
        self.settle().await;
        let sandboxes = self.sandboxes();
        let probes = sandboxes.iter().map(async |sandbox| {
            if sandbox.info().await.is_err_and(|failure| failure.kind() == FailureKind::Gone) {
                let _ = self.destroy(&**sandbox).await;
            }
        });
        join_all(probes).await;
    }

    pub(crate) async fn settle(&self) {
        self.tasks.wait().await;
    }

    pub(crate) fn sandboxes(&self) -> Vec<Arc<dyn Sandbox>> {
        self.select(|_| true)
    }

    pub(crate) fn find(&self, id: &str) -> Option<Member> {
        self.update(id, |member| member.clone())
    }

    /// Notes that it may rest from now on, and so counts as live until the end of its time.
    pub(crate) fn let_rest(&self, id: &str) {
        self.update(id, |member| {
            member.terms.may_rest = true;
            member.seat.extend(member.terms.max_lifetime.saturating_sub(member.created.elapsed()));
        });
    }

    /// Whether the plugin has asked to destroy it before.
    pub(crate) fn doom(&self, id: &str) -> Option<bool> {
        self.update(id, |member| mem::replace(&mut member.doomed, true))
    }

    /// Gives a sandbox up, so that no clean-up destroys it.
    pub(crate) fn discharge(&self, id: &str) -> Option<Member> {
        lock(&self.members).extract_if(.., |member| member.sandbox.id() == id).next()
    }

    pub(crate) fn reinstate(&self, member: Member) {
        lock(&self.members).push(member);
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
        terms: Terms,
        seat: Arc<Seat>,
        call: CancellationToken,
    ) -> impl Future<Output = Result<Arc<dyn Sandbox>>> + Send + 'static {
        let fleet = Arc::clone(self);
        self.finish(async move {
            fleet.tidy().await;
            let ticket = random_id(32);
            spec.labels.insert(labels::TICKET.into(), ticket.clone());
            if let Some(mark) = fleet.site.presence.mark().await {
                spec.labels.insert(labels::HOST.into(), mark.into());
            }
            let created = fleet.site.provider.create(&spec).await;
            if created.as_ref().is_err_and(leaves_doubt) {
                let mut doubtful = lock(&fleet.doubtful);
                doubtful.truncate(MAX_DOUBTFUL - 1);
                doubtful.push_front(ticket);
            }
            let sandbox = created?;
            fleet.enrol(&sandbox, terms, seat, spec.snapshot.as_ref().unwrap_or(&spec.template));
            fleet.undo_if_cancelled(&call, vec![Arc::clone(&sandbox)]).await?;
            Ok(sandbox)
        })
    }

    /// Like `create`, with a seat for each fork.
    pub(crate) fn fork(
        self: &Arc<Self>,
        source: String,
        spec: ForkSpec,
        terms: Terms,
        seats: Vec<Arc<Seat>>,
        call: CancellationToken,
    ) -> impl Future<Output = Result<Vec<Result<Arc<dyn Sandbox>>>>> + Send + 'static {
        let fleet = Arc::clone(self);
        self.finish(async move {
            fleet.tidy().await;
            let forks = fleet.site.provider.snapshots()?.fork(&source, &spec).await?;
            let made: Vec<_> = forks.iter().flatten().cloned().collect();
            for (fork, seat) in made.iter().zip(seats) {
                fleet.enrol(fork, terms.clone(), seat, &source);
            }
            fleet.undo_if_cancelled(&call, made).await?;
            Ok(forks)
        })
    }

    pub(crate) async fn destroy(&self, sandbox: &dyn Sandbox) -> Result<()> {
        sandbox.destroy().await?;
        self.discharge(sandbox.id());
        Ok(())
    }

    /// Ends all that the instance owns: its sandboxes, and then its snapshots and volumes.
    pub(crate) async fn destroy_all(&self, reason: &str) -> Result<()> {
        let everything = async {
            // The first round doesn't wait for slow creates; the second takes those, and retries.
            let _ = self.destroy_each(self.sandboxes(), reason).await;
            self.settle().await;
            self.destroy_strays().await;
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
        if self.sandboxes().is_empty() && self.shelf.is_empty() {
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
        destroyed.and(self.shelf.clear(&*self.site.provider, &self.trail, reason).await)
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
    async fn tidy(&self) {
        let _ = self.destroy_each(self.select(|member| !member.seat.is_taken()), "expired").await;
        self.destroy_strays().await;
    }

    /// Looks for what the doubtful creates made. One that shows up later still expires.
    async fn destroy_strays(&self) {
        let tickets = lock(&self.doubtful).clone();
        for ticket in tickets {
            let wanted = Labels::from([(labels::TICKET.into(), ticket)]);
            let Ok(found) = self.site.provider.list(&wanted).await else { return };
            for info in found.iter().filter(|info| info.has_labels(&wanted)) {
                if let Ok(stray) = self.site.provider.open(&info.id).await {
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

    fn enrol(&self, sandbox: &Arc<dyn Sandbox>, terms: Terms, seat: Arc<Seat>, origin: &str) {
        seat.set_end(if terms.may_rest { terms.max_lifetime } else { terms.lifetime });
        self.trail.note("sandboxes.created", Some(sandbox.id()), &origin);
        let (sandbox, created) = (Arc::clone(sandbox), Instant::now());
        self.reinstate(Member { sandbox, created, terms, seat, doomed: false });
    }

    fn update<T>(&self, id: &str, change: impl FnOnce(&mut Member) -> T) -> Option<T> {
        lock(&self.members).iter_mut().find(|member| member.sandbox.id() == id).map(change)
    }

    fn select(&self, wanted: impl Fn(&Member) -> bool) -> Vec<Arc<dyn Sandbox>> {
        let members = lock(&self.members);
        members.iter().filter(|m| wanted(m)).map(|m| Arc::clone(&m.sandbox)).collect()
    }
}

/// Whether the answer may have been lost on its way back.
pub(crate) fn leaves_doubt(failure: &Failure) -> bool {
    matches!(failure.kind(), FailureKind::Timeout | FailureKind::Unavailable | FailureKind::Failed)
}
