//! The sandboxes that an instance owns, whatever becomes of the plugin's handles.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    mem,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use futures::future::join_all;
use sandplug_sandbox::{Failure, FailureKind, Labels, Provider, Result, Sandbox, SandboxSpec};
use tokio::{
    runtime,
    time::{Instant, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::cancelled;
use crate::{audit::Trail, labels, lock};

/// How long cleaning up waits for a provider. After that, expiry is what ends a sandbox.
const CLEAN_UP_TIME: Duration = Duration::from_mins(1);
/// The same, when it holds up the end of the embedder's program.
const SHUTDOWN_TIME: Duration = Duration::from_secs(10);
const MAX_DOUBTFUL: usize = 8;

pub(super) struct Fleet {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) trail: Trail,
    /// Work that must finish even if nobody waits for it, or something would leak.
    tasks: TaskTracker,
    roll: Mutex<Roll>,
}

#[derive(Default)]
struct Roll {
    /// Oldest first. A sandbox leaves only once the provider has destroyed it.
    members: Vec<Member>,
    being_created: usize,
    /// The tickets of the latest creates that failed, but may have made a sandbox all the same.
    doubtful: VecDeque<String>,
}

struct Member {
    sandbox: Arc<dyn Sandbox>,
    created: Instant,
    /// From its creation.
    lifetime: Duration,
    /// Whether the plugin has asked to destroy it.
    doomed: bool,
}

impl Member {
    fn is_live(&self) -> bool {
        self.created.elapsed() < self.lifetime
    }
}

impl Fleet {
    pub(super) fn new(provider: Arc<dyn Provider>, trail: Trail) -> Self {
        let tasks = TaskTracker::new();
        // A closed tracker still takes tasks; closing only lets `wait` return.
        tasks.close();
        Self { provider, trail, tasks, roll: Mutex::default() }
    }

    /// How many count against `sandboxes.max-live`.
    pub(super) fn live(&self) -> usize {
        let roll = lock(&self.roll);
        roll.being_created + roll.members.iter().filter(|member| member.is_live()).count()
    }

    /// Lets creates and destroys in flight end, and strikes off what has gone behind our back.
    pub(super) async fn recount(&self) {
        self.tasks.wait().await;
        let sandboxes = self.sandboxes();
        let probes = sandboxes.iter().map(async |sandbox| {
            if sandbox.info().await.is_err_and(|failure| failure.kind() == FailureKind::Gone) {
                let _ = self.destroy(&**sandbox).await;
            }
        });
        join_all(probes).await;
    }

    pub(super) fn sandboxes(&self) -> Vec<Arc<dyn Sandbox>> {
        self.select(|_| true)
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<dyn Sandbox>> {
        self.select(|member| member.sandbox.id() == id && member.is_live()).pop()
    }

    pub(super) fn age(&self, id: &str) -> Option<Duration> {
        let roll = lock(&self.roll);
        let member = roll.members.iter().find(|member| member.sandbox.id() == id)?;
        Some(member.created.elapsed())
    }

    /// Notes that it ends `left` from now. With `at_least`, only if that is later than was known.
    pub(super) fn note_lifetime(&self, id: &str, left: Duration, at_least: bool) {
        for member in lock(&self.roll).members.iter_mut().filter(|m| m.sandbox.id() == id) {
            let lifetime = member.created.elapsed().saturating_add(left);
            member.lifetime = if at_least { lifetime.max(member.lifetime) } else { lifetime };
        }
    }

    /// Whether this is the first time that the plugin asks to destroy it.
    pub(super) fn doom(&self, id: &str) -> bool {
        let mut roll = lock(&self.roll);
        let member = roll.members.iter_mut().find(|member| member.sandbox.id() == id);
        member.is_some_and(|member| !mem::replace(&mut member.doomed, true))
    }

    /// Runs `work` to its end even if the result is dropped.
    pub(super) fn finish<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send + 'static {
        let task = self.tasks.spawn(work);
        async {
            let message = "the provider crashed";
            task.await
                .map_err(|_| Failure::new(FailureKind::Failed, "provider.crashed", message))?
        }
    }

    /// Creates a sandbox, which counts as live from now. If `call` is cancelled first, the create
    /// is finished and the sandbox destroyed: abandoning the request could leak it.
    pub(super) fn create(
        self: &Arc<Self>,
        spec: SandboxSpec,
        call: CancellationToken,
    ) -> impl Future<Output = Result<Arc<dyn Sandbox>>> + Send + 'static {
        lock(&self.roll).being_created += 1;
        let fleet = Arc::clone(self);
        self.finish(async move {
            let expired = fleet.select(|member| !member.is_live());
            let _ = fleet.destroy_each(expired, "expired").await;
            fleet.destroy_strays().await;

            let ticket = ticket();
            let spec = spec.label(labels::TICKET, &ticket);
            let created = fleet.provider.create(&spec).await;
            if created.as_ref().is_err_and(leaves_doubt) {
                let doubtful = &mut lock(&fleet.roll).doubtful;
                doubtful.truncate(MAX_DOUBTFUL - 1);
                doubtful.push_front(ticket);
            }
            let sandbox = fleet.enrol(created, spec.lifetime)?;
            fleet.trail.note("sandboxes.created", Some(sandbox.id()), &spec.template);
            if call.is_cancelled() {
                fleet.destroy_each(vec![sandbox], "cancelled").await?;
                return Err(cancelled());
            }
            Ok(sandbox)
        })
    }

    pub(super) async fn destroy(&self, sandbox: &dyn Sandbox) -> Result<()> {
        sandbox.destroy().await?;
        lock(&self.roll).members.retain(|member| member.sandbox.id() != sandbox.id());
        Ok(())
    }

    pub(super) async fn destroy_all(&self, reason: &str) -> Result<()> {
        let everything = async {
            // The first round doesn't wait for slow creates; the second takes those, and retries.
            let _ = self.destroy_each(self.sandboxes(), reason).await;
            self.tasks.wait().await;
            self.destroy_strays().await;
            self.destroy_each(self.sandboxes(), reason).await
        };
        timeout(CLEAN_UP_TIME, everything).await.unwrap_or_else(|_| {
            let message =
                "the provider did not destroy every sandbox in time; the rest will expire";
            Err(Failure::new(FailureKind::Timeout, "sandbox.clean-up", message))
        })
    }

    /// Like `destroy_all`, for when the Tokio runtime is shutting down and runs nothing more.
    pub(super) fn destroy_all_blocking(&self, reason: &str) {
        let sandboxes = self.sandboxes();
        if sandboxes.is_empty() {
            return;
        }
        let destroy = || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build().ok()?;
            let destroying = self.destroy_each(sandboxes, reason);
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

    /// Looks for what the doubtful creates made. One that shows up later still expires.
    async fn destroy_strays(&self) {
        let tickets = lock(&self.roll).doubtful.clone();
        for ticket in tickets {
            let wanted = Labels::from([(labels::TICKET.into(), ticket)]);
            let Ok(found) = self.provider.list(&wanted).await else { return };
            for info in found.iter().filter(|info| info.has_labels(&wanted)) {
                if let Ok(stray) = self.provider.open(&info.id).await {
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

    fn enrol(
        &self,
        created: Result<Arc<dyn Sandbox>>,
        lifetime: Duration,
    ) -> Result<Arc<dyn Sandbox>> {
        let mut roll = lock(&self.roll);
        roll.being_created -= 1;
        let sandbox = created?;
        roll.members.push(Member {
            sandbox: Arc::clone(&sandbox),
            created: Instant::now(),
            lifetime,
            doomed: false,
        });
        Ok(sandbox)
    }

    fn select(&self, wanted: impl Fn(&Member) -> bool) -> Vec<Arc<dyn Sandbox>> {
        let roll = lock(&self.roll);
        roll.members.iter().filter(|m| wanted(m)).map(|m| Arc::clone(&m.sandbox)).collect()
    }
}

/// Whether the answer may have been lost on its way back.
fn leaves_doubt(failure: &Failure) -> bool {
    matches!(failure.kind(), FailureKind::Timeout | FailureKind::Unavailable | FailureKind::Failed)
}

/// Random, since every `RandomState` has keys of its own.
fn ticket() -> String {
    let state = RandomState::new();
    format!("{:016x}{:016x}", state.hash_one(0), state.hash_one(1))
}
