//! What goes to a process: input, a new size, signals.

use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use sandplug_sandbox::{Failure, ProcessControl, Result, Signal, TerminalSize, async_trait};
use tokio::{sync::Mutex, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    E2bProcesses, utility,
    wire::{Empty, Keys, ProcessRequest},
    wrapper::{Input, Wrapped},
};
use crate::envd::{Code, EnvdError, Feature, Rpc};

const INPUT_CHUNK_BYTES: usize = 256 << 10;
/// The end can overtake the answer to the input that caused it.
const LATE_ANSWER: Duration = Duration::from_secs(5);

pub(super) struct Control {
    pub(super) processes: E2bProcesses,
    pub(super) pid: u32,
    /// The wrapper's, if there is one.
    pub(super) token: Option<String>,
    pub(super) input: Input,
    /// envd goes on taking input after the end, if a child holds the pipes.
    pub(super) ended: CancellationToken,
    /// Keeps the chunks of one write together.
    pub(super) writing: Mutex<()>,
}

impl Control {
    /// Whether envd did it. It says `internal` of a stream that is closed.
    async fn order(&self, rpc: Rpc<'_>, request: ProcessRequest<'_>) -> Result<bool> {
        if self.ended.is_cancelled() {
            return Ok(false);
        }
        let answer = tokio::select! {
            answer = self.processes.envd.unary::<Empty>(rpc, &request) => answer,
            () = self.ended.cancelled().then(|()| sleep(LATE_ANSWER)) => return Ok(false),
        };
        match answer {
            Ok(_) => Ok(true),
            Err(EnvdError::Refused { code: Code::NotFound | Code::Internal, .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl ProcessControl for Control {
    async fn write(&self, bytes: Bytes) -> Result<()> {
        let _turn = self.writing.lock().await;
        let rpc = Rpc::new("process.Process/SendInput").without_timeout();
        // An empty write still finds out whether the input is open.
        for chunk in bytes.chunks(INPUT_CHUNK_BYTES).chain(bytes.is_empty().then_some(&[][..])) {
            let keys = match self.input {
                Input::Closed => return Err(Failure::stdin_closed()),
                Input::Open => Keys::Stdin(chunk),
                Input::Terminal | Input::Raw => Keys::Pty(chunk),
            };
            let mut request = ProcessRequest::pid(self.pid);
            request.input = Some(keys);
            if !self.order(rpc, request).await? {
                return Err(Failure::stdin_closed());
            }
        }
        Ok(())
    }

    async fn close_stdin(&self) -> Result<()> {
        if self.input == Input::Closed || self.ended.is_cancelled() {
            return Ok(());
        }
        self.processes.envd.require(Feature::CloseStdin)?;
        let rpc = Rpc::new("process.Process/CloseStdin").replayable();
        self.order(rpc, ProcessRequest::pid(self.pid)).await.map(drop)
    }

    async fn resize(&self, size: TerminalSize) -> Result<()> {
        let mut request = ProcessRequest::pid(self.pid);
        request.pty = Some(size.into());
        self.order(Rpc::new("process.Process/Update").replayable(), request).await.map(drop)
    }

    async fn signal(&self, signal: Signal) -> Result<()> {
        // After an end, seen or not, the pid can pass to another process.
        let Some(listed) = self.processes.find(self.pid).await? else { return Ok(()) };
        let token = Wrapped::recognise(&listed.config).map(|wrapped| wrapped.token);
        if token != self.token.as_deref() {
            return Ok(());
        }
        utility::signal(&self.processes.envd, signal, self.pid, token.is_some()).await
    }
}
