//! Interpreter sessions, in front of real Python kernels.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_sandbox::{
    Interpreter, SandboxPath,
    interpreter::{Cell, CellEvent, CellResult, CellSpec, Context, PYTHON, Target},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::{ToolboxRequest, process::Process};
use crate::{
    daytona::{
        Habit, Refusal,
        wire::{Outcome, body, ok},
    },
    server::{Answer, random_name, timestamp},
};

/// Small, so that many an object spans frames.
const FRAME_BYTES: usize = 1000;

pub(super) type Contexts = Mutex<BTreeMap<String, Session>>;

pub(super) struct Session {
    kernel: Context,
    is_active: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Create {
    kernel: String,
    id: Option<String>,
    cwd: Option<String>,
}

impl Session {
    async fn start(visit: &ToolboxRequest<'_>, language: &str, cwd: Option<&str>) -> Outcome<Self> {
        if language != PYTHON {
            return Err(Refusal::new(503, "KERNEL_UNAVAILABLE", "the stand-in has only Python"));
        }
        let cwd = cwd.map_or(Ok(SandboxPath::home()), str::parse).map_err(Refusal::bad)?;
        let kernel = kernels(visit).await?.create_context(PYTHON, &cwd).await;
        Ok(Self { kernel: kernel.map_err(Refusal::bad)?, is_active: true })
    }

    fn view(&self, id: &str) -> Value {
        json!({
            "id": id,
            "kernel": self.kernel.language,
            "cwd": self.kernel.cwd,
            "active": self.is_active,
            "createdAt": timestamp(chrono::Utc::now()),
            "kernelProcessId": self.kernel.id,
            "processIds": [],
        })
    }
}

async fn kernels(visit: &ToolboxRequest<'_>) -> Outcome<Arc<dyn Interpreter>> {
    let variables: Vec<_> = visit.sandbox.read(|state| {
        state.inherited.env.clone().into_iter().chain(state.inherited.added_env.clone()).collect()
    });
    visit.daemon.guest.interpreter(variables).await.map_err(Refusal::internal)
}

fn missing() -> Refusal {
    Refusal::new(404, "SESSION_NOT_FOUND", "session not found")
}

pub(super) async fn create(visit: &ToolboxRequest<'_>) -> Outcome {
    let Create { kernel, id, cwd } = body(visit.call).await?;
    let (id, mut all) = (id.unwrap_or_else(|| random_name(16)), visit.daemon.contexts.lock().await);
    if all.contains_key(&id) {
        return Err(Refusal::conflict("the session exists"));
    }
    let session = Session::start(visit, &kernel, cwd.as_deref()).await?;
    let view = session.view(&id);
    all.insert(id, session);
    Ok(Answer::json(201, &view))
}

pub(super) async fn list(visit: &ToolboxRequest<'_>) -> Outcome {
    let all = visit.daemon.contexts.lock().await;
    ok(json!({ "items": all.iter().map(|(id, session)| session.view(id)).collect::<Vec<_>>() }))
}

pub(super) async fn delete(visit: &ToolboxRequest<'_>, id: &str) -> Outcome {
    let session = visit.daemon.contexts.lock().await.remove(id).ok_or_else(missing)?;
    kernels(visit).await?.remove_context(&session.kernel.id).await.map_err(Refusal::internal)?;
    Ok(Answer::empty(204))
}

pub(super) async fn run(
    visit: &ToolboxRequest<'_>,
    id: Option<&str>,
    language: &str,
    code: &str,
    process: &Arc<Process>,
) -> Outcome<()> {
    let mut all = visit.daemon.contexts.lock().await;
    let shared = format!("code-{language}");
    if id.is_none() && all.get(&shared).is_none_or(|session| !session.is_active) {
        all.insert(shared.clone(), Session::start(visit, language, None).await?);
    }
    let session = all.get(id.unwrap_or(&shared)).ok_or_else(missing)?;
    if !session.is_active {
        return Err(Refusal::new(410, "SESSION_ENDED", "the kernel has exited"));
    }
    if visit.sandbox.platform.settings.lacks_kernel {
        process.log.send_modify(|log| {
            log.push("setup", b"No matching distribution found for ipykernel".into());
            log.end = Some(json!({ "reason": "failed" }));
        });
        return Ok(());
    }
    let kernel = session.kernel.clone();
    let spec = CellSpec::new(code).target(Target::Context(kernel.id.clone()));
    let _ = process.cell.set(Cell::start(kernels(visit).await?, spec));

    let (process, daemon) = (Arc::clone(process), Arc::clone(&visit.daemon));
    let is_bare = visit.sandbox.platform.has(Habit::SendsBareLists);
    tokio::spawn(async move {
        let end = record(&process, is_bare).await;
        if end.is_none() {
            let mut all = daemon.contexts.lock().await;
            all.values_mut().filter(|it| it.kernel == kernel).for_each(|it| it.is_active = false);
        }
        process.log.send_modify(|log| log.end = end.or(Some(json!({ "reason": "lost" }))));
    });
    Ok(())
}

/// Logs a cell, and returns how it ended, unless its kernel died.
async fn record(process: &Process, is_bare: bool) -> Option<Value> {
    let log = |channel, bytes: &[u8]| process.log.send_modify(|it| it.push(channel, bytes.into()));
    let log_object = |channel, object: Value| {
        let text = object.to_string();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let frame;
            (frame, rest) = rest.split_at(rest.floor_char_boundary(FRAME_BYTES));
            log(channel, frame.as_bytes());
        }
    };
    loop {
        match process.cell.get()?.read().await.ok()? {
            CellEvent::Stdout(bytes) => log("stdout", &bytes),
            CellEvent::Stderr(bytes) => log("stderr", &bytes),
            CellEvent::Shown(shown) => {
                let channel = if shown.is_main { "execute_result" } else { "display" };
                let bundle = bundle(shown);
                log_object(channel, if is_bare { bundle } else { json!({ "data": bundle }) });
            }
            CellEvent::Dropped(_) => {}
            CellEvent::Ended(end) if end.state_lost => return None,
            CellEvent::Ended(end) if end.interrupted => {
                log_object(
                    "error",
                    json!({ "ename": "KeyboardInterrupt", "evalue": "", "traceback": [] }),
                );
                return Some(json!({ "reason": "signaled", "signal": "SIGINT" }));
            }
            CellEvent::Ended(end) => {
                if let Some(error) = &end.error {
                    let lines: Vec<_> = error.traceback.lines().collect();
                    log_object(
                        "error",
                        json!({ "ename": error.name, "evalue": error.message, "traceback": lines }),
                    );
                }
                return Some(
                    json!({ "reason": "exited", "exitCode": u8::from(end.error.is_some()) }),
                );
            }
        }
    }
}

/// As ipykernel gives it, which knows no tables.
fn bundle(shown: CellResult) -> Value {
    let formats = shown.formats.into_iter().filter(|(it, _)| it != CellResult::TABLE);
    let formats = formats.map(|(media_type, content)| {
        let value = match media_type.as_str() {
            "image/png" | "image/jpeg" | "application/pdf" => {
                BASE64_STANDARD.encode(content).into()
            }
            "application/json" => serde_json::from_slice(&content).unwrap_or_default(),
            _ => String::from_utf8_lossy(&content).into(),
        };
        (media_type, value)
    });
    formats.collect::<Map<_, _>>().into()
}
