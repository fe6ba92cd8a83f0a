//! A running cell, as its caller sees it on every provider.

use std::{fmt, panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::{CellEnd, CellEvent, Execution, Interpreter, PYTHON, Place, Sink, sink::Unread};
use crate::{Command, Failure, FailureKind, Result, SandboxPath};

const MAX_CODE_BYTES: usize = 16 << 20;
/// How long an interrupted cell's provider has to return. Replacing a kernel takes some of it.
const INTERRUPT_TIMEOUT: Duration = Duration::from_mins(1);

/// Where a cell runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// In the context that all such cells of this language share.
    Shared(String),
    /// In the context with this id.
    Context(String),
    /// In a new context of this language, which ends with it.
    Isolated(String),
}

/// What to run, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CellSpec {
    /// Its source, of up to 16 MiB.
    pub code: String,
    /// Default: the shared context for Python.
    pub target: Target,
    /// When it is interrupted, counted from now. Default: never.
    pub timeout: Option<Duration>,
    /// How many bytes of unread output are kept, and again of results. Default: 8 MiB.
    pub max_output: usize,
}

impl CellSpec {
    /// With the defaults.
    pub fn new(code: impl Into<String>) -> Self {
        let (target, max_output) = (Target::Shared(PYTHON.into()), Command::DEFAULT_MAX_OUTPUT);
        Self { code: code.into(), target, timeout: None, max_output }
    }

    /// Sets where it runs.
    #[must_use]
    pub fn target(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Interrupts it after this long.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

/// A cell that runs, or waits for its turn. Dropping it interrupts it.
///
/// An exception is a result. A cell that could not be run fails when it is read.
pub struct Cell(Arc<Sink>);

impl Cell {
    /// Starts it, in a task of its own.
    pub fn start(interpreter: Arc<dyn Interpreter>, spec: CellSpec) -> Self {
        Self::start_holding(interpreter, spec, ())
    }

    /// Like [`start`](Self::start), and keeps `guard` until the provider has finished with it.
    #[doc(hidden)]
    pub fn start_holding(
        interpreter: Arc<dyn Interpreter>,
        spec: CellSpec,
        guard: impl Send + 'static,
    ) -> Self {
        let sink = Arc::new(Sink::new(spec.max_output));
        let cell = Self(Arc::clone(&sink));
        tokio::spawn(async move {
            let outcome =
                AssertUnwindSafe(run_cell(&*interpreter, &spec, &sink)).catch_unwind().await;
            let crashed = Failure::new(FailureKind::Failed, "provider.crashed", "it crashed");
            drop(guard);
            sink.unread
                .send_modify(|unread| unread.outcome = Some(outcome.unwrap_or(Err(crashed))));
        });
        cell
    }

    /// Waits for the next event. The end repeats for ever. Dropping the future loses nothing.
    pub async fn read(&self) -> Result<CellEvent> {
        loop {
            let mut next = None;
            self.0.unread.send_modify(|unread| next = unread.pop());
            match next {
                Some(event) => return event,
                None => self.readable().await,
            }
        }
    }

    /// Completes when [`read`](Self::read) would not wait.
    pub async fn readable(&self) {
        self.until(Unread::is_readable).await;
    }

    /// Waits for the end, and leaves the output to be read.
    pub async fn wait(&self) -> Result<CellEnd> {
        self.until(|unread| unread.outcome.is_some()).await;
        let unread = self.0.unread.borrow();
        unread.outcome.clone().transpose().map(|_| unread.end.clone())
    }

    /// Waits for the end, and returns what has not been read.
    pub async fn finish(&self) -> Result<Execution> {
        self.until(|unread| unread.outcome.is_some()).await;
        let mut execution = Execution::default();
        loop {
            match self.read().await? {
                CellEvent::Stdout(bytes) => execution.stdout.extend_from_slice(&bytes),
                CellEvent::Stderr(bytes) => execution.stderr.extend_from_slice(&bytes),
                CellEvent::Shown(result) => execution.results.push(result),
                CellEvent::Dropped(bytes) => execution.dropped_bytes += bytes,
                CellEvent::Ended(end) => return Ok(Execution { end, ..execution }),
            }
        }
    }

    /// Stops it as Ctrl-C would, which keeps the variables. Does nothing once it has ended.
    pub fn interrupt(&self) {
        self.0.interrupt.cancel();
    }

    async fn until(&self, condition: impl FnMut(&Unread) -> bool) {
        // This fails only without a sender, and one is held here.
        let _ = self.0.unread.subscribe().wait_for(condition).await;
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.interrupt();
    }
}

impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cell").finish_non_exhaustive()
    }
}

async fn run_cell(interpreter: &dyn Interpreter, spec: &CellSpec, sink: &Sink) -> Result<()> {
    if spec.code.len() > MAX_CODE_BYTES || spec.timeout == Some(Duration::ZERO) {
        let message = "a cell's code must be at most 16 MiB, and its timeout more than zero";
        return Err(Failure::invalid("cell.invalid", message));
    }
    let mut running = pin!(run(interpreter, spec, sink));
    let timed_out = tokio::select! {
        biased;
        () = sink.interrupted() => false,
        outcome = &mut running => return outcome,
        () = sleep(spec.timeout.unwrap_or(Duration::MAX)) => true,
    };
    sink.interrupt.cancel();
    sink.unread.send_modify(|it| (it.end.interrupted, it.end.timed_out) = (true, timed_out));
    timeout(INTERRUPT_TIMEOUT, running).await.unwrap_or_else(|_| {
        let message = "the cell was interrupted, but has not stopped; restart its context";
        Err(Failure::new(FailureKind::Timeout, "interpreter.stuck", message))
    })
}

async fn run(interpreter: &dyn Interpreter, spec: &CellSpec, sink: &Sink) -> Result<()> {
    let execute = async |place: Place<'_>| {
        if sink.interrupt.is_cancelled() {
            return Ok(());
        }
        interpreter.execute(place, &spec.code, sink).await
    };
    match &spec.target {
        Target::Shared(language) => execute(Place::Shared(language)).await,
        Target::Context(id) => execute(Place::Context(id)).await,
        Target::Isolated(language) => {
            let context = interpreter.create_context(language, &SandboxPath::home()).await?;
            let outcome = execute(Place::Context(&context.id)).await;
            outcome.and(interpreter.remove_context(&context.id).await)
        }
    }
}
