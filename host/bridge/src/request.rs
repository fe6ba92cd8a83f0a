//! What a language can ask for.

use std::{path::PathBuf, sync::Arc};

use sandplug::{Plugin, Tool, sandbox::Bytes};
use sandplug_cli::toolbox;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    Tasks,
    event::{Answer, Event, Fault, Listener, Outcome},
    handle::{Handle, Object},
    sandbox::{self, files, processes, provider},
    session::{self, Session},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    LoadFile(PathBuf),
    /// Its content is the component.
    LoadBytes,
    LoadToolbox,
    Start(session::StartOptions),
    Call(String, Value),
    Close,
    Provider(provider::Operation),
    Sandbox(sandbox::Operation),
    Process(processes::Operation),
    Stream(files::StreamOperation),
}

/// What comes with a request.
pub(crate) struct Call<'a> {
    pub(crate) content: Option<Bytes>,
    pub(crate) listener: &'a Listener,
    pub(crate) cancel: &'a CancellationToken,
}

impl Call<'_> {
    pub(crate) async fn until_cancelled<T, E: Into<Fault>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Fault> {
        let outcome = self.cancel.run_until_cancelled(Box::pin(work)).await;
        outcome.ok_or_else(Fault::cancelled)?.map_err(Into::into)
    }

    /// Waits until the language has taken the output, so that none piles up for a slow callback.
    pub(crate) async fn show(&self, stream: &str, bytes: Bytes) {
        let (question, mut answers) = mpsc::channel(1);
        (self.listener)(Event::output(
            stream,
            bytes,
            Some(Handle::new(Object::Question(question))),
        ));
        if answers.recv().await.is_none() {
            // Its callback has failed, and the cancel is on its way.
            self.cancel.cancelled().await;
        }
    }
}

pub(crate) async fn perform(
    request: String,
    objects: &[Arc<Object>],
    call: &Call<'_>,
    tasks: &Tasks,
) -> Outcome {
    let is_call = request.starts_with(r#"{"call":"#);
    if is_call && sandplug::check_json_size(&request).is_err() {
        return Err(Fault::input());
    }
    let request = serde_json::from_str(&{ request })
        .map_err(|error| if is_call { Fault::input() } else { error.into() })?;
    let objects: Vec<&Object> = objects.iter().map(Arc::as_ref).collect();
    match (request, objects.as_slice()) {
        (Request::Call(tool, input), [Object::Instance(session)]) => {
            session.call(&tool, input, call.listener, call.cancel).await.map(Into::into)
        }
        (Request::Close, [Object::Instance(session)]) => session.close().await.map(Into::into),
        (Request::Start(settings), [Object::Plugin(plugin), Object::Policy(policy), lent @ ..]) => {
            let start = plugin.start(Arc::clone(policy));
            let starting = Session::start(start, settings, lent, call.listener, tasks);
            Ok(Answer::made(Value::Null, Object::Instance(call.until_cancelled(starting).await?)))
        }
        (Request::LoadFile(path), [Object::Host(host)]) => {
            call.until_cancelled(host.load(path)).await.map(loaded)
        }
        (Request::LoadBytes, [Object::Host(host)]) => {
            let wasm = call.content.clone().unwrap_or_default();
            call.until_cancelled(host.load_bytes(wasm)).await.map(loaded)
        }
        (Request::LoadToolbox, [Object::Host(host)]) => {
            call.until_cancelled(toolbox::load(host)).await.map(loaded)
        }
        (Request::Provider(operation), [Object::Host(host)]) => {
            provider::perform(host.provider(), operation, call).await
        }
        (Request::Sandbox(operation), [Object::Sandbox(it)]) => it.perform(operation, call).await,
        (Request::Process(operation), [Object::Process(it)]) => {
            call.until_cancelled(it.perform(operation, call)).await
        }
        (Request::Stream(operation), [Object::Stream(it)]) => {
            call.until_cancelled(it.perform(operation, call)).await
        }
        _ => Err(Fault::usage("an argument is of the wrong class")),
    }
}

pub(crate) fn loaded(plugin: Plugin) -> Answer {
    let facts = json!({
        "manifest": plugin.manifest(),
        "portableSchemas": plugin.manifest().tools.iter().map(Tool::portable_input_schema).collect::<Value>(),
        "digest": plugin.digest(),
        "suggestedPolicy": plugin.suggested_policy(),
        "warnings": plugin.warnings(),
    });
    Answer::made(facts, Object::Plugin(plugin))
}
