//! Watching a folder.

use reqwest::Method;
use sandplug_remote::{
    changes::{Queue, relay},
    http::Replay,
};
use sandplug_sandbox::{ChangeKind, ChangeStream, Result, SandboxPath};
use serde::Deserialize;

use super::DaytonaFiles;
use crate::{sse::Events, toolbox::Toolbox};

#[derive(Deserialize)]
struct Changed {
    r#type: String,
    name: String,
}

impl DaytonaFiles {
    pub(super) async fn start_watch(
        &self,
        folder: &SandboxPath,
        recursive: bool,
    ) -> Result<ChangeStream> {
        let toolbox = self.toolbox.clone();
        let request = toolbox.transfer(Method::GET, "/files/watch").headers(Events::wanted());
        let request =
            request.query(&[("path", folder.as_str())]).query(&[("recursive", recursive)]);
        let started = async {
            let mut events = match toolbox.send(request, Replay::Safe).await {
                Ok(response) => Events::new(response),
                Err(error) => return Err(self.explain(folder, error).await),
            };
            // Changes before this event may be missed.
            match events.next().await? {
                Some(event) if event.name == "start" => Ok(events),
                _ => Err(toolbox.cut().await),
            }
        };
        let events = toolbox.with_deadline(started).await??;
        Ok(relay(|queue| async move {
            let Err(failure) = pass_on(&toolbox, events, queue).await;
            failure
        }))
    }
}

/// A watch has no cursor, so a cut ends it.
async fn pass_on(
    toolbox: &Toolbox,
    mut events: Events,
    mut queue: Queue,
) -> Result<std::convert::Infallible> {
    while let Some(event) = events.next().await?.filter(|event| event.name != "error") {
        match event.name.as_str() {
            "fs" => {
                let Changed { r#type, name } = event.json()?;
                let kind = match r#type.as_str() {
                    "create" => ChangeKind::Created,
                    "remove" => ChangeKind::Removed,
                    "rename" => ChangeKind::Renamed,
                    "chmod" => ChangeKind::Attributes,
                    _ => ChangeKind::Written,
                };
                queue.push(kind, name);
            }
            "overflow" => queue.overflow(),
            _ => {}
        }
    }
    Err(toolbox.cut().await)
}
