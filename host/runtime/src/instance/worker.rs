//! An instance's own task, which outlives dropped futures and always cleans up.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use sandplug_sandbox::{Failure, FailureKind};
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tracing::{Instrument, Span, field::Empty};

use super::guest::{Guest, Trap};
use crate::{
    Error,
    audit::{Outcome, Scope},
    gate::Gate,
    json,
    report::Reporter,
};

/// How long a cancelled plugin has to return before it is interrupted.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Request {
    pub(crate) tool: String,
    pub(crate) input: String,
    /// Completes when the caller drops the other end.
    pub(crate) cancelled: oneshot::Receiver<Infallible>,
    pub(crate) reply: oneshot::Sender<Result<Value, Error>>,
    pub(crate) caller: Span,
}

pub(crate) struct Worker {
    pub(super) guest: Guest,
    pub(super) gate: Arc<Gate>,
    pub(super) reporter: Arc<Reporter>,
}

impl Worker {
    pub(crate) async fn run(
        mut self,
        mut started: oneshot::Sender<Result<(), Error>>,
        mut requests: mpsc::Receiver<Request>,
    ) -> Result<(), Error> {
        let mut guard = DestroyOnDrop(Some(Arc::clone(&self.gate)));
        let outcome = supervise(&self.gate, self.guest.start(), started.closed()).await;
        #[cfg(feature = "compiler")]
        self.guest.record_end(outcome.as_ref().err());
        let _ = started.send(outcome);

        while let Some(request) = requests.recv().await {
            let Request { tool, input, mut cancelled, reply, caller } = request;
            // A call that was dropped while it waited for its turn must not run.
            if cancelled.try_recv() == Err(oneshot::error::TryRecvError::Closed) {
                let _ = reply.send(Err(Error::Cancelled { reset: false }));
                continue;
            }
            let Scope { plugin, tenant } = &self.gate.trail().scope;
            let span =
                tracing::info_span!(parent: &caller, "call", plugin, tenant, tool, error = Empty);
            let outcome = self.call(&tool, &input, cancelled).instrument(span.clone()).await;
            span.record("error", outcome.as_ref().err().map(Error::code));
            drop((span, caller));
            if let Err(Err(error)) = reply.send(outcome)
                && error.was_reset()
            {
                self.reporter.warn(error.to_string());
            }
        }

        drop(self.guest);
        let closed = self.gate.destroy_all("closed").await;
        // It may have failed only because the runtime is shutting down, and takes no new work.
        if closed.is_ok() || spawn_blocking(|| ()).await.is_ok() {
            guard.0.take();
        }
        closed.map_err(Error::Provider)
    }

    async fn call(&mut self, tool: &str, input: &str, cancel: impl Future) -> Result<Value, Error> {
        self.gate.trail().record("tool.call", None, &tool, None).map_err(Error::Tool)?;
        let action = self.gate.trail().take("tool.call");
        let returned = supervise(&self.gate, self.guest.call(tool, input), cancel).await;
        let outcome =
            returned.and_then(|it| it.and_then(|text| decode_result(&text)).map_err(Error::Tool));
        if let Some(action) = action {
            action.end(
                outcome
                    .as_ref()
                    .map_or_else(|it| Outcome::Failed(it.code().into()), |_| Outcome::Ok),
            );
        }
        #[cfg(feature = "compiler")]
        self.guest.record_end(outcome.as_ref().err());
        outcome
    }
}

/// Cleans up if the task is dropped early, as when `main` returns with an instance still open.
struct DestroyOnDrop(Option<Arc<Gate>>);

impl Drop for DestroyOnDrop {
    fn drop(&mut self) {
        if let Some(gate) = &self.0 {
            gate.destroy_all_blocking();
        }
    }
}

/// Runs the guest as one call: under the deadline, open to cancellation, cleaned up after a trap.
async fn supervise<T>(
    gate: &Gate,
    guest: impl Future<Output = Result<T, Trap>>,
    cancel: impl Future,
) -> Result<T, Error> {
    gate.begin_call();
    let outcome = race(gate, guest, cancel).await;
    // What is still open was interrupted.
    gate.trail().end_open(|| Outcome::Unknown(outcome.as_ref().err().map(|it| it.code().into())));
    gate.end_call().await;
    if let Err(error) = &outcome
        && error.was_reset()
    {
        gate.trail().note("instance.trap", None, &error.code());
        // Whatever can't be destroyed now is tried again, and reported, at the close.
        let _ = gate.destroy_all("trapped").await;
    }
    outcome
}

async fn race<T>(
    gate: &Gate,
    guest: impl Future<Output = Result<T, Trap>>,
    cancel: impl Future,
) -> Result<T, Error> {
    let limit = gate.limits().call_time;
    let mut guest = pin!(guest);
    let timed_out = tokio::select! {
        biased;
        ended = &mut guest => {
            return ended.map_err(|Trap { cause, trace }| Error::Trap { cause, trace });
        }
        // Epochs only interrupt running wasm, so time spent waiting needs its own clock.
        () = sleep(limit) => true,
        _ = cancel => false,
        never = gate.renew_while_used() => match never {},
    };

    let (returned, ()) = tokio::join!(timeout(GRACE, guest), gate.cancel_call());
    let reset = !matches!(returned, Ok(Ok(_)));
    Err(if timed_out { Error::Deadline { limit, reset } } else { Error::Cancelled { reset } })
}

fn decode_result(text: &str) -> Result<Value, Failure> {
    let unfit = |kind, reason| Failure::new(kind, "tool.result", format!("the result {reason}"));
    json::check_size(text).map_err(|excess| unfit(FailureKind::Limit, excess.into()))?;
    serde_json::from_str(text)
        .map_err(|error| unfit(FailureKind::Failed, format!("is not JSON: {error}")))
}
