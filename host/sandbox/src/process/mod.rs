//! A running process, as its caller sees it on every provider.

mod backlog;

use std::{pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use tokio::{sync::watch, time::timeout};

use self::backlog::{Backlog, Source};
use crate::{
    Attachment, ExitStatus, Failure, FailureKind, Output, ProcessControl, ProcessEvent, Result,
    Signal, TerminalSize,
};

/// How long a full backlog holds the process up before output is dropped instead.
const READER_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to a process or a terminal. Dropping it detaches.
///
/// Output is kept up to [`Command::max_output`](crate::Command::max_output).
/// Past that the process waits for the reader, who loses nothing by being slow.
/// After five seconds with no read it runs on, and the excess is counted and dropped.
pub struct Process {
    id: String,
    terminal: bool,
    control: Arc<dyn ProcessControl>,
    backlog: watch::Sender<Backlog>,
}

impl Process {
    pub(crate) fn new(attachment: Attachment, input: Option<Bytes>, max_output: usize) -> Self {
        let Attachment { id, terminal, events, control } = attachment;
        let backlog = watch::Sender::new(Backlog::new(max_output));
        let input = input.map(|bytes| (Arc::clone(&control), bytes));
        tokio::spawn(serve(events, input, backlog.clone()));
        Self { id, terminal, control, backlog }
    }

    /// An opaque id, for [`Processes::attach`](crate::Processes::attach).
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether it runs on a terminal.
    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// Waits for the next event, with at most `max_bytes` of output. The end repeats for ever.
    ///
    /// Dropping the future loses nothing.
    pub async fn read(&self, max_bytes: usize) -> Result<ProcessEvent> {
        if max_bytes == 0 {
            return Err(Failure::invalid("read.size", "a read must allow at least one byte"));
        }
        loop {
            if let Some(event) = update(&self.backlog, |backlog| backlog.pop(max_bytes)) {
                return event;
            }
            self.readable().await;
        }
    }

    /// Completes when [`read`](Self::read) would not wait.
    pub async fn readable(&self) {
        until(&self.backlog, Backlog::is_readable).await;
    }

    /// Waits for the end, and leaves the output to be read.
    pub async fn wait(&self) -> Result<ExitStatus> {
        until(&self.backlog, |backlog| backlog.end.is_some()).await;
        self.backlog.borrow().end.clone().unwrap_or_else(|| Err(detached()))
    }

    /// Waits for the end, and returns the output that has not been read.
    ///
    /// After a failure, what had arrived can still be read.
    pub async fn finish(&self) -> Result<Output> {
        update(&self.backlog, |backlog| backlog.attended = false);
        let status = self.wait().await?;
        Ok(Output { status, ..self.take_output() })
    }

    pub(crate) fn take_output(&self) -> Output {
        update(&self.backlog, Backlog::take)
    }

    /// Sends input. Waits while the process is not reading.
    pub async fn write(&self, bytes: impl Into<Bytes>) -> Result<()> {
        self.control.write(bytes.into()).await
    }

    /// Ends the input.
    pub async fn close_stdin(&self) -> Result<()> {
        if self.terminal {
            let message = "a terminal's input cannot be closed; send byte 4 (Ctrl-D)";
            return Err(Failure::invalid("terminal.close-stdin", message));
        }
        self.control.close_stdin().await
    }

    /// Changes the size of its terminal.
    pub async fn resize(&self, size: TerminalSize) -> Result<()> {
        if !self.terminal {
            return Err(Failure::invalid("terminal.none", "the process has no terminal to resize"));
        }
        size.check()?;
        self.control.resize(size).await
    }

    /// Signals it and its children. Succeeds if it has already ended.
    pub async fn signal(&self, signal: Signal) -> Result<()> {
        self.control.signal(signal).await
    }

    /// Leaves it running. What it writes until the next attach is lost.
    pub fn detach(&self) {
        settle(&self.backlog, Err(detached()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.detach();
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Process").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Sends the input and collects the output, until the process ends or is detached.
async fn serve(
    events: BoxStream<'static, Result<ProcessEvent>>,
    input: Option<(Arc<dyn ProcessControl>, Bytes)>,
    backlog: watch::Sender<Backlog>,
) {
    let mut feeding = pin!(async {
        if let Some((control, bytes)) = input
            && let Err(failure) = feed(&*control, bytes).await
        {
            settle(&backlog, Err(failure));
        }
    });
    let mut collecting = pin!(async {
        tokio::select! {
            // One that is detached at once asks the provider for nothing.
            biased;
            () = until(&backlog, |backlog| backlog.end.is_some()) => false,
            end = collect(events, &backlog) => { settle(&backlog, end); true }
        }
    });
    tokio::select! {
        () = &mut feeding => { collecting.await; }
        // A process that was only detached still needs the rest of its input.
        ended = &mut collecting => if !ended { feeding.await },
    }
}

async fn feed(control: &dyn ProcessControl, bytes: Bytes) -> Result<()> {
    match control.write(bytes).await {
        // Like `head`, a program may stop reading early.
        Err(failure) if failure.code() == Failure::STDIN_CLOSED => Ok(()),
        Err(failure) => Err(failure),
        Ok(()) => control.close_stdin().await,
    }
}

async fn collect(
    mut events: BoxStream<'static, Result<ProcessEvent>>,
    backlog: &watch::Sender<Backlog>,
) -> Result<ExitStatus> {
    while let Some(event) = events.next().await {
        match event? {
            ProcessEvent::Stdout(chunk) => keep(backlog, Source::Stdout, &chunk).await,
            ProcessEvent::Stderr(chunk) => keep(backlog, Source::Stderr, &chunk).await,
            ProcessEvent::Dropped(bytes) => update(backlog, |b| b.note(Source::Dropped, bytes)),
            ProcessEvent::Interrupted => update(backlog, |b| b.note(Source::Interrupted, 1)),
            ProcessEvent::Exited(status) => return Ok(status),
        }
        // A provider whose events are always ready must not starve other tasks.
        tokio::task::consume_budget().await;
    }
    let message = "the connection to the process was lost before it ended; attach to it again";
    Err(Failure::new(FailureKind::Unavailable, "process.connection-lost", message))
}

async fn keep(backlog: &watch::Sender<Backlog>, source: Source, mut chunk: &[u8]) {
    loop {
        chunk = update(backlog, |backlog| backlog.push(source, chunk));
        if chunk.is_empty() {
            return;
        }
        if timeout(READER_TIMEOUT, until(backlog, Backlog::accepts)).await.is_err() {
            update(backlog, |backlog| backlog.attended = false);
        }
    }
}

/// Records the end, unless there already is one.
fn settle(backlog: &watch::Sender<Backlog>, end: Result<ExitStatus>) {
    update(backlog, |backlog| {
        backlog.end.get_or_insert(end);
    });
}

fn update<T: Default>(
    backlog: &watch::Sender<Backlog>,
    change: impl FnOnce(&mut Backlog) -> T,
) -> T {
    let mut result = T::default();
    backlog.send_modify(|backlog| result = change(backlog));
    result
}

async fn until(backlog: &watch::Sender<Backlog>, condition: impl FnMut(&Backlog) -> bool) {
    // This fails only without a sender, and one is borrowed here.
    let _ = backlog.subscribe().wait_for(condition).await;
}

fn detached() -> Failure {
    let message = "this handle was detached from its process; attach to it again";
    Failure::new(FailureKind::Conflict, "process.detached", message)
}
