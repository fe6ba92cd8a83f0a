//! What a language can ask for.

use std::{path::PathBuf, sync::Arc};

use sandplug::{Plugin, Tool};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    Tasks,
    event::{Fault, Listener, Outcome},
    handle::Object,
    sandbox::{self, Base64},
    session::{self, Session},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    LoadFile(PathBuf),
    LoadBytes(Base64),
    Start(session::StartOptions),
    Call(String, Value),
    Close,
    CreateSandbox(sandbox::Settings),
    OpenSandbox(String),
    Run(sandbox::Run),
    Read(String),
    Write(String, Base64),
    Destroy,
}

pub(crate) async fn perform(
    request: String,
    objects: &[Arc<Object>],
    listener: &Listener,
    cancel: &CancellationToken,
    tasks: &Tasks,
) -> Outcome {
    let is_call = request.starts_with(r#"{"call":"#);
    if is_call && sandplug::check_json_size(&request).is_err() {
        return Err(Fault::input());
    }
    let request = serde_json::from_str(&{ request })
        .map_err(|error| if is_call { Fault::input() } else { error.into() })?;
    let objects: Vec<&Object> = objects.iter().map(Arc::as_ref).collect();
    let plain = |value| (value, None);
    let nothing = |()| (Value::Null, None);
    match (request, objects.as_slice()) {
        (Request::Call(tool, input), [Object::Instance(session)]) => {
            session.call(&tool, input, listener, cancel).await.map(plain)
        }
        (Request::Close, [Object::Instance(session)]) => session.close().await.map(nothing),
        (Request::Start(settings), [Object::Plugin(plugin), Object::Policy(policy), lent @ ..]) => {
            let start = plugin.start(Arc::clone(policy));
            let starting = Session::start(start, settings, lent, listener, tasks);
            Ok((Value::Null, Some(Object::Instance(until(cancel, starting).await?))))
        }
        (Request::LoadFile(path), [Object::Host(host)]) => {
            until(cancel, host.load(path)).await.map(loaded)
        }
        (Request::LoadBytes(wasm), [Object::Host(host)]) => {
            until(cancel, host.load_bytes(wasm.0)).await.map(loaded)
        }
        (Request::CreateSandbox(settings), [Object::Host(host)]) => {
            sandbox::create(&**host.provider(), settings, cancel).await.map(sandbox::opened)
        }
        (Request::OpenSandbox(id), [Object::Host(host)]) => {
            until(cancel, host.provider().open(&id)).await.map(sandbox::opened)
        }
        (Request::Run(run), [Object::Sandbox(it)]) => {
            sandbox::run(&**it, run, cancel).await.map(plain)
        }
        (Request::Read(path), [Object::Sandbox(it)]) => {
            until(cancel, sandbox::read(&**it, &path)).await.map(plain)
        }
        (Request::Write(path, content), [Object::Sandbox(it)]) => {
            until(cancel, sandbox::write(&**it, &path, content)).await.map(nothing)
        }
        (Request::Destroy, [Object::Sandbox(it)]) => Ok(nothing(it.destroy().await?)),
        _ => Err(Fault::usage("an argument is of the wrong class")),
    }
}

async fn until<T, E: Into<Fault>>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Fault> {
    cancel
        .run_until_cancelled(Box::pin(work))
        .await
        .ok_or_else(Fault::cancelled)?
        .map_err(Into::into)
}

fn loaded(plugin: Plugin) -> (Value, Option<Object>) {
    let facts = json!({
        "manifest": plugin.manifest(),
        "portableSchemas": plugin.manifest().tools.iter().map(Tool::portable_input_schema).collect::<Value>(),
        "digest": plugin.digest(),
        "suggestedPolicy": plugin.suggested_policy(),
        "warnings": plugin.warnings(),
    });
    (facts, Some(Object::Plugin(plugin)))
}
