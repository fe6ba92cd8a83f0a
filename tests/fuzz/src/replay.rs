//! A sandbox in which every command prints the same bytes.

use std::sync::Arc;

use futures::{StreamExt, stream};
use sandplug::sandbox::{
    Attachment, Bytes, Command, ExitStatus, Failure, ProcessControl, ProcessEvent, ProcessInfo,
    Processes, Result, Signal, TerminalSize, async_trait,
};

#[derive(Clone)]
pub(crate) struct Replay(Bytes);

impl Replay {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(Bytes::copy_from_slice(bytes))
    }
}

#[async_trait]
impl Processes for Replay {
    async fn start(&self, _: &Command) -> Result<Attachment> {
        let status = ExitStatus { code: Some(0), signal: None, timed_out: false };
        let events = [ProcessEvent::Stdout(self.0.clone()), ProcessEvent::Exited(status)];
        Ok(Attachment::new(
            "1",
            false,
            stream::iter(events).map(Ok).boxed(),
            Arc::new(self.clone()),
        ))
    }

    async fn connect(&self, id: &str) -> Result<Attachment> {
        Err(Failure::no_such_process(id))
    }

    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        Ok(Vec::new())
    }

    async fn kill(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl ProcessControl for Replay {
    async fn write(&self, _: Bytes) -> Result<()> {
        Ok(())
    }

    async fn close_stdin(&self) -> Result<()> {
        Ok(())
    }

    async fn resize(&self, _: TerminalSize) -> Result<()> {
        Ok(())
    }

    async fn signal(&self, _: Signal) -> Result<()> {
        Ok(())
    }
}
