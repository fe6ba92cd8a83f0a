//! The embedder's own sandboxes. Both languages are thin layers over the operations listed here.

mod cells;
pub(crate) mod create;
pub(crate) mod files;
mod git;
pub(crate) mod processes;
pub(crate) mod provider;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sandplug::sandbox::{Network, Provider, Sandbox, SandboxInfo};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{event::Outcome, request::Call};

/// What a resume gives, and what a renewal asks for, unless the language says otherwise.
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);

pub(crate) struct OpenSandbox {
    sandbox: Arc<dyn Sandbox>,
    provider: Arc<dyn Provider>,
    _renewing: Option<AbortOnDropHandle<()>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Operation {
    Info,
    SetLifetime {
        lifetime_ms: u64,
    },
    SetNetwork(Rules),
    Pause,
    Stop,
    Resume {
        lifetime_ms: Option<u64>,
    },
    Destroy,
    Snapshot {
        name: String,
    },
    Fork {
        lifetime_ms: Option<u64>,
        keep_alive: Option<bool>,
    },
    Ports,
    PortUrl {
        port: u16,
    },
    WaitForPort {
        port: u16,
        timeout_ms: u64,
    },
    /// Its content is the command's input.
    Run(processes::Launch),
    Spawn(processes::Launch),
    Attach {
        id: String,
    },
    Processes,
    Files {
        user: Option<String>,
        operation: files::Operation,
    },
    Git {
        folder: String,
        operation: git::Operation,
    },
    Cells(cells::Operation),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    allow: Vec<String>,
    deny: Vec<String>,
}

impl OpenSandbox {
    pub(crate) fn shared(&self) -> Arc<dyn Sandbox> {
        Arc::clone(&self.sandbox)
    }

    pub(crate) async fn perform(&self, operation: Operation, call: &Call<'_>) -> Outcome {
        // These would leave something behind if they were dropped, and so see to a cancel themselves.
        let must_finish = matches!(
            operation,
            Operation::Destroy | Operation::Run(_) | Operation::Spawn(_) | Operation::Fork { .. }
        );
        let performing = Box::pin(self.dispatch(operation, call));
        if must_finish { performing.await } else { call.until_cancelled(performing).await }
    }

    async fn dispatch(&self, operation: Operation, call: &Call<'_>) -> Outcome {
        let sandbox = &*self.sandbox;
        Ok(match operation {
            Operation::Info => describe(&sandbox.info().await?).into(),
            Operation::SetLifetime { lifetime_ms } => {
                sandbox.set_lifetime(Duration::from_millis(lifetime_ms)).await?.into()
            }
            Operation::SetNetwork(Rules { allow, deny }) => {
                sandbox.egress()?.set_rules(&Network::parse(&allow, &deny)?).await?.into()
            }
            Operation::Pause => sandbox.lifecycle()?.pause().await?.into(),
            Operation::Stop => sandbox.lifecycle()?.stop().await?.into(),
            Operation::Resume { lifetime_ms } => {
                sandbox.lifecycle()?.resume(lifetime(lifetime_ms)).await?.into()
            }
            Operation::Destroy => sandbox.destroy().await?.into(),
            Operation::Fork { lifetime_ms, keep_alive } => {
                create::fork(self, lifetime(lifetime_ms), keep_alive == Some(true), call).await?
            }
            Operation::Snapshot { name } => {
                let stored = self.provider.snapshots()?.create(sandbox.id(), &name, None).await?;
                provider::describe_snapshot(&stored).into()
            }
            Operation::Ports => json!(sandbox.ports()?.list().await?).into(),
            Operation::PortUrl { port } => {
                let found = sandbox.ports()?.url(port).await?;
                json!({ "url": found.url, "headers": BTreeMap::from_iter(found.headers) }).into()
            }
            Operation::WaitForPort { port, timeout_ms } => {
                json!(sandbox.ports()?.wait(port, Duration::from_millis(timeout_ms)).await?).into()
            }
            Operation::Run(launch) => processes::run(sandbox, launch, call).await?,
            Operation::Spawn(launch) => processes::spawn(sandbox, launch, call).await?,
            Operation::Attach { id } => processes::attach(sandbox, &id).await?,
            Operation::Processes => processes::list(sandbox).await?,
            Operation::Files { user, operation } => {
                files::perform(sandbox.files(user.as_deref())?, operation, call).await?
            }
            Operation::Git { folder, operation } => {
                git::perform(sandbox, &folder, operation).await?
            }
            Operation::Cells(operation) => cells::perform(sandbox, operation).await?,
        })
    }
}

fn lifetime(millis: Option<u64>) -> Duration {
    millis.map_or(DEFAULT_LIFETIME, Duration::from_millis)
}

fn describe(info: &SandboxInfo) -> Value {
    let mut labels = info.labels.clone();
    json!({
        "id": info.id,
        "key": labels.remove(create::KEY_LABEL),
        "template": info.template,
        "state": info.state.as_str(),
        "labels": labels,
        "createdAt": unix_millis(info.created_at),
        "expiresAt": info.expires_at.map(unix_millis),
        "cpus": info.size.cpus,
        "memoryMib": info.size.memory_mib,
        "diskMib": info.size.disk_mib,
    })
}

/// No later than the year 9999, after which Python has no dates.
fn unix_millis(time: SystemTime) -> u128 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since.as_millis().min(253_402_214_400_000)
}
