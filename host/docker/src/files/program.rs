//! The connection to the program that makes one file call. Whatever it says may be a lie.

use std::{io, pin::pin, sync::Arc};

use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream::BoxStream};
use sandplug_init::{
    codec,
    files::{Answer, CHUNK_BYTES, Call, ERROR_KINDS, Order, Part},
};
use sandplug_sandbox::{
    Attachment, Failure, FailureKind, ProcessControl, ProcessEvent, Result, SandboxPath, draft_name,
};

const MAX_REASON_CHARS: usize = 200;

/// The program's stdin.
pub(super) struct Input(Arc<dyn ProcessControl>);

/// The program's stdout. Once this is dropped, the init closes its streams, and it exits.
pub(super) struct Answers {
    /// None after the last.
    events: Option<BoxStream<'static, Result<ProcessEvent>>>,
    received: Vec<u8>,
    /// How much of `received` has been decoded.
    taken: usize,
}

pub(super) fn split(attachment: Attachment) -> (Input, Answers) {
    let (events, control) = attachment.into_parts();
    (Input(control), Answers { events: Some(events), received: Vec::new(), taken: 0 })
}

impl Input {
    /// Sends a call, and then the files that it writes. It fails if `parts` does.
    pub(super) async fn send(
        &self,
        call: Call,
        parts: impl Stream<Item = Result<Part>>,
    ) -> Result<()> {
        let mut frames = codec::encode(&Order { draft: draft_name(), call });
        let mut parts = pin!(parts.fuse());
        loop {
            // Each write is a round trip, so it takes along all that is ready.
            while frames.len() < CHUNK_BYTES
                && let Some(Some(part)) = parts.next().now_or_never()
            {
                frames.append(&mut codec::encode(&part?));
            }
            match self.0.write(frames.into()).await {
                // Its answers say why it has ended.
                Err(failure) if failure.code() == Failure::stdin_closed().code() => return Ok(()),
                written => written?,
            }
            let Some(part) = parts.try_next().await? else { return Ok(()) };
            frames = codec::encode(&part);
        }
    }

    /// Makes the program give up the file that it is writing.
    pub(super) async fn close(&self) -> Result<()> {
        self.0.close_stdin().await
    }
}

impl Answers {
    /// Fails only if no more can come.
    pub(super) async fn next(&mut self) -> Result<Answer> {
        loop {
            let waiting = self.received.get(self.taken..).unwrap_or_default();
            let size = codec::frame_size(waiting).map_err(|_| senseless())?;
            if let Some(frame) = waiting.get(..size) {
                self.taken += size;
                return codec::decode(frame).map_err(|_| senseless());
            }
            self.received.drain(..std::mem::take(&mut self.taken));
            let received = self.receive().await;
            received.inspect_err(|_| self.events = None)?;
            tokio::task::consume_budget().await;
        }
    }

    async fn receive(&mut self) -> Result<()> {
        match self.events.as_mut().ok_or_else(killed)?.try_next().await? {
            Some(ProcessEvent::Stdout(bytes)) => self.received.extend_from_slice(&bytes),
            Some(ProcessEvent::Stderr(_)) => {}
            Some(ProcessEvent::Dropped(_) | ProcessEvent::Interrupted) => return Err(senseless()),
            Some(ProcessEvent::Exited(_)) | None => return Err(killed()),
        }
        Ok(())
    }

    /// Whether more may come.
    pub(super) fn is_open(&self) -> bool {
        self.events.is_some()
    }

    /// The next answer about `path`, or none if the last has come and is a success.
    pub(super) async fn about(&mut self, path: &SandboxPath) -> Result<Option<Answer>> {
        match self.next().await? {
            Answer::Done => Ok(None),
            Answer::Failed { kind, reason } => Err(failure(path, kind, &reason)),
            answer => Ok(Some(answer)),
        }
    }

    /// Waits for a success that comes with nothing else.
    pub(super) async fn done(&mut self, path: &SandboxPath) -> Result<()> {
        self.about(path).await?.map_or(Ok(()), |_| Err(senseless()))
    }

    /// Waits for the program to exit, so that whatever comes next does not find it running.
    pub(super) async fn finish(mut self) {
        let _ = self.next().await;
    }
}

/// What [`Answer::Failed`] means.
pub(super) fn failure(path: &SandboxPath, kind: u8, reason: &str) -> Failure {
    let kind = ERROR_KINDS.get(usize::from(kind)).copied().unwrap_or(io::ErrorKind::Other);
    let reason = reason.chars().filter(|it| !it.is_control()).take(MAX_REASON_CHARS);
    Failure::file(path, &io::Error::new(kind, reason.collect::<String>()))
}

/// Refuses a path from the program that could lead out of the folder that it is relative to.
pub(super) fn check_relative(path: &str) -> Result<()> {
    let is_name = |part: &str| !matches!(part, "" | "." | "..") && !part.contains('\0');
    if path.split('/').all(is_name) { Ok(()) } else { Err(senseless()) }
}

// These two codes do not start with `file.`, or a search would skip the file and go on.

pub(super) fn senseless() -> Failure {
    let message = "the sandbox sent an invalid response to a file operation; create a new sandbox";
    Failure::new(FailureKind::Failed, "docker.files", message)
}

fn killed() -> Failure {
    let message = "the process for this file operation was killed, by a command or because memory \
        ran out; try again";
    Failure::new(FailureKind::Failed, "docker.files", message)
}
