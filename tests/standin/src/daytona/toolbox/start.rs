//! Starting a process.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ToolboxRequest, interpreter, output,
    process::{Process, ending},
    session,
};
use crate::{
    daytona::{
        Habit, Refusal,
        wire::{Outcome, Strings, body, merged},
    },
    machine::{Launch, User},
    server::{Answer, lock},
};

const DEFAULT_MAX_LOG_BYTES: usize = 256 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[allow(dead_code, reason = "the record repeats what only has to be checked here")]
struct Start {
    kind: Option<String>,
    argv: Option<Vec<String>>,
    shell_command: Option<String>,
    code: Option<String>,
    language: Option<String>,
    shell: Option<String>,
    login: Option<bool>,
    cwd: Option<String>,
    env: Option<Strings>,
    user: Option<String>,
    name: Option<String>,
    tag: Option<String>,
    session_id: Option<String>,
    stdin: Option<String>,
    timeout_ms: Option<u64>,
    terminal: Option<Size>,
    keep_logs: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Size {
    pub(super) cols: u16,
    pub(super) rows: u16,
}

pub(super) async fn start(visit: &ToolboxRequest<'_>) -> Outcome {
    let mut fields: Value = body(visit.call).await?;
    let request = Start::deserialize(&fields).map_err(Refusal::bad)?;
    let (hold, logs) = (visit.call.parsed("waitMs")?, visit.call.query("logs"));
    request.check(hold.is_some() || logs.is_none())?;
    fields.as_object_mut().map(|members| members.remove("env"));
    let defaults = json!({ "kind": "exec", "cwd": User::Default.home(), "stdin": "closed", "keepLogs": "on_exit_ttl" });
    let max_log_bytes =
        visit.sandbox.platform.settings.max_log_bytes.unwrap_or(DEFAULT_MAX_LOG_BYTES);
    let process = Arc::new(Process::new(merged(defaults, fields), max_log_bytes));
    match (&request.session_id, &request.shell_command) {
        (id, _) if let (Some(code), Some(language)) = (&request.code, &request.language) => {
            interpreter::run(visit, id.as_deref(), language, code, &process).await?;
        }
        (Some(id), Some(script)) => session::enqueue(visit, id, script, &process)?,
        _ => spawn(visit, &request, &process).await?,
    }
    lock(&visit.daemon.processes).push(Arc::clone(&process));

    if let Some(millis) = hold {
        let _ = tokio::time::timeout(Duration::from_millis(millis), process.ended()).await;
    }
    let mut record = process.record();
    if let Some(encoding) = logs {
        record = merged(
            record,
            json!({ "logs": output::page(&process, 0, None, encoding == "base64") }),
        );
    }
    Ok(Answer::json(201, &record))
}

impl Start {
    fn is(&self, kind: &str) -> bool {
        self.kind.as_deref().unwrap_or("exec") == kind
    }

    fn check(&self, is_query_fit: bool) -> Outcome<()> {
        let programs = usize::from(self.argv.is_some())
            + usize::from(self.shell_command.as_ref().is_some_and(|script| !script.is_empty()));
        let has_own_settings = self.argv.is_some()
            || self.env.is_some()
            || [&self.cwd, &self.shell, &self.user, &self.tag].iter().any(|it| it.is_some());
        let is_fit = match self.kind.as_deref().unwrap_or("exec") {
            "exec" => programs == 1 && !(self.session_id.is_some() && has_own_settings),
            "pty" => programs <= 1,
            "code" => {
                programs == 0
                    && self.timeout_ms.is_none()
                    && self.code.is_some()
                    && self.language.is_some()
            }
            "session" => programs == 0 && self.timeout_ms.is_none(),
            _ => {
                return Err(Refusal::new(
                    400,
                    "UNSUPPORTED_OPERATION",
                    "the stand-in lacks this kind",
                ));
            }
        };
        if is_fit && is_query_fit && (self.terminal.is_none() || self.is("pty")) {
            return Ok(());
        }
        Err(Refusal::bad("these settings do not go together"))
    }

    fn argv(&self) -> Vec<&str> {
        let shell = self.shell.as_deref().unwrap_or("bash");
        let option = if self.login == Some(true) { "-lc" } else { "-c" };
        match (&self.argv, &self.shell_command) {
            (Some(argv), _) => argv.iter().map(String::as_str).collect(),
            (_, Some(script)) => vec![shell, option, script],
            _ => vec![shell],
        }
    }
}

async fn spawn(visit: &ToolboxRequest<'_>, request: &Start, process: &Arc<Process>) -> Outcome<()> {
    let failed = |cause: String| Refusal::new(400, "PROCESS_START_FAILED", cause);
    let user = request.user.as_deref().map_or(Some(User::Default), User::named);
    let user = user.ok_or_else(|| failed("unknown user".into()))?;
    let input = match &request.terminal {
        Some(Size { rows, cols }) => format!("{rows}x{cols}"),
        None if request.is("pty") => "24x80".into(),
        None if request.is("session") || request.stdin.as_deref() == Some("open") => "pipe".into(),
        None => "null".into(),
    };
    let of_image = visit.daemon.guest.agent.call(&["variables"]).await;
    let of_image = of_image.map_err(|error| failed(error.to_string()))?.fields;
    let (env, argv) = (variables(visit, of_image, request, user), request.argv());
    let cwd = process.fact("cwd").unwrap_or("/");
    let launch = Launch { manner: "session", input: &input, cwd, env: &env, argv: &argv };
    let spawned = async { visit.daemon.guest.agent_of(user).await?.spawn(launch).await };
    let (pid, streams) = spawned.await.map_err(|error| failed(error.to_string()))?;

    let mut streams = streams.into_iter().map(Arc::new);
    let channels: &[_] = if request.is("pty") { &["pty"] } else { &["stdout", "stderr"] };
    let mut outputs: Vec<_> = channels.iter().copied().zip(streams.by_ref()).collect();
    let terminal = outputs.first().filter(|_| request.is("pty")).map(|(_, it)| Arc::clone(it));
    process.leader.get_or_init(|| pid);
    if let Some(terminal) = &terminal {
        process.terminal.get_or_init(|| Arc::clone(terminal));
    }
    *process.stdin.lock().await = terminal.or(streams.next());
    if request.is("session") {
        *process.statuses.lock().await = Some(outputs.remove(0).1);
    }

    let (process, daemon) = (Arc::clone(process), Arc::clone(&visit.daemon));
    let codes_with_signals = visit.sandbox.platform.has(Habit::GivesCodesWithSignals);
    tokio::spawn(async move {
        let reap = async {
            daemon.guest.agent_of(user).await?.call(&["reap", &pid.to_string()]).await?.value()
        };
        process
            .attend(&daemon, outputs, async { ending(reap.await.ok(), codes_with_signals) })
            .await;
        process.stdin.lock().await.take();
    });
    Ok(())
}

fn variables(
    visit: &ToolboxRequest<'_>,
    mut env: Vec<String>,
    request: &Start,
    user: User,
) -> Vec<String> {
    // These are the local provider's, and not the image's.
    env.retain(|variable| variable != "LANG=C.UTF-8" && !variable.starts_with("LOGNAME="));
    env.extend([format!("HOME={}", user.home()), format!("USER={}", user.name())]);
    visit.sandbox.read(|state| {
        let given = state.inherited.env.iter().chain(&state.inherited.added_env);
        env.extend(
            given
                .chain(request.env.iter().flatten())
                .map(|(name, value)| format!("{name}={value}")),
        );
    });
    env
}
