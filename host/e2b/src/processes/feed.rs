//! One stream of envd's events about one process.

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use sandplug_sandbox::{Failure, FailureKind};
use serde::Serialize;
use tokio::time::timeout;

use super::wire::{Event, Message, ProcessRequest, Start};
use crate::envd::{Code, Envd, EnvdError, NOT_RUNNING, Rpc};

pub(super) struct Feed {
    pub(super) pid: u32,
    events: BoxStream<'static, Result<Event, EnvdError>>,
}

impl Feed {
    /// Never replayed: the process could run twice.
    pub(super) async fn start(
        envd: &Envd,
        start: &Start,
        user: Option<&str>,
    ) -> Result<Self, EnvdError> {
        Self::open(envd, Rpc::new("process.Process/Start").user(user), start).await
    }

    pub(super) async fn connect(envd: &Envd, pid: u32) -> Result<Self, EnvdError> {
        Self::open(
            envd,
            Rpc::new("process.Process/Connect").replayable(),
            &ProcessRequest::pid(pid),
        )
        .await
    }

    /// Connects again, once a snapshot is over, and never wakes the sandbox. None if it has ended.
    pub(super) async fn reconnect(envd: &Envd, pid: u32) -> Result<Option<Self>, Failure> {
        let attempt = || async {
            envd.let_it_rest().await?;
            match Self::connect(envd, pid).await {
                Ok(feed) => Ok(Some(feed)),
                Err(EnvdError::Refused { code: Code::NotFound, .. }) => Ok(None),
                Err(EnvdError::Refused { .. }) => Err(lost()),
                Err(EnvdError::Failed(failure)) => Err(failure),
            }
        };
        envd.retry_while_busy(attempt).await
    }

    async fn open(
        envd: &Envd,
        rpc: Rpc<'_>,
        request: &(impl Serialize + Sync),
    ) -> Result<Self, EnvdError> {
        let opening = async {
            let messages = envd.stream::<Message>(rpc, request).await?;
            // The stream keeps a half-done read, so that a caller may drop its own.
            let events = stream::try_unfold(messages, |mut messages| async {
                Ok(messages.next().await?.map(|message| (message.event, messages)))
            });
            let mut feed = Self { pid: 0, events: events.boxed() };
            while feed.pid == 0 {
                let event = feed.next().await.map_err(|error| match error {
                    // That code tells a caller that nothing has run.
                    EnvdError::Failed(failure) if failure.code() == NOT_RUNNING => lost().into(),
                    error => error,
                })?;
                feed.pid = event.start.map_or(0, |start| start.pid);
            }
            Ok(feed)
        };
        timeout(envd.request_timeout(), opening).await.map_err(|_| envd.timed_out())?
    }

    /// Dropping the future loses nothing. Nothing follows the end event.
    pub(super) async fn next(&mut self) -> Result<Event, EnvdError> {
        self.events.next().await.unwrap_or_else(|| Err(lost().into()))
    }

    /// Reads to the end of the response, so that its connection can serve another.
    pub(super) async fn drain(&mut self) {
        while let Some(Ok(_)) = self.events.next().await {}
    }
}

pub(super) fn lost() -> Failure {
    let message = "the connection to the process was lost, so its exit status is unknown";
    Failure::new(FailureKind::Unavailable, "process.connection-lost", message)
}
