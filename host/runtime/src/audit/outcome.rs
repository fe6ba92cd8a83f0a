//! How an allowed action ended: exactly one later event for each decision.

use std::{
    mem,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
    time::Instant,
};

use futures::{FutureExt, future::BoxFuture};
use sandplug_sandbox::{ExitStatus, Failure};
use tokio::task::coop::unconstrained;
use tokio_util::sync::CancellationToken;

use super::{AuditEvent, trail::Writer};
use crate::lock;

/// How an action ended. Each text is an error's code.
pub(crate) enum Outcome {
    Ok,
    Failed(String),
    Exited(ExitStatus),
    /// The host stopped following it, and it may have gone on.
    Unknown(Option<String>),
}

impl Outcome {
    pub(crate) fn of<T>(result: &Result<T, Failure>) -> Self {
        result.as_ref().map_or_else(|failure| Self::Failed(failure.code().into()), |_| Self::Ok)
    }
}

/// An allowed action that has not ended. Dropping it records that its outcome is unknown.
#[must_use]
pub(crate) struct OpenAction {
    writer: Arc<Writer>,
    pub(super) action: &'static str,
    id: u64,
    began: Instant,
    outcome: Outcome,
}

impl OpenAction {
    pub(super) fn new(writer: Arc<Writer>, action: &'static str, id: u64) -> Self {
        Self { writer, action, id, began: Instant::now(), outcome: Outcome::Unknown(None) }
    }

    pub(crate) fn end(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }

    /// Ends it when `ending` completes, whether or not the plugin waits for that.
    pub(crate) fn watch(self, ending: impl Future<Output = Outcome> + Send + 'static) -> Watch {
        // Or a task that has used up its budget would miss an end that is known.
        let slot = Arc::new(Mutex::new(Some((self, unconstrained(ending).boxed()))));
        let watch = Watch { slot: Arc::clone(&slot), done: CancellationToken::new() };
        let done = watch.done.clone();
        tokio::spawn(async move {
            done.run_until_cancelled(std::future::poll_fn(|cx| poll_end(&slot, cx))).await;
            done.cancel();
        });
        watch
    }
}

impl Drop for OpenAction {
    fn drop(&mut self) {
        let took = self.began.elapsed();
        let (outcome, error, status) = match mem::replace(&mut self.outcome, Outcome::Ok) {
            Outcome::Ok => ("ok", None, ExitStatus::default()),
            Outcome::Failed(code) => ("failed", Some(code), ExitStatus::default()),
            Outcome::Exited(status) => ("exited", None, status),
            Outcome::Unknown(code) => ("unknown", code, ExitStatus::default()),
        };
        // It repeats nothing of the decision, so that a reader who counts those counts each once.
        let event = AuditEvent {
            decision_id: Some(self.id),
            outcome: Some(outcome),
            duration: Some(took),
            // A plugin or an embedder's function may have chosen the code.
            error: error.map(|code| self.writer.redact_and_clip(&code)),
            exit_code: status.code,
            signal: status.signal,
            timed_out: status.timed_out,
            ..self.writer.event("action.ended", None, &"", None)
        };
        // The action is over, so there is nothing left to refuse.
        let _ = self.writer.write(&event);
    }
}

type Slot = Mutex<Option<(OpenAction, BoxFuture<'static, Outcome>)>>;

/// Follows an action that outlasts the host function that began it, until this is dropped.
pub(crate) struct Watch {
    slot: Arc<Slot>,
    done: CancellationToken,
}

impl Watch {
    /// Records the outcome now if there is one, and otherwise that it is unknown.
    pub(crate) fn stop(&self) {
        let _ = poll_end(&self.slot, &mut Context::from_waker(Waker::noop()));
        drop(lock(&self.slot).take());
        self.done.cancel();
    }

    pub(crate) async fn ended(&self) {
        self.done.cancelled().await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Writes under the lock, so that the event is in the trail once `stop` has returned.
fn poll_end(slot: &Slot, cx: &mut Context<'_>) -> Poll<()> {
    let mut slot = lock(slot);
    let Some((_, ending)) = slot.as_mut() else { return Poll::Ready(()) };
    ending.poll_unpin(cx).map(|outcome| {
        if let Some((action, _)) = slot.take() {
            action.end(outcome);
        }
    })
}
