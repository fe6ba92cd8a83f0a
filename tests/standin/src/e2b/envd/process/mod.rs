//! The Process service.

mod messages;
mod running;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::{
    messages::{InputFrame, ProcessRequest, Selector, Start},
    running::{Process, SIGKILL, SIGTERM},
};
use super::{
    Feature,
    connect::{self, Code, Frames, Messages, RpcError, proto, server_stream, unary},
};
use crate::{
    e2b::envd::Envd,
    server::{Answer, Call, lock},
};

const KEEPALIVE: &str = r#"{"event":{"keepalive":{}}}"#;
/// How long Connect still finds a process that has ended.
const RETENTION: Duration = Duration::from_secs(30);

/// A sandbox's running and lately ended processes, by pid.
#[derive(Default)]
pub(in crate::e2b) struct Processes(Mutex<BTreeMap<u32, Arc<Process>>>);

impl Processes {
    fn running(&self, selector: &Selector) -> Result<Arc<Process>, RpcError> {
        self.find(selector, Process::is_running)
    }

    fn find(
        &self,
        selector: &Selector,
        eligible: fn(&Process) -> bool,
    ) -> Result<Arc<Process>, RpcError> {
        let all = lock(&self.0);
        let (found, name) = match selector {
            Selector { pid: Some(pid), .. } => {
                (all.get(pid).filter(|process| eligible(process)), format!("pid {pid}"))
            }
            // envd gives up at the first process that has another tag.
            Selector { tag: Some(tag), .. } => {
                let first = all.values().find(|process| process.tag.is_some() && eligible(process));
                (first.filter(|process| process.tag.as_ref() == Some(tag)), format!("tag {tag}"))
            }
            _ => return Err(Code::Unimplemented.because("invalid input type")),
        };
        found
            .cloned()
            .ok_or_else(|| Code::NotFound.because(format!("process with {name} not found")))
    }

    fn list(&self) -> Value {
        let all = lock(&self.0);
        let running = all.values().filter(|process| process.is_running()).map(|process| {
            let config = proto(json!(process.config));
            proto(json!({ "config": config, "pid": process.pid, "tag": process.tag }))
        });
        json!({ "processes": running.collect::<Value>() })
    }
}

pub(super) async fn serve(envd: &Arc<Envd>, method: &str, call: &Call) -> Option<Answer> {
    let processes = &envd.processes;
    Some(match method {
        "Start" => server_stream(call, KEEPALIVE, |request| start(envd, call, request)).await,
        "Connect" => {
            let attach = async |ProcessRequest { process, .. }| {
                let found = processes.running(&process);
                Ok(found.or_else(|_| processes.find(&process, |_| true))?.attach())
            };
            server_stream(call, KEEPALIVE, attach).await
        }
        "List" => unary(call, async |_: IgnoredAny| Ok(processes.list())).await,
        "StreamInput" => {
            connect::client_stream(call, |frames| stream_input(processes, frames)).await
        }
        "CloseStdin" if !envd.has(Feature::CloseStdin) => return None,
        "SendInput" | "CloseStdin" | "SendSignal" | "Update" => {
            unary(call, |order| control(envd, method, order)).await
        }
        _ => return None,
    })
}

async fn start(envd: &Arc<Envd>, call: &Call, request: Start) -> Result<Messages, RpcError> {
    let deadline = connect::deadline(call)?;
    let (process, outputs) = Process::spawn(envd, super::user(envd, call)?, request).await?;
    let events = process.attach();
    lock(&envd.processes.0).insert(process.pid, Arc::clone(&process));

    let envd = Arc::clone(envd);
    tokio::spawn(envd.ending.clone().run_until_cancelled_owned(async move {
        process.run(&envd.guest, outputs, deadline).await;
        tokio::time::sleep(RETENTION).await;
        let mut all = lock(&envd.processes.0);
        if all.get(&process.pid).is_some_and(|kept| Arc::ptr_eq(kept, &process)) {
            all.remove(&process.pid);
        }
    }));
    Ok(events)
}

async fn control(envd: &Envd, method: &str, order: ProcessRequest) -> Result<Value, RpcError> {
    let process = envd.processes.running(&order.process)?;
    match method {
        "SendInput" => process.write(order.input).await?,
        "CloseStdin" => process.close_stdin().await?,
        "SendSignal" => process.signal(&envd.guest, signal_number(&order.signal)?).await?,
        _ => order.pty.map_or(Ok(()), |pty| process.resize(&pty))?,
    }
    Ok(json!({}))
}

fn signal_number(signal: &Value) -> Result<i32, RpcError> {
    let known = [("SIGNAL_SIGKILL", SIGKILL), ("SIGNAL_SIGTERM", SIGTERM)];
    let found = known.into_iter().find(|&(name, number)| signal == name || signal == number);
    let invalid = || Code::Unimplemented.because(format!("invalid signal: {signal}"));
    found.map(|(_, number)| number).ok_or_else(invalid)
}

async fn stream_input(processes: &Processes, mut frames: Frames) -> Result<(), RpcError> {
    let mut target = None;
    while let Some(frame) = frames.next().await? {
        match (frame, &target) {
            (InputFrame { start: Some(start), .. }, _) => {
                target = Some(processes.running(&start.process)?);
            }
            (InputFrame { data: Some(data), .. }, Some(process)) => {
                process.write(data.input).await?;
            }
            (InputFrame { keepalive: Some(_), .. }, _) => {}
            _ => return Err(Code::InvalidArgument.because("expected a start, then data")),
        }
    }
    Ok(())
}
