//! The routes of processes that have been started.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::json;

use super::{
    ToolboxRequest, output,
    process::{KILL, Process, SIGNALS},
    start::Size,
};
use crate::{
    daytona::{
        Refusal,
        wire::{Outcome, body, ok},
    },
    server::{Answer, lock},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Input {
    data: String,
    encoding: Option<String>,
    eof: bool,
}

#[derive(Deserialize)]
struct Signal {
    signal: Option<String>,
}

pub(super) fn find(visit: &ToolboxRequest<'_>, key: &str) -> Outcome<Arc<Process>> {
    let is_it =
        |it: &&Arc<Process>| it.id == key || (it.fact("name") == Some(key) && it.end().is_none());
    let found = lock(&visit.daemon.processes).iter().rev().find(is_it).cloned();
    found.ok_or_else(|| Refusal::new(404, "PROCESS_NOT_FOUND", "process not found"))
}

pub(super) fn list(visit: &ToolboxRequest<'_>) -> Outcome {
    let mut records: Vec<_> = lock(&visit.daemon.processes).iter().map(|it| it.record()).collect();
    for name in ["state", "kind", "sessionId", "name", "tag"] {
        if let Some(wanted) = visit.call.query(name).filter(|wanted| wanted != "all") {
            records.retain(|record| record.get(name) == Some(&json!(wanted)));
        }
    }
    ok(json!({ "items": records }))
}

pub(super) async fn serve(visit: &ToolboxRequest<'_>, key: &str, action: &str) -> Outcome {
    let (call, process) = (visit.call, find(visit, key)?);
    match (call.method(), action) {
        ("GET", "") => return ok(process.record()),
        (_, "/logs") => return output::read(visit, process),
        (_, "/attach") => return output::attach(visit, process),
        (_, "/wait") => {
            let millis = call.parsed("timeoutMs")?.unwrap_or(60_000);
            let time = if millis == 0 { Duration::MAX } else { Duration::from_millis(millis) };
            let _ = tokio::time::timeout(time, process.ended()).await;
            // The same word for a process that was killed, and for a poll that has expired.
            return ok(process.end().unwrap_or_else(|| json!({ "reason": "timed_out" })));
        }
        (_, "") => {
            if process.end().is_none() {
                process.signal(&visit.daemon, KILL).await;
                process.ended().await;
            }
            lock(&visit.daemon.processes).retain(|other| other.id != process.id);
        }
        _ if process.end().is_some() => {
            return Err(Refusal::new(409, "PROCESS_TERMINAL", "the process has ended"));
        }
        (_, "/stdin") => write(&process, body(call).await?).await?,
        (_, "/resize") => {
            let Size { cols, rows } = body(call).await?;
            let terminal =
                process.terminal.get().ok_or_else(|| Refusal::bad("it has no terminal"))?;
            terminal.resize(rows, cols).map_err(Refusal::internal)?;
        }
        _ => {
            let Signal { signal } = body(call).await?;
            let known = SIGNALS.iter().find(|it| it.0 == signal.as_deref().unwrap_or("SIGTERM"));
            process
                .signal(&visit.daemon, known.ok_or_else(|| Refusal::bad("unknown signal"))?.1)
                .await;
        }
    }
    Ok(Answer::empty(204))
}

async fn write(process: &Process, Input { data, encoding, eof }: Input) -> Outcome<()> {
    let bytes = match encoding.as_deref() {
        Some("base64") => BASE64_STANDARD.decode(data).map_err(Refusal::bad)?,
        _ => data.into_bytes(),
    };
    if eof && process.terminal.get().is_some() {
        return Err(Refusal::bad("a terminal's input has no end"));
    }
    let closed = || Refusal::new(409, "STDIN_CLOSED", "stdin is closed");
    let mut stdin = process.stdin.lock().await;
    tokio::select! {
        written = stdin.as_ref().ok_or_else(closed)?.write_all(&bytes) => written.map_err(|_| closed())?,
        () = process.ended() => return Err(closed()),
    }
    stdin.take_if(|_| eof);
    Ok(())
}
