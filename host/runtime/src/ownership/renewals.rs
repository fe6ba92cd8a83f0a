//! Puts off the timeout of a sandbox that is in use, up to its `max-lifetime`.
//!
//! If the host is killed this stops too, so the sandbox still ends within one lifetime.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures::future::join_all;
use sandplug_sandbox::Sandbox;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tracing::Instrument;

use super::{
    handles::Handles,
    owned::OwnedResources,
    plan::{LongRuns, TOO_LONG},
    quota::SandboxPermit,
};
use crate::lock;

/// Use renews a lifetime at most this often, which spares the provider a request for each action.
const RENEWALS_PER_LIFETIME: u32 = 20;
const RETRY_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// One instance's sandboxes that have the policy's lifetime.
#[derive(Default)]
pub(crate) struct Renewals {
    sandboxes: Mutex<HashMap<String, Renewal>>,
    first_use: Notify,
    pub(crate) long_runs: LongRuns,
}

#[derive(Clone)]
struct Renewal {
    handles: Handles,
    permit: Weak<SandboxPermit>,
    term: Term,
    due: Instant,
    /// Whether the call in progress has used it.
    is_used: bool,
}

/// How long a sandbox runs.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    lifetime: Duration,
    /// When its `max-lifetime` passes. None if that is too far off to say.
    end: Option<Instant>,
}

impl Term {
    pub(crate) fn new(lifetime: Duration, most_left: Duration) -> Self {
        Self { lifetime, end: Instant::now().checked_add(most_left) }
    }

    fn pause(self) -> Duration {
        (self.lifetime / RENEWALS_PER_LIFETIME).max(SHORTEST_PAUSE)
    }

    fn most_left(self) -> Duration {
        self.end.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }
}

impl Renewals {
    /// Adds a sandbox whose timeout comes in `left`.
    pub(crate) fn add(
        &self,
        sandbox: &Arc<dyn Sandbox>,
        permit: Weak<SandboxPermit>,
        term: Term,
        left: Duration,
    ) {
        let mut sandboxes = lock(&self.sandboxes);
        sandboxes.retain(|_, renewal| renewal.handles.latest().is_some());
        let earlier = sandboxes.remove(sandbox.id());
        let mut handles = earlier.map(|earlier| earlier.handles).unwrap_or_default();
        handles.add(sandbox);
        let wait = left.saturating_sub(term.lifetime.saturating_sub(term.pause()));
        // A timeout that is at its `max-lifetime` has nowhere to go.
        let has_room = left.saturating_add(term.pause()) < term.most_left();
        if let Some(due) = Instant::now().checked_add(wait).filter(|_| has_room) {
            let renewal = Renewal { handles, permit, term, due, is_used: false };
            sandboxes.insert(sandbox.id().into(), renewal);
        }
    }

    /// For a sandbox whose timeout the plugin has set itself.
    pub(crate) fn remove(&self, id: &str) {
        lock(&self.sandboxes).remove(id);
        self.long_runs.remove(id);
    }

    /// Keeps it running until the end of the call. Returns whether a renewal is due now.
    pub(crate) fn note_use(&self, id: &str) -> bool {
        let mut sandboxes = lock(&self.sandboxes);
        let Some(renewal) = sandboxes.get_mut(id) else { return false };
        if !std::mem::replace(&mut renewal.is_used, true) {
            self.first_use.notify_one();
        }
        renewal.due <= Instant::now()
    }

    pub(crate) fn end_call(&self) {
        lock(&self.sandboxes).values_mut().for_each(|renewal| renewal.is_used = false);
    }

    fn take_due(&self) -> Vec<Renewal> {
        let (now, mut due) = (Instant::now(), Vec::new());
        for renewal in lock(&self.sandboxes).values_mut().filter(|it| it.is_used && it.due <= now) {
            renewal.due = now + renewal.term.pause();
            due.push(renewal.clone());
        }
        due
    }
}

impl OwnedResources {
    /// Renews what the call uses, for as long as this is polled.
    pub(crate) async fn renew_while_used(self: &Arc<Self>) -> Infallible {
        let Renewals { sandboxes, first_use, .. } = &self.renewals;
        loop {
            let next = lock(sandboxes).values().filter(|it| it.is_used).map(|it| it.due).min();
            match next.map(|due| due.saturating_duration_since(Instant::now())) {
                None => first_use.notified().await,
                Some(wait) if timeout(wait, first_use.notified()).await.is_ok() => {}
                Some(_) => self.renew_due().await,
            }
        }
    }

    /// A failure is left for the plugin's own action to meet, and is tried again after a pause.
    ///
    /// Once polled, it goes on even if it is dropped.
    pub(crate) async fn renew_due(self: &Arc<Self>) {
        let (owned, due) = (Arc::clone(self), self.renewals.take_due());
        if !due.is_empty() {
            let renewing = async move { join_all(due.into_iter().map(|it| owned.renew(it))).await };
            let _ = tokio::spawn(renewing.in_current_span()).await;
        }
    }

    async fn renew(&self, Renewal { handles, permit, term, .. }: Renewal) -> Option<()> {
        let (sandbox, left) = (handles.latest()?, term.lifetime.min(term.most_left()));
        match sandbox.set_lifetime(left).await {
            Ok(()) => self.renewals.long_runs.remove(sandbox.id()),
            Err(failure) if failure.code() == TOO_LONG && !left.is_zero() => {
                self.renewals.long_runs.add(&sandbox, left).await;
            }
            Err(_) => {
                let mut sandboxes = lock(&self.renewals.sandboxes);
                let renewal = sandboxes.get_mut(sandbox.id())?;
                renewal.due = renewal.due.min(Instant::now() + RETRY_PAUSE);
                self.renewals.first_use.notify_one();
                return None;
            }
        }
        let seconds = left.as_secs();
        self.trail.note("sandboxes.renewed", Some(sandbox.id()), &format_args!("{seconds}s"));
        if left < term.lifetime {
            lock(&self.renewals.sandboxes).remove(sandbox.id());
        }
        permit.upgrade().map(|permit| permit.extend(left))
    }
}
