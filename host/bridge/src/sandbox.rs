//! The embedder's own sandboxes: enough to fill one, lend it, and see what became of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug::sandbox::{self, Command, Provider, Sandbox, SandboxSpec, Signal};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{event::Fault, handle::Object, host::With};

const MAX_READ_BYTES: usize = 256 << 20;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Base64(pub(crate) Vec<u8>);

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

pub(crate) fn encode(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Settings {
    template: Option<String>,
    env: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    lifetime_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Run {
    command: Program,
    timeout_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a command is a script, or a list of words")]
enum Program {
    Script(String),
    Words(Vec<String>),
}

pub(crate) fn opened(sandbox: Arc<dyn Sandbox>) -> (Value, Option<Object>) {
    (sandbox.id().into(), Some(Object::Sandbox(sandbox)))
}

/// One that is cancelled in flight is finished and destroyed.
pub(crate) async fn create(
    provider: &dyn Provider,
    settings: Settings,
    cancel: &CancellationToken,
) -> Result<Arc<dyn Sandbox>, Fault> {
    let mut spec = SandboxSpec::default()
        .with(settings.template, SandboxSpec::template)
        .with(settings.lifetime_ms.map(Duration::from_millis), SandboxSpec::lifetime);
    (spec.env, spec.labels) = (settings.env, settings.labels);
    let sandbox = provider.create(&spec).await?;
    if cancel.is_cancelled() {
        sandbox.destroy().await?;
        return Err(Fault::cancelled());
    }
    Ok(sandbox)
}

pub(crate) async fn run(
    sandbox: &dyn Sandbox,
    run: Run,
    cancel: &CancellationToken,
) -> Result<Value, Fault> {
    let command = match run.command {
        Program::Script(script) => Command::shell(script),
        Program::Words(words) => Command::new(words),
    };
    let command = command.with(run.timeout_ms.map(Duration::from_millis), Command::timeout);
    let process = sandbox.processes()?.spawn(&command).await?;
    let Some(output) = cancel.run_until_cancelled(process.finish()).await else {
        process.signal(Signal::Kill).await?;
        return Err(Fault::cancelled());
    };
    let output = output?;
    Ok(json!({
        "exitCode": output.status.code,
        "timedOut": output.status.timed_out,
        "stdout": encode(&output.stdout),
        "stderr": encode(&output.stderr),
        "droppedBytes": output.dropped_bytes,
    }))
}

pub(crate) async fn read(sandbox: &dyn Sandbox, path: &str) -> sandbox::Result<Value> {
    Ok(encode(&sandbox.files(None)?.read(&path.parse()?, MAX_READ_BYTES).await?).into())
}

pub(crate) async fn write(
    sandbox: &dyn Sandbox,
    path: &str,
    content: Base64,
) -> sandbox::Result<()> {
    sandbox.files(None)?.write(&path.parse()?, content.0.into()).await
}
