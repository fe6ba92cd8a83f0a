//! A sandbox's commands, terminals, shell sessions and cells.

mod control;
mod follower;
mod interpreter;
mod terminal;
mod wire;
mod wrapper;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use reqwest::Method;
use sandplug_remote::{finding::LOADER_VARIABLES, http::Replay};
use sandplug_sandbox::{
    Attachment, Command, Failure, FailureKind, Output, ProcessControl, ProcessEvent, ProcessInfo,
    Processes, Program, Result, SandboxPath, SessionSpec, Signal, async_trait, check_env,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub(crate) use self::interpreter::{NO_KERNEL, shared_context};
pub use self::terminal::TerminalSocket;
use self::{
    control::Control,
    follower::Follower,
    wire::{Listing, Record},
};
use crate::{
    http::{DAYTONA, Error, without_nulls},
    toolbox::Toolbox,
};

const ROUTE: &str = "/processes";
/// A command that ends this soon comes back whole in the answer to its start.
const HOLD: Duration = Duration::from_millis(50);
const UTILITY_HOLD: Duration = Duration::from_secs(10);
const MAX_UTILITY_BYTES: usize = 32 << 20;

/// The commands of a Daytona sandbox. Most of its methods come from [`Processes`].
#[derive(Clone)]
pub struct DaytonaProcesses {
    toolbox: Toolbox,
}

impl DaytonaProcesses {
    pub(crate) fn new(toolbox: Toolbox) -> Self {
        Self { toolbox }
    }

    /// Opens the WebSocket of a running terminal, on which a keystroke costs no request.
    ///
    /// With `replay` its output comes from the start. Unlike an attached
    /// [`Process`](sandplug_sandbox::Process), it does not resume after a cut.
    pub async fn terminal_socket(&self, id: &str, replay: bool) -> Result<TerminalSocket> {
        let (process, record) = self.find(id).await?;
        TerminalSocket::open(&process, &record, replay).await
    }

    /// Runs one of the sandbox's own programs for the client, unlisted and in English.
    ///
    /// Output past 32 MiB is dropped, and ends the program.
    pub(crate) async fn utility(&self, argv: &[&str]) -> Result<Output> {
        let timeout_ms = u32::try_from(self.toolbox.api.timeout.as_millis()).unwrap_or(u32::MAX);
        let argv = [&["/usr/bin/env", "-i", "LC_ALL=C", "PATH=/usr/bin:/bin"], argv].concat();
        let env = BTreeMap::from(LOADER_VARIABLES.map(|name| (name, "")));
        let body = json!({ "kind": "exec", "argv": argv, "cwd": "/", "env": env, "timeoutMs": timeout_ms });
        let (process, record) = self.post(body, UTILITY_HOLD).await?;
        let mut events = Follower::from_start(process.clone(), record)?.into_events();
        let mut output = Output::default();
        while let Some(event) = events.next().await {
            match event? {
                _ if output.stdout.len() + output.stderr.len() > MAX_UTILITY_BYTES => {
                    output.dropped_bytes = 1;
                    return process.delete().await.and(Ok(output));
                }
                ProcessEvent::Stdout(bytes) => output.stdout.extend_from_slice(&bytes),
                ProcessEvent::Stderr(bytes) => output.stderr.extend_from_slice(&bytes),
                ProcessEvent::Dropped(_) | ProcessEvent::Interrupted => output.interrupted = true,
                ProcessEvent::Exited(status) => {
                    output.status = status;
                    break;
                }
            }
        }
        Ok(output)
    }

    pub(crate) async fn update_env(
        &self,
        changes: &BTreeMap<String, Option<String>>,
    ) -> Result<()> {
        let (mut env, mut unset) = (BTreeMap::new(), Vec::new());
        for (name, value) in changes {
            env.insert(name.clone(), value.clone().unwrap_or_default());
            let marker = format!("{}{name}", wrapper::REMOVED);
            match value {
                Some(_) => unset.push(marker),
                None => drop(env.insert(marker, "1".into())),
            }
        }
        check_env(&env)?;
        let request = self.toolbox.request(Method::POST, "/env");
        let request = request.json(&json!({ "env": env, "unset": unset }));
        match self.toolbox.call(request, Replay::Safe).await {
            Ok(IgnoredAny) => Ok(()),
            Err(Error::Refused(refusal)) if refusal.status == 400 => {
                let message = format!("Daytona refused the variables: {}", refusal.message);
                Err(Failure::invalid("env.invalid", message))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A start is never repeated: the first may have run.
    async fn post(&self, body: Value, hold: Duration) -> Result<(Control, Record), Error> {
        let mut request = self.toolbox.request(Method::POST, ROUTE).json(&without_nulls(body));
        let hold = hold.min(self.toolbox.api.timeout / 2).as_millis();
        if hold > 0 {
            request = request.query(&[("waitMs", hold.to_string().as_str()), ("logs", "base64")]);
        }
        let record: Record = self.toolbox.call(request, Replay::Unsafe).await?;
        let process = Control::new(&self.toolbox, &record.id);
        Ok((process.ok_or_else(|| DAYTONA.malformed("an id in an unexpected format"))?, record))
    }

    /// Like [`post`](Self::post), and finds out why a start failed, which Daytona says only in words.
    async fn launch(
        &self,
        body: Value,
        hold: Duration,
        cwd: &SandboxPath,
        user: Option<&str>,
    ) -> Result<(Control, Record)> {
        let failure = match self.post(body, hold).await {
            Ok((_, record)) if record.never_ran() => {
                let message =
                    "the sandbox could not start the command; its template needs /bin/bash";
                Failure::new(FailureKind::Failed, "process.start", message)
            }
            Err(error) if error.status() == Some(400) => error.into(),
            started => return Ok(started?),
        };
        if self.says_no(&["test", "-d", &format!("{cwd}/.")]).await? {
            let message =
                format!("cannot run a command in {cwd}: it is not a folder, or cannot be entered");
            return Err(Failure::invalid("command.cwd", message));
        }
        if let Some(user) = user
            && self.says_no(&["id", "--", user]).await?
        {
            let message = format!("the sandbox has no user `{user:.64}`");
            return Err(Failure::invalid("user.unknown", message));
        }
        Err(failure)
    }

    async fn says_no(&self, argv: &[&str]) -> Result<bool> {
        Ok(Box::pin(self.utility(argv)).await?.status.code == Some(1))
    }

    async fn find(&self, id: &str) -> Result<(Control, Record)> {
        let missing = || Failure::no_such_process(id);
        let process = Control::new(&self.toolbox, id).ok_or_else(missing)?;
        let record = process.record().await?;
        let record = record.filter(|record| matches!(record.kind.as_str(), "exec" | "pty"));
        Ok((process, record.ok_or_else(missing)?))
    }
}

#[async_trait]
impl Processes for DaytonaProcesses {
    async fn start(&self, command: &Command) -> Result<Attachment> {
        let terminal =
            command.terminal.map(|it| json!({ "cols": it.size.cols, "rows": it.size.rows }));
        let mut env = wrapper::variables(&command.env);
        if terminal.is_some() {
            env.entry("TERM".into()).or_insert("xterm-256color");
        }
        let body = json!({
            "kind": if terminal.is_some() { "pty" } else { "exec" },
            "argv": wrapper::wrap(command),
            "cwd": command.cwd.as_str(),
            "env": (!env.is_empty()).then_some(env),
            "user": command.user,
            "stdin": if command.takes_input() { "open" } else { "closed" },
            "terminal": terminal,
            "timeoutMs": command.timeout.map(millis),
            "keepLogs": keep_logs(command),
        });
        let hold = if command.takes_input() { Duration::ZERO } else { HOLD };
        let starting = self.launch(body, hold, &command.cwd, command.user.as_deref());
        let (process, record) = DAYTONA.start_in_time(command.timeout, starting).await?;
        let mut follower = Follower::from_start(process.clone(), record)?;
        if let Some(timeout) = command.timeout {
            follower.expect_end_in(timeout);
        }
        follower.await_raw_mode().await?;
        Ok(attachment(process, command.terminal.is_some(), follower))
    }

    async fn connect(&self, id: &str) -> Result<Attachment> {
        let (process, record) = self.find(id).await?;
        if record.has_ended() {
            return Err(Failure::no_such_process(id));
        }
        let is_terminal = record.is_terminal();
        Ok(attachment(process.clone(), is_terminal, Follower::at(process, record.last_cursor)))
    }

    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        let request = self.toolbox.request(Method::GET, ROUTE).query(&[("state", "running")]);
        let Listing { items } = self.toolbox.call(request, Replay::Safe).await?;
        Ok(items.into_iter().filter(|it| !it.has_ended()).filter_map(Record::into_info).collect())
    }

    async fn kill(&self, id: &str) -> Result<()> {
        match Control::new(&self.toolbox, id) {
            Some(process) => process.signal(Signal::Kill).await,
            None => Ok(()),
        }
    }

    fn can_replay(&self) -> bool {
        true
    }

    async fn rewind(&self, id: &str) -> Result<Attachment> {
        let (process, record) = self.find(id).await?;
        let is_terminal = record.is_terminal();
        Ok(attachment(process.clone(), is_terminal, Follower::from_start(process, record)?))
    }

    async fn forget(&self, id: &str) -> Result<()> {
        match self.find(id).await {
            Ok((process, _)) => process.delete().await,
            Err(failure) if failure.code() == "process.not-found" => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    async fn open_session(&self, spec: &SessionSpec) -> Result<String> {
        check_env(&spec.env)?;
        let (cwd, env) = (spec.cwd.as_str(), wrapper::variables(&spec.env));
        let body = json!({ "kind": "session", "shell": "bash", "cwd": cwd, "env": env });
        let (session, _) = self.launch(body, Duration::ZERO, &spec.cwd, None).await?;
        if let Err(failure) = self.run(&Command::shell(wrapper::PRELUDE).session(&session.id)).await
        {
            let _ = session.delete().await;
            return Err(failure);
        }
        Ok(session.id)
    }

    async fn start_in_session(&self, session: &str, command: &Command) -> Result<Attachment> {
        let missing = || Failure::no_such_session(session);
        let (Program::Shell { script, .. }, Some(_)) =
            (&command.program, Control::new(&self.toolbox, session))
        else {
            return Err(missing());
        };
        let body = json!({
            "kind": "exec",
            "sessionId": session,
            // Daytona takes an empty script for a missing one.
            "shellCommand": if script.is_empty() { ":" } else { script },
            "timeoutMs": command.timeout.map(millis),
            "keepLogs": keep_logs(command),
        });
        let starting = async {
            match self.post(body, HOLD).await {
                Err(error) if error.code().starts_with("SESSION_") => Err(missing()),
                started => Ok(started?),
            }
        };
        let (process, record) = DAYTONA.start_in_time(command.timeout, starting).await?;
        let mut follower = Follower::from_start(process.clone(), record)?;
        if let Some(timeout) = command.timeout {
            follower.expect_end_in(timeout);
        }
        Ok(attachment(process, false, follower))
    }

    async fn close_session(&self, id: &str) -> Result<()> {
        let Some(session) = Control::new(&self.toolbox, id) else { return Ok(()) };
        match session.record().await? {
            Some(record) if record.kind == "session" => session.delete().await,
            _ => Ok(()),
        }
    }
}

fn attachment(process: Control, is_terminal: bool, follower: Follower) -> Attachment {
    Attachment::new(process.id.clone(), is_terminal, follower.into_events(), Arc::new(process))
}

/// Rounded up, since zero would mean none.
fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX).min(i64::MAX as u64)
}

fn keep_logs(command: &Command) -> &'static str {
    if command.retain { "until_cleanup" } else { "on_exit_ttl" }
}
