//! One instance's way to the sink, and the actions whose outcomes it still owes.

use std::{
    fmt::{self, Display, Write as _},
    mem,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use futures::{FutureExt, future::Either};
use sandplug_sandbox::{ConnectionCount, Failure, FailureKind, Result, redact::Redactor};

use super::{AuditEvent, AuditSink, Outcome, outcome::OpenAction};
use crate::lock;

const MAX_TARGET_BYTES: usize = 4096;

type OpenActions = Mutex<Vec<OpenAction>>;

tokio::task_local! {
    /// The open actions of work that runs beside the guest.
    static CONCURRENT: OpenActions;
}

/// Whose things these are.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) plugin: String,
    pub(crate) tenant: String,
}

/// An allowed action ends with the host function that asked for it, so a capability does nothing
/// for its outcome. Only what goes on after its function has to [`take`](Self::take) its action.
pub(crate) struct Trail {
    writer: Option<Arc<Writer>>,
    /// What the guest's latest host function was allowed.
    open: OpenActions,
    pub(crate) scope: Scope,
    pub(crate) redactor: Redactor,
}

impl Trail {
    pub(crate) fn new(sink: Option<Arc<dyn AuditSink>>, scope: Scope, redactor: Redactor) -> Self {
        static INSTANCES: AtomicU64 = AtomicU64::new(1);
        let number = INSTANCES.fetch_add(1, Ordering::Relaxed);
        let writer = sink.map(|sink| {
            Arc::new(Writer {
                sink,
                scope: scope.clone(),
                instance: format!("{}-{number}", std::process::id()),
                redactor: redactor.clone(),
                next_id: AtomicU64::new(1),
            })
        });
        Self { writer, open: Mutex::default(), scope, redactor }
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.writer.is_some()
    }

    /// Records a decision. Unless it is a denial, its action is then open.
    pub(crate) fn record(
        &self,
        action: &'static str,
        sandbox: Option<&str>,
        target: &dyn Display,
        denial: Option<&Failure>,
    ) -> Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        let id = denial.is_none().then(|| writer.next_id.fetch_add(1, Ordering::Relaxed));
        let event = writer.event(action, sandbox, target, denial.map(Failure::code));
        writer.write(&AuditEvent { id, ..event })?;
        if let Some(id) = id {
            self.with_open(|open| open.push(OpenAction::new(Arc::clone(writer), action, id)));
        }
        Ok(())
    }

    /// Takes the latest open action of this name, for the caller to end.
    pub(crate) fn take(&self, action: &str) -> Option<OpenAction> {
        self.writer.as_ref()?;
        self.with_open(|open| Some(open.remove(open.iter().rposition(|it| it.action == action)?)))
    }

    /// Ends the actions that are open.
    pub(crate) fn end_open(&self, outcome: impl Fn() -> Outcome) {
        if self.is_kept() {
            self.with_open(mem::take).into_iter().for_each(|action| action.end(outcome()));
        }
    }

    /// For work that runs beside the guest: what it is allowed ends with it.
    pub(crate) fn concurrently<'a, T>(
        &'a self,
        work: impl Future<Output = Result<T>> + 'a,
    ) -> impl Future<Output = Result<T>> {
        if !self.is_kept() {
            return Either::Left(work);
        }
        let work = work.inspect(|result| self.end_open(|| Outcome::of(result)));
        Either::Right(CONCURRENT.scope(Mutex::default(), work))
    }

    /// Records what happens whether or not it can be recorded, such as cleaning up.
    pub(crate) fn note(&self, action: &'static str, sandbox: Option<&str>, target: &dyn Display) {
        if let Some(writer) = &self.writer {
            let _ = writer.write(&writer.event(action, sandbox, target, None));
        }
    }

    /// Records the connections that no trail has yet. They are over, so nothing can be refused.
    pub(crate) fn note_connections(&self, sandbox: &str, connections: &[ConnectionCount]) {
        let Some(writer) = &self.writer else { return };
        for seen in connections.iter().filter(|seen| seen.count > 0) {
            let denied = seen.is_refused.then_some("policy.sandboxes.network");
            let event = writer.event("network.connect", Some(sandbox), &seen.destination, denied);
            let _ =
                writer.write(&AuditEvent { time: seen.last_at, count: Some(seen.count), ..event });
        }
    }

    fn with_open<T>(&self, mut change: impl FnMut(&mut Vec<OpenAction>) -> T) -> T {
        CONCURRENT
            .try_with(|open| change(&mut lock(open)))
            .unwrap_or_else(|_| change(&mut lock(&self.open)))
    }
}

/// The sink, and what all of an instance's events have in common.
pub(super) struct Writer {
    sink: Arc<dyn AuditSink>,
    scope: Scope,
    instance: String,
    redactor: Redactor,
    next_id: AtomicU64,
}

impl Writer {
    pub(super) fn write(&self, event: &AuditEvent) -> Result<()> {
        self.sink.record(event).map_err(|error| {
            tracing::error!(%error, event.action, "cannot write the audit trail");
            let message =
                format!("refused, as the audit trail cannot be written: {}", error.kind());
            Failure::new(FailureKind::Failed, "audit.failed", message)
        })
    }

    pub(super) fn event(
        &self,
        action: &'static str,
        sandbox: Option<&str>,
        target: &dyn Display,
        denied: Option<&str>,
    ) -> AuditEvent {
        AuditEvent {
            version: 1,
            time: SystemTime::now(),
            plugin: self.scope.plugin.clone(),
            tenant: self.scope.tenant.clone(),
            instance: self.instance.clone(),
            action,
            sandbox: sandbox.map(Into::into),
            target: self.redact_and_clip(target),
            denied: denied.map(Into::into),
            count: None,
            id: None,
            decision_id: None,
            outcome: None,
            duration: None,
            error: None,
            exit_code: None,
            signal: None,
            timed_out: false,
        }
    }

    /// In that order, or the cut could leave a part of a secret.
    pub(super) fn redact_and_clip(&self, text: &dyn Display) -> String {
        if self.redactor.is_idle() {
            Clipped::format(text)
        } else {
            Clipped::format(&self.redactor.text(text.to_string()))
        }
    }
}

/// Text that ends the formatting once it is full.
struct Clipped(String);

impl Clipped {
    fn format(value: &dyn Display) -> String {
        let mut clipped = Self(String::new());
        if write!(clipped, "{value}").is_err() {
            clipped.0.push('…');
        }
        clipped.0
    }
}

impl fmt::Write for Clipped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let (fits, rest) = text.split_at(text.floor_char_boundary(MAX_TARGET_BYTES - self.0.len()));
        self.0.push_str(fits);
        if rest.is_empty() { Ok(()) } else { Err(fmt::Error) }
    }
}
