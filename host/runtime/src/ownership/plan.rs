//! Living with a plan that lets a sandbox run for only so long without a pause.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use sandplug_sandbox::{Failure, Provider, Result, Sandbox, SandboxState};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::lock;

/// The code for a lifetime that the plan does not allow.
pub(super) const TOO_LONG: &str = "sandbox.lifetime";
/// A run that ends this soon is restarted before an action, so that it need not be during one.
const EARLY_MARGIN: Duration = Duration::from_mins(10);
const LAST_MARGIN: Duration = Duration::from_mins(2);
/// The pause before another try. A restart must also gain this much.
const STEP: Duration = Duration::from_secs(10);

/// Who chose a lifetime.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LifetimeSource {
    Plugin,
    Policy,
    Nobody,
}

/// Makes a request that takes a lifetime. One that nobody chose is cut to what the plan allows.
pub(crate) async fn within_plan<T, F: Future<Output = Result<T>>>(
    provider: &dyn Provider,
    (lifetime, source): (Duration, LifetimeSource),
    request: impl Fn(Duration) -> F,
) -> Result<T> {
    let allowed = || match provider.max_run_time() {
        Some(longest) if source == LifetimeSource::Nobody => lifetime.min(longest),
        _ => lifetime,
    };
    let asked = allowed();
    let failure = match request(asked).await {
        Err(failure) if failure.code() == TOO_LONG && provider.max_run_time().is_some() => failure,
        outcome => return outcome,
    };
    let advice = match source {
        LifetimeSource::Nobody if allowed() < asked => return request(allowed()).await,
        LifetimeSource::Policy => "lower `sandboxes.lifetime` in the policy, or leave it out",
        LifetimeSource::Plugin | LifetimeSource::Nobody => "ask for a shorter lifetime",
    };
    Err(Failure::new(failure.kind(), TOO_LONG, format!("{failure}; {advice}")))
}

/// One instance's sandboxes that are wanted for longer than their present run can last.
#[derive(Default)]
pub(crate) struct LongRuns(Mutex<HashMap<String, (Arc<Run>, Timer)>>);

type Timer = AbortOnDropHandle<()>;

struct Run {
    sandbox: Weak<dyn Sandbox>,
    wanted_until: Instant,
    /// Whether a restart has failed, and so may have left it paused.
    is_unfinished: AtomicBool,
    /// Locked during a restart. None once the sandbox is seen not to run.
    ends_at: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl LongRuns {
    /// Pauses and resumes it whenever its run is about to end, for as long as it is `wanted`.
    pub(crate) async fn add(&self, sandbox: &Arc<dyn Sandbox>, wanted: Duration) {
        let ends_at =
            self.find(sandbox.id()).map(|run| Arc::clone(&run.ends_at)).unwrap_or_default();
        {
            let mut ends_at = ends_at.lock().await;
            *ends_at = end_of_run(&**sandbox).await.unwrap_or(Some(Instant::now()));
        }
        let Some(wanted_until) = Instant::now().checked_add(wanted) else { return };
        let run = Arc::new(Run {
            sandbox: Arc::downgrade(sandbox),
            wanted_until,
            is_unfinished: false.into(),
            ends_at,
        });
        let timer = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&run).keep_time()));
        let mut runs = lock(&self.0);
        runs.retain(|_, (_, timer)| !timer.is_finished());
        runs.insert(sandbox.id().into(), (run, timer));
    }

    pub(super) fn remove(&self, id: &str) {
        lock(&self.0).remove(id);
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        self.find(id).is_some()
    }

    /// Goes before an action. It also waits for a restart that is under way.
    pub(crate) async fn restart_early(&self, id: &str) {
        if let Some(run) = self.find(id) {
            run.restart_within(EARLY_MARGIN).await;
        }
    }

    fn find(&self, id: &str) -> Option<Arc<Run>> {
        lock(&self.0).get(id).map(|(run, _)| Arc::clone(run))
    }
}

impl Run {
    async fn keep_time(self: Arc<Self>) {
        while let Some(left) = Arc::clone(&self).restart_within(LAST_MARGIN).await {
            sleep(left.saturating_sub(LAST_MARGIN).max(STEP)).await;
        }
    }

    /// Returns how long the run now lasts, if that is still too short.
    ///
    /// It has a task of its own, since a sandbox must not be left between its pause and its resume.
    async fn restart_within(self: Arc<Self>, margin: Duration) -> Option<Duration> {
        let restarting = tokio::spawn(async move {
            let (mut ends_at, sandbox) = (self.ends_at.lock().await, self.sandbox.upgrade()?);
            let left = |ends_at: Option<Instant>| {
                let end = ends_at.filter(|end| *end + STEP < self.wanted_until)?;
                (Instant::now() < self.wanted_until).then(|| end - Instant::now())
            };
            if left(*ends_at)? <= margin {
                let restart = async {
                    // Someone else may have paused or restarted it meanwhile.
                    let is_due =
                        left(end_of_run(&*sandbox).await?).is_some_and(|left| left <= margin);
                    if self.is_unfinished.fetch_or(is_due, Relaxed) || is_due {
                        sandbox
                            .lifecycle()?
                            .pause_and_resume(self.wanted_until - Instant::now())
                            .await?;
                        self.is_unfinished.store(false, Relaxed);
                    }
                    end_of_run(&*sandbox).await
                };
                match restart.await {
                    Ok(end) => *ends_at = end,
                    Err(failure) => {
                        tracing::warn!(%failure, "cannot pause and resume a sandbox to reset the provider's limit on its running time");
                    }
                }
            }
            left(*ends_at)
        });
        restarting.await.ok()?
    }
}

async fn end_of_run(sandbox: &dyn Sandbox) -> Result<Option<Instant>> {
    let info = sandbox.info().await?;
    let end = info.expires_at.filter(|_| info.state == SandboxState::Running);
    let left = end.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
    Ok(left.and_then(|left| Instant::now().checked_add(left)))
}
