//! One process, as envd runs it.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{Arc, Mutex, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::{StreamExt, future::join_all, stream};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};

use super::messages::{Base64, Config, Input, Pty, Start};
use crate::{
    e2b::envd::{
        Envd, Feature,
        connect::{self, Code, Messages, RpcError, encode, proto},
        go, resolve,
    },
    machine::{Guest, Launch, Stream, User},
    server::lock,
};

pub(super) const SIGKILL: i32 = 9;
pub(super) const SIGTERM: i32 = 15;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// A shell starts every program, so a missing one is an exit with 127 and no error.
const WRAPPER: [&str; 4] = ["/bin/sh", "-c", r#"exec "$@""#, "--"];
const PIPE_CHUNK_BYTES: usize = 32 << 10;
const PTY_CHUNK_BYTES: usize = 16 << 10;
/// How many chunks a reader may fall behind before the process waits for it.
const READER_SLACK: usize = 4;

/// A stream that the process writes to, and its name in events.
pub(super) type Output = (&'static str, Arc<Stream>);

pub(super) struct Process {
    pub(super) pid: u32,
    pub(super) tag: Option<String>,
    pub(super) config: Config,
    user: User,
    terminal: Mutex<Option<Arc<Stream>>>,
    stdin: tokio::sync::Mutex<Option<Stream>>,
    /// Gone once it has ended.
    readers: Mutex<Option<Vec<mpsc::Sender<Bytes>>>>,
    end: OnceLock<Result<Bytes, RpcError>>,
}

impl Process {
    pub(super) async fn spawn(
        envd: &Envd,
        user: User,
        Start { process: config, pty, tag, stdin }: Start,
    ) -> Result<(Arc<Self>, Vec<Output>), RpcError> {
        let cwd = resolve(config.cwd.as_deref().unwrap_or_default(), user)
            .map_err(|reason| Code::InvalidArgument.because(reason))?;
        let input = match pty.as_ref().map(Pty::rows_and_cols) {
            Some((rows, cols)) => format!("{rows}x{cols}"),
            None if stdin == Some(false) && envd.has(Feature::ClosedStdin) => "null".into(),
            None => "pipe".into(),
        };
        let env = environment(envd, user, &config);
        let mut argv = WRAPPER.to_vec();
        argv.extend([&config.cmd].into_iter().chain(&config.args).map(String::as_str));

        // envd makes the streams as root.
        let manner = if user == User::Root { "plain" } else { "locked" };
        let launch = Launch { manner, input: &input, cwd: &cwd, env: &env, argv: &argv };
        let spawned = async { envd.guest.agent_of(user).await?.spawn(launch).await };
        let (pid, streams) = spawned.await.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Code::InvalidArgument.because(format!("cwd '{cwd}' does not exist"))
            }
            kind => {
                let is_full =
                    matches!(kind, io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory);
                let code = if is_full { Code::ResourceExhausted } else { Code::InvalidArgument };
                let line = argv.join(" ");
                code.during(&format!("error starting process '{line}': fork/exec /bin/sh"), &error)
            }
        })?;

        let mut streams = streams.into_iter();
        let names: &[_] = if pty.is_some() { &["pty"] } else { &["stdout", "stderr"] };
        let outputs: Vec<_> = names.iter().copied().zip(streams.by_ref().map(Arc::new)).collect();
        let process = Self {
            pid,
            tag,
            config,
            user,
            terminal: pty.and(outputs.first()).map(|(_, outer)| Arc::clone(outer)).into(),
            stdin: streams.next().into(),
            readers: Some(Vec::new()).into(),
            end: OnceLock::new(),
        };
        Ok((Arc::new(process), outputs))
    }

    /// True until its end event, which is later than its exit while a child holds its output.
    pub(super) fn is_running(&self) -> bool {
        self.end.get().is_none()
    }

    /// Its start, the output from now on, and its end.
    pub(super) fn attach(self: &Arc<Self>) -> Messages {
        let (sender, mut receiver) = mpsc::channel(READER_SLACK);
        if let Some(readers) = &mut *lock(&self.readers) {
            readers.retain(|reader| !reader.is_closed());
            readers.push(sender);
        }
        let start = encode(&json!({ "event": { "start": { "pid": self.pid } } }));
        let output = stream::poll_fn(move |context| receiver.poll_recv(context));
        let end = stream::iter([Arc::clone(self)]).filter_map(async |this| this.end.get().cloned());
        stream::iter([start]).chain(output).map(Ok).chain(end).boxed()
    }

    /// Relays the output until every writer has closed it, and only then asks how it ended.
    pub(super) async fn run(&self, guest: &Guest, outputs: Vec<Output>, deadline: Option<Instant>) {
        let reap = async {
            let pid = self.pid.to_string();
            guest.agent_of(self.user).await?.call(&["reap", &pid]).await?.value()
        };
        let mut reap = std::pin::pin!(reap);
        let in_time = tokio::select! {
            status = async {
                join_all(outputs.into_iter().map(|output| self.relay(output))).await;
                (&mut reap).await
            } => Some(status),
            () = connect::expiry(deadline) => None,
        };
        let status = if let Some(status) = in_time {
            status
        } else {
            let _ = self.signal(guest, SIGKILL).await;
            reap.await
        };

        let end = status.map(|status| end_event(ExitStatus::from_raw(status)));
        let _ = self.end.set(end.map_err(|error| Code::Internal.during("error waiting", &error)));
        lock(&self.readers).take();
        lock(&self.terminal).take();
        self.stdin.lock().await.take();
    }

    async fn relay(&self, (name, stream): Output) {
        let max_bytes = if name == "pty" { PTY_CHUNK_BYTES } else { PIPE_CHUNK_BYTES };
        while let Some(chunk) = stream.read(max_bytes).await {
            let mut readers = lock(&self.readers).clone().unwrap_or_default();
            readers.retain(|reader| !reader.is_closed());
            if readers.is_empty() {
                continue;
            }
            // Base64 needs no escaping, which would be most of the work in a debug build.
            let data = BASE64_STANDARD.encode(chunk);
            let event = Bytes::from(format!(r#"{{"event":{{"data":{{"{name}":"{data}"}}}}}}"#));
            for reader in readers {
                let _ = reader.send(event.clone()).await;
            }
        }
    }

    /// Reaches this one pid, and none of its children.
    pub(super) async fn signal(&self, guest: &Guest, signal: i32) -> Result<(), RpcError> {
        let sent = guest.agent.call(&["signal", &self.pid.to_string(), &signal.to_string()]).await;
        sent.map(drop).map_err(|error| Code::Internal.during("error sending signal", &error))
    }

    pub(super) async fn write(&self, input: Input) -> Result<(), RpcError> {
        let refuse = |reason| Err(Code::Internal.because(reason));
        let terminal = lock(&self.terminal).clone();
        // Held for a terminal too, to keep one write together.
        let stdin = self.stdin.lock().await;
        let (stream, bytes) = match (input, terminal.as_deref()) {
            (Input { pty: Some(Base64(bytes)), .. }, Some(terminal)) => (terminal, bytes),
            (Input { pty: Some(_), .. }, None) => {
                return refuse("error writing to tty: tty not assigned to process");
            }
            (Input { stdin: Some(_), .. }, Some(_)) => {
                return refuse("error writing to stdin: tty assigned to process");
            }
            (Input { stdin: Some(Base64(bytes)), .. }, None) => match &*stdin {
                Some(stdin) => (stdin, bytes),
                None => return refuse("error writing to stdin: stdin not enabled or closed"),
            },
            _ => return Err(Code::Unimplemented.because("invalid input type")),
        };
        let action =
            if terminal.is_some() { "error writing to tty" } else { "error writing to stdin" };
        stream.write_all(&bytes).await.map_err(|error| Code::Internal.during(action, &error))
    }

    pub(super) async fn close_stdin(&self) -> Result<(), RpcError> {
        if lock(&self.terminal).is_some() {
            return Err(Code::Internal.because("cannot close stdin for PTY process"));
        }
        self.stdin.lock().await.take();
        Ok(())
    }

    pub(super) fn resize(&self, pty: &Pty) -> Result<(), RpcError> {
        let (rows, cols) = pty.rows_and_cols();
        let resized = match &*lock(&self.terminal) {
            Some(terminal) => terminal.resize(rows, cols),
            None => Err(io::Error::other("tty not assigned to process")),
        };
        resized.map_err(|error| Code::Internal.during("error resizing tty", &error))
    }
}

/// As `NAME=value`. Of two with one name, the later counts.
fn environment(envd: &Envd, user: User, config: &Config) -> Vec<String> {
    let own = [
        ("PATH", PATH),
        ("HOME", user.home()),
        ("USER", user.name()),
        ("LOGNAME", user.name()),
        ("E2B_SANDBOX", "true"),
        ("E2B_SANDBOX_ID", &envd.sandbox_id),
    ];
    let given = envd.variables.iter().chain(&config.envs);
    let all = own.into_iter().chain(given.map(|(name, value)| (&**name, &**value)));
    all.map(|(name, value)| format!("{name}={value}")).collect()
}

fn end_event(status: ExitStatus) -> Bytes {
    let text = go::status_text(status);
    let end = proto(json!({
        "exitCode": status.code().unwrap_or(-1),
        "exited": status.code().is_some(),
        "status": text,
        "error": (!status.success()).then_some(&text),
    }));
    encode(&json!({ "event": { "end": end } }))
}
