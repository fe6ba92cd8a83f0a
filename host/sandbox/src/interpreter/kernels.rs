//! An interpreter for any sandbox that has `python3`.
//!
//! A context is a process, `kernel.py`. Each call runs `client.py`, which finds it by its id.

use std::{pin::pin, sync::Arc};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{CellError, CellResult, Context, GRACE, Interpreter, PYTHON, Place, Sink, no_language};
use crate::{
    Command, Failure, FailureKind, Process, ProcessEvent, Processes, Result, SandboxPath, Stdin,
};

const CLIENT: &str = include_str!("client.py");
const KERNEL: &str = include_str!("kernel.py");
const SHARED: &str = "shared";
const MAX_LINE_BYTES: usize = 32 << 20;
const READ_BYTES: usize = 1 << 20;

// The client's exit statuses.
const DIED: i32 = 10;
const WAS_DEAD: i32 = 11;
const UNKNOWN: i32 = 12;
const NO_PYTHON: i32 = 127;

/// Python kernels that run as processes of a sandbox. They need nothing but Python 3.8 on Linux.
pub struct Kernels(Arc<dyn Processes>);

/// One line from the client.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Stdout(String),
    Stderr(String),
    Shown(Map<String, Value>),
    Value(Map<String, Value>),
    Error([String; 3]),
}

impl Kernels {
    /// Starts nothing yet.
    pub fn new(processes: Arc<dyn Processes>) -> Self {
        Self(processes)
    }

    async fn ask(&self, command: Command, id: &str) -> Result<Vec<u8>> {
        let output = self.0.run(&command).await?;
        check(output.status.code, id, &output.stderr).map(|()| output.stdout)
    }
}

#[async_trait]
impl Interpreter for Kernels {
    async fn create_context(&self, language: &str, cwd: &SandboxPath) -> Result<Context> {
        check_language(language)?;
        let id = self.ask(client("create", "").cwd(cwd.clone()), "").await?;
        Ok(Context::new(id.to_str_lossy(), PYTHON, cwd.as_str()))
    }

    async fn contexts(&self) -> Result<Vec<Context>> {
        let listed = self.ask(client("list", ""), "").await?;
        let pairs: Vec<(String, String)> =
            serde_json::from_slice(&listed).map_err(|_| broken(b"its listing is malformed"))?;
        Ok(pairs.into_iter().map(|(id, cwd)| Context::new(id, PYTHON, cwd)).collect())
    }

    async fn restart_context(&self, id: &str) -> Result<()> {
        self.ask(client("restart", check_id(id)?), id).await.map(drop)
    }

    async fn remove_context(&self, id: &str) -> Result<()> {
        let Ok(id) = check_id(id) else { return Ok(()) };
        self.ask(client("remove", id), id).await.map(drop)
    }

    async fn execute(&self, place: Place<'_>, code: &str, sink: &Sink) -> Result<()> {
        let id = match place {
            Place::Shared(language) => check_language(language).and(Ok(SHARED))?,
            Place::Context(id) => check_id(id)?,
        };
        let process = self.0.spawn(&client("run", id).stdin(Stdin::Open)).await?;
        let request = json!({ "code": code, "grace": GRACE.as_secs() });
        // The end of its input is the interrupt. A signal could come before its handler.
        let feeding = async {
            process.write(format!("{request}\n")).await?;
            sink.interrupted().await;
            process.close_stdin().await
        };
        let mut relaying = pin!(relay(&process, id, sink));
        tokio::select! {
            relayed = &mut relaying => relayed,
            fed = feeding => match fed {
                Err(failure) if failure.code() != Failure::STDIN_CLOSED => Err(failure),
                _ => relaying.await,
            },
        }
    }
}

async fn relay(process: &Process, id: &str, sink: &Sink) -> Result<()> {
    let (mut line, mut complaint) = (Vec::new(), Vec::new());
    loop {
        match process.read(READ_BYTES).await? {
            ProcessEvent::Stdout(chunk) => {
                for piece in chunk.lines_with_terminator() {
                    line.extend_from_slice(piece);
                    if line.ends_with(b"\n") || line.len() > MAX_LINE_BYTES {
                        deliver(&line, sink).unwrap_or_else(|| sink.dropped(line.len()));
                        line.clear();
                    }
                }
            }
            ProcessEvent::Stderr(chunk) => complaint = chunk.into(),
            ProcessEvent::Dropped(bytes) => sink.dropped(bytes.try_into().unwrap_or(usize::MAX)),
            ProcessEvent::Interrupted => {
                let message = "the connection to the cell broke, and some of its output was lost";
                let _ = process.close_stdin().await;
                return Err(Failure::new(
                    FailureKind::Unavailable,
                    "cell.connection-lost",
                    message,
                ));
            }
            ProcessEvent::Exited(status) if status.code == Some(DIED) => {
                sink.lose_state();
                return Ok(());
            }
            ProcessEvent::Exited(status) => return check(status.code, id, &complaint),
        }
    }
}

fn deliver(line: &[u8], sink: &Sink) -> Option<()> {
    match serde_json::from_slice(line).ok()? {
        Line::Stdout(bytes) => sink.stdout(&BASE64_STANDARD.decode(bytes).ok()?),
        Line::Stderr(bytes) => sink.stderr(&BASE64_STANDARD.decode(bytes).ok()?),
        Line::Shown(bundle) => sink.result(CellResult::from_bundle(false, bundle)),
        Line::Value(bundle) => sink.result(CellResult::from_bundle(true, bundle)),
        Line::Error([name, message, trace]) => sink.error(CellError::new(&name, &message, &trace)),
    }
    Some(())
}

/// `-I -S` keeps the user's modules out of the client, and starts it sooner.
fn client(verb: &str, id: &str) -> Command {
    Command::new(["python3", "-I", "-S", "-c", CLIENT, KERNEL, verb, id])
}

fn check(status: Option<i32>, id: &str, stderr: &[u8]) -> Result<()> {
    match status {
        Some(0) => Ok(()),
        Some(WAS_DEAD) => Err(Failure::state_lost()),
        Some(UNKNOWN) => Err(Failure::no_such_context(id)),
        Some(NO_PYTHON) => Err(no_language(PYTHON, "none, because `python3` is not installed")),
        _ => Err(broken(stderr)),
    }
}

fn broken(stderr: &[u8]) -> Failure {
    let cause = stderr.trim_ascii().lines().next_back().unwrap_or(b"it was killed").to_str_lossy();
    let message = format!("cannot reach the interpreter: {cause:.500}");
    Failure::new(FailureKind::Failed, "interpreter.failed", message)
}

fn check_language(language: &str) -> Result<()> {
    if language == PYTHON { Ok(()) } else { Err(no_language(language, "only `python`")) }
}

fn check_id(id: &str) -> Result<&str> {
    let is_id = (1..=32).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_id.then_some(id).ok_or_else(|| Failure::no_such_context(id))
}
