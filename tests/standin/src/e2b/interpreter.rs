//! The code interpreter's gateway, in front of real Python kernels.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{FutureExt, StreamExt, stream};
use sandplug_sandbox::{
    Failure, FailureKind, Interpreter, Result, SandboxPath,
    interpreter::{Cell, CellEvent, CellResult, CellSpec, Context, PYTHON, Target},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{envd::Envd, routes};
use crate::server::{Answer, Body, Call, lock};

pub(super) const PORT: u16 = 49999;
const KEEPALIVE: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
struct Request {
    code: Option<String>,
    context_id: Option<String>,
    language: Option<String>,
    cwd: Option<String>,
}

pub(super) async fn serve(envd: &Envd, call: &Call) -> Answer {
    route(envd, call).await.unwrap_or_else(|failure| {
        let status = if failure.kind() == FailureKind::NotFound { 404 } else { 500 };
        Answer::plain(status, failure.message())
    })
}

async fn route(envd: &Envd, call: &Call) -> Result<Answer> {
    let kernels = envd.guest.interpreter(envd.variables.clone()).await?;
    let body = call.read_body().await.unwrap_or_default();
    let request: Request = serde_json::from_slice(&body).unwrap_or_default();
    let parts: Vec<_> = call.path().split('/').skip(1).collect();
    let answer = match (call.method(), parts.as_slice()) {
        _ if !routes::has(call.method(), call.path()) => return Ok(Answer::empty(404)),
        (_, ["execute"]) => return execute(envd, kernels, request).await,
        ("GET", ["contexts"]) => kernels.contexts().await?.iter().map(view).collect(),
        (_, ["contexts"]) => {
            let cwd = request.cwd.as_deref().map_or(Ok(SandboxPath::home()), str::parse)?;
            view(
                &kernels
                    .create_context(request.language.as_deref().unwrap_or(PYTHON), &cwd)
                    .await?,
            )
        }
        (_, ["contexts", id]) => {
            require(&*kernels, id).await?;
            kernels.remove_context(id).await?.into()
        }
        (_, ["contexts", id, _]) => kernels.restart_context(id).await?.into(),
        _ => return Ok(Answer::empty(404)),
    };
    Ok(Answer::json(200, &answer))
}

fn view(context: &Context) -> Value {
    json!({ "id": context.id, "language": context.language, "cwd": context.cwd })
}

async fn require(kernels: &dyn Interpreter, id: &str) -> Result<()> {
    let is_known = kernels.contexts().await?.iter().any(|context| context.id == id);
    is_known.then_some(()).ok_or_else(|| Failure::no_such_context(id))
}

async fn execute(envd: &Envd, kernels: Arc<dyn Interpreter>, request: Request) -> Result<Answer> {
    let target = match (request.context_id, request.language) {
        (Some(_), Some(_)) => return Ok(Answer::plain(400, "give a context or a language")),
        (Some(id), _) => require(&*kernels, &id).await.map(|()| Target::Context(id))?,
        (_, language) => Target::Shared(language.unwrap_or(PYTHON.into())),
    };
    let Some(code) = request.code else { return Ok(Answer::empty(422)) };
    let turns = Arc::clone(lock(&envd.cell_turns).entry(format!("{target:?}")).or_default());
    // A cell that waits for its turn gets nothing, not even a keepalive.
    let all = turns.lock_owned().map(move |turn| {
        // A client that hangs up drops the cell, which interrupts it.
        let cell = Cell::start(kernels, CellSpec::new(code).target(target));
        let lines = stream::unfold(Some((cell, turn)), |running| async move {
            let running = running?;
            let Ok(event) = tokio::time::timeout(KEEPALIVE, running.0.read()).await else {
                return Some((vec![json!({ "type": "keepalive" })], Some(running)));
            };
            let goes_on = !matches!(event, Ok(CellEvent::Ended(_)) | Err(_));
            Some((lines(event), goes_on.then_some(running)))
        });
        let first = json!({ "type": "number_of_executions", "execution_count": 1 });
        stream::iter([first]).chain(lines.flat_map(stream::iter))
    });
    let frames = all.flatten_stream().map(|line| Ok(format!("{line}\n").into())).boxed();
    Ok(Answer::new(200, Body::Frames(frames)).header("content-type", "application/json"))
}

fn lines(event: Result<CellEvent>) -> Vec<Value> {
    let error = |name: &str, value: &str, traceback: &str| json!({ "type": "error", "name": name, "value": value, "traceback": traceback });
    let text = |kind: &str, bytes: &[u8]| {
        let timestamp = chrono::Utc::now().timestamp_nanos_opt();
        vec![
            json!({ "type": kind, "text": String::from_utf8_lossy(bytes), "timestamp": timestamp }),
        ]
    };
    let last = match event {
        Ok(CellEvent::Stdout(bytes)) => return text("stdout", &bytes),
        Ok(CellEvent::Stderr(bytes)) => return text("stderr", &bytes),
        Ok(CellEvent::Shown(shown)) => return vec![result(shown)],
        Ok(CellEvent::Dropped(_)) => return Vec::new(),
        Ok(CellEvent::Ended(end)) if !end.state_lost => {
            end.error.map(|it| error(&it.name, &it.message, &it.traceback))
        }
        _ => Some(error("ContextRestarting", "Context was restarted", "")),
    };
    last.into_iter().chain([json!({ "type": "end_of_execution" })]).collect()
}

fn result(shown: CellResult) -> Value {
    let (mut fields, mut extra) = (Map::new(), Map::new());
    for (media_type, content) in shown.formats {
        let text = || Value::from(String::from_utf8_lossy(&content));
        let (field, value) = match media_type.split_once('/').unwrap_or_default() {
            (_, "plain") => ("text", text()),
            (_, "svg+xml") => ("svg", text()),
            (_, name @ ("html" | "markdown" | "latex")) => (name, text()),
            (_, name @ ("png" | "jpeg" | "pdf")) => (name, BASE64_STANDARD.encode(&content).into()),
            (_, "json") => ("json", serde_json::from_slice(&content).unwrap_or_default()),
            _ if media_type == CellResult::TABLE => {
                ("data", serde_json::from_slice(&content).unwrap_or_default())
            }
            _ => {
                extra.insert(media_type.clone(), text());
                continue;
            }
        };
        fields.insert(field.into(), value);
    }
    let rest = json!({ "type": "result", "is_main_result": shown.is_main, "extra": extra });
    fields.extend(rest.as_object().cloned().unwrap_or_default());
    fields.into()
}
