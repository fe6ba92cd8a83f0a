//! A running plugin: the embedder's handle, the task behind it, and the guest in that task.

mod code;
mod describe;
mod guest;
mod start;
mod worker;

use std::{fmt, future::pending};

use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tracing::Span;

pub use self::start::Start;
use self::worker::{Request, Worker};
pub(crate) use self::{code::Code, describe::describe};
#[cfg(feature = "compiler")]
pub(crate) use self::{describe::gate_without_grants, guest::Guest};
use crate::{Error, Plugin};

/// A running plugin with one policy, and the sandboxes that it owns. It keeps state between calls.
///
/// Dropping it destroys its sandboxes in the background, at the latest when the Tokio
/// runtime shuts down. [`close`](Self::close) waits for that, and reports a failure.
pub struct Instance {
    plugin: Plugin,
    requests: mpsc::Sender<Request>,
    task: JoinHandle<Result<(), Error>>,
}

impl Instance {
    async fn start(plugin: Plugin, worker: Worker) -> Result<Self, Error> {
        let (requests, inbox) = mpsc::channel(1);
        let (started, outcome) = oneshot::channel();
        let task = tokio::spawn(worker.run(started, inbox));
        outcome.await.map_err(|_| Error::Ended)??;
        Ok(Self { plugin, requests, task })
    }

    /// The plugin that it runs.
    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    /// Runs one tool and returns its JSON result.
    ///
    /// Dropping the future cancels the call and kills the commands that it started.
    /// The plugin keeps its state and its sandboxes if it then returns within half
    /// a second. Otherwise it is interrupted, which counts as a trap.
    ///
    /// After any error, even a trap, the instance takes further calls.
    pub async fn call(&mut self, tool: &str, input: Value) -> Result<Value, Error> {
        self.call_until(tool, input, pending()).await
    }

    /// Like [`call`](Self::call), but cancels it when `cancel` completes, and waits for it to stop.
    ///
    /// [`Error::Cancelled`] then says whether the plugin kept its state.
    pub async fn call_until(
        &mut self,
        tool: &str,
        input: Value,
        cancel: impl Future<Output = ()>,
    ) -> Result<Value, Error> {
        let input = self.plugin.encode_input(tool, input)?;
        let (interest, cancelled) = oneshot::channel();
        let (reply, mut outcome) = oneshot::channel();
        let request =
            Request { tool: tool.into(), input, cancelled, reply, caller: Span::current() };
        self.requests.send(request).await.map_err(|_| Error::Ended)?;

        let outcome = tokio::select! {
            biased;
            outcome = &mut outcome => outcome,
            () = cancel => {
                drop(interest);
                outcome.await
            }
        };
        outcome.map_err(|_| Error::Ended)?
    }

    /// Ends the instance, and waits until its sandboxes are destroyed.
    ///
    /// One that cannot be destroyed is an error, and is left to expire.
    pub async fn close(self) -> Result<(), Error> {
        drop(self.requests);
        self.task.await.map_err(|_| Error::Ended)?
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").field("plugin", &self.plugin).finish_non_exhaustive()
    }
}
