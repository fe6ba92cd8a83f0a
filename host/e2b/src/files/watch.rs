//! Watches a folder, on a task that keeps the stream drained and opens it again when it drops.

use std::{io::ErrorKind, time::Duration};

use futures::TryFutureExt;
use sandplug_remote::changes::{Queue, relay};
use sandplug_sandbox::{ChangeKind, ChangeStream, Failure, FailureKind, Result, SandboxPath};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::sleep;

use super::{E2bFiles, failures::explain, tree_watch::TreeWatch};
use crate::{
    envd::{EnvdError, Messages, is_absence},
    http::malformed,
};

/// The pause before each try to open a dropped stream again.
const PAUSES_MILLIS: [u64; 5] = [100, 400, 1000, 2500, 6000];

/// With neither field, it is a keepalive.
#[derive(Deserialize)]
struct Message {
    start: Option<IgnoredAny>,
    filesystem: Option<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    #[serde(rename = "type")]
    kind: String,
}

impl Event {
    fn kind(&self) -> Option<ChangeKind> {
        Some(match self.kind.as_str() {
            "EVENT_TYPE_CREATE" => ChangeKind::Created,
            "EVENT_TYPE_WRITE" => ChangeKind::Written,
            "EVENT_TYPE_REMOVE" => ChangeKind::Removed,
            "EVENT_TYPE_RENAME" => ChangeKind::Renamed,
            "EVENT_TYPE_CHMOD" => ChangeKind::Attributes,
            _ => return None,
        })
    }
}

/// Where the changes come from.
enum Source {
    Envd(Messages<Message>),
    Script(TreeWatch),
}

impl Source {
    async fn relay_next(&mut self, queue: &mut Queue) -> Result<(), EnvdError> {
        let messages = match self {
            Self::Envd(messages) => messages,
            Self::Script(watch) => return watch.relay_next(queue).await,
        };
        // envd also ends the stream when the kernel's own queue overflows.
        let message =
            messages.next().await?.ok_or_else(|| malformed("an unexpected end to a file watch"))?;
        if let Some(event) = message.filesystem
            && let Some(kind) = event.kind()
        {
            queue.push(kind, event.name);
        }
        Ok(())
    }
}

struct Watch {
    files: E2bFiles,
    folder: SandboxPath,
    recursive: bool,
}

pub(super) async fn start(
    files: E2bFiles,
    folder: SandboxPath,
    recursive: bool,
) -> Result<ChangeStream> {
    let watch = Watch { files, folder, recursive };
    let source = watch.open().await?;
    Ok(relay(|queue| watch.run(source, queue)))
}

impl Watch {
    /// Returns once it is watching.
    async fn open(&self) -> Result<Source> {
        let Self { files, folder, recursive } = self;
        if *recursive {
            return files.with_deadline(TreeWatch::open(files, folder)).await?.map(Source::Script);
        }
        let opening = async {
            let rpc = files.rpc("filesystem.Filesystem/WatchDir").replayable();
            let request = json!({ "path": folder.as_str() });
            let mut messages = files.envd.stream(rpc, &request).await?;
            while let Some(Message { start, .. }) = messages.next().await? {
                if start.is_some() {
                    return Ok(Source::Envd(messages));
                }
            }
            Err(malformed("no confirmation that the file watch had started").into())
        };
        let opened = files.with_deadline(opening).await?;
        opened.map_err(|error| explain(folder, error, ErrorKind::NotADirectory))
    }

    async fn reopen(&self) -> Result<Source> {
        use FailureKind::{Limit, Timeout, Unavailable};

        let envd = &self.files.envd;
        let mut outcome = Err(envd.timed_out());
        for pause in PAUSES_MILLIS {
            sleep(Duration::from_millis(pause)).await;
            outcome = envd.retry_while_busy(|| envd.let_it_rest().and_then(|()| self.open())).await;
            if !outcome.as_ref().is_err_and(|f| matches!(f.kind(), Limit | Timeout | Unavailable)) {
                break;
            }
        }
        outcome
    }

    async fn run(self, mut source: Source, mut queue: Queue) -> Failure {
        loop {
            match source.relay_next(&mut queue).await {
                Ok(()) => {}
                Err(EnvdError::Failed(failure)) if is_absence(&failure) => break failure,
                Err(_) => {
                    drop(source);
                    source = match self.reopen().await {
                        Ok(source) => source,
                        Err(failure) => break failure,
                    };
                    // Only now, so that a listing made in answer to it misses nothing.
                    queue.overflow();
                }
            }
        }
    }
}
