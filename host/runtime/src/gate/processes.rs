//! The gate for processes and terminals.

use std::{
    fmt::{self, Display},
    mem,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream};
use sandplug_sandbox::{Command, Failure, Process, ProcessInfo, Result, SessionSpec, Stdin};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{SandboxHandle, StreamSlot, views::ProcessGate};
use crate::{
    audit::{Outcome, Watch},
    error::cancelled,
    lock,
    policy::Need,
};

/// How long a cancelled call waits for its processes to be killed. The killing goes on after it.
const KILL_WAIT: Duration = Duration::from_secs(4);
const KILL_TIME: Duration = Duration::from_secs(10);
/// How long the trail waits to hear how a killed process ended.
const EXIT_WAIT: Duration = Duration::from_secs(1);
const KILLS_AT_ONCE: usize = 16;

/// A connection to a process or a terminal.
pub struct ProcessHandle {
    process: Arc<Process>,
    sandbox: String,
    /// Records its end, if there is a trail and starting it was an action of its own.
    watch: Option<Arc<Watch>>,
    _slot: StreamSlot,
}

impl ProcessHandle {
    fn new(process: Process, sandbox: &SandboxHandle, slot: StreamSlot) -> Self {
        Self { process: Arc::new(process), sandbox: sandbox.id().into(), watch: None, _slot: slot }
    }

    fn key(&self) -> (String, String) {
        (self.sandbox.clone(), self.process.id().into())
    }

    /// For reading and waiting, which were granted with the handle.
    pub(crate) fn observe(&self) -> &Arc<Process> {
        &self.process
    }
}

impl ProcessGate<'_> {
    pub(crate) fn max_output(self) -> usize {
        usize::try_from(self.gate.limits().output).unwrap_or(usize::MAX)
    }

    pub(crate) async fn spawn(
        self,
        sandbox: &SandboxHandle,
        command: Command,
    ) -> Result<ProcessHandle> {
        let terminal = command.terminal.is_some();
        let action = if terminal { "terminals.open" } else { "processes.start" };
        let (decision, line) = (self.gate.decide(need(terminal)), CommandLine(&command));
        self.gate
            .conclude_with(action, decision, Some(sandbox.id()), &line, || line.arguments())
            .await?;
        let mut handle = self.launch(sandbox, command).await?;
        if let Some(action) = self.gate.trail().take(action) {
            let process = Arc::clone(&handle.process);
            let watch = handle.watch.insert(Arc::new(action.watch(async move {
                let lost = |failure: Failure| Outcome::Unknown(Some(failure.code().into()));
                process.wait().await.map_or_else(lost, Outcome::Exited)
            })));
            let watch = Arc::downgrade(watch);
            lock(&self.gate.call).started.entry(handle.key()).and_modify(|it| it.1 = watch);
        }
        Ok(handle)
    }

    /// Starts a command of an action that has been admitted, as part of the call.
    pub(super) async fn launch(
        self,
        sandbox: &SandboxHandle,
        command: Command,
    ) -> Result<ProcessHandle> {
        let slot = self.gate.stream_slot()?;
        self.gate.live_call()?;

        let machine = Arc::clone(&sandbox.0);
        let mut starting = async move { machine.processes()?.spawn(&command).await }.boxed();
        let machine = Arc::clone(&sandbox.0);
        let Ok(started) = self.gate.wait((&mut starting).map(Ok)).await else {
            // It may have started already, and can be killed only once its id is known.
            let kill = async move { machine.processes()?.kill(starting.await?.id()).await };
            drop(self.gate.owned.finish(kill));
            return Err(cancelled());
        };
        let handle = ProcessHandle::new(started?, sandbox, slot);
        lock(&self.gate.call).started.insert(handle.key(), (machine, Weak::new()));
        Ok(handle)
    }

    pub(crate) async fn attach(
        self,
        sandbox: &SandboxHandle,
        id: &str,
        terminal: bool,
    ) -> Result<ProcessHandle> {
        let action = if terminal { "terminals.attach" } else { "processes.attach" };
        self.gate.admit(action, need(terminal), Some(sandbox.id()), &id).await?;
        let slot = self.gate.stream_slot()?;
        // Asking first keeps one grant from reaching, or disturbing, the other's processes.
        if !self.running(sandbox, terminal).await?.iter().any(|process| process.id == id) {
            return Err(Failure::no_such_process(id));
        }
        let process = self.gate.wait(sandbox.0.processes()?.attach(id, self.max_output())).await?;
        Ok(ProcessHandle::new(process, sandbox, slot))
    }

    pub(crate) async fn replay(self, sandbox: &SandboxHandle, id: &str) -> Result<ProcessHandle> {
        self.admit_by_id("processes.replay", sandbox, id).await?;
        let slot = self.gate.stream_slot()?;
        let process = self.gate.wait(sandbox.0.processes()?.replay(id, self.max_output())).await?;
        // No listing shows a terminal that has ended.
        if process.is_terminal() {
            self.gate.admit("terminals.replay", Need::Terminals, Some(sandbox.id()), &id).await?;
        }
        Ok(ProcessHandle::new(process, sandbox, slot))
    }

    pub(crate) async fn forget(self, sandbox: &SandboxHandle, id: &str) -> Result<()> {
        self.admit_by_id("processes.forget", sandbox, id).await?;
        self.gate.wait(sandbox.0.processes()?.forget(id)).await
    }

    pub(crate) async fn open_session(
        self,
        sandbox: &SandboxHandle,
        spec: &SessionSpec,
    ) -> Result<String> {
        self.gate.admit("sessions.open", Need::Processes, Some(sandbox.id()), &spec.cwd).await?;
        self.gate.wait(sandbox.0.processes()?.open_session(spec)).await
    }

    pub(crate) async fn close_session(self, sandbox: &SandboxHandle, id: &str) -> Result<()> {
        self.gate.admit("sessions.close", Need::Processes, Some(sandbox.id()), &id).await?;
        self.gate.wait(sandbox.0.processes()?.close_session(id)).await
    }

    pub(crate) async fn list(
        self,
        sandbox: &SandboxHandle,
        terminals: bool,
    ) -> Result<Vec<ProcessInfo>> {
        let action = if terminals { "terminals.list" } else { "processes.list" };
        self.gate.admit(action, need(terminals), Some(sandbox.id()), &"").await?;
        self.running(sandbox, terminals).await
    }

    /// The process, for an action that affects it.
    pub(crate) async fn control<'a>(
        self,
        action: &'static str,
        handle: &'a ProcessHandle,
    ) -> Result<&'a Process> {
        let process = &*handle.process;
        self.gate
            .admit(action, need(process.is_terminal()), Some(&handle.sandbox), &process.id())
            .await?;
        Ok(process)
    }

    pub(crate) async fn write_input(self, handle: &ProcessHandle, bytes: Vec<u8>) -> Result<()> {
        let (process, sandbox) = (&*handle.process, Some(handle.sandbox.as_str()));
        let decision = self.gate.decide(need(process.is_terminal()));
        let arguments = || json!({ "input": String::from_utf8_lossy(&bytes) });
        self.gate
            .conclude_with("processes.write", decision, sandbox, &process.id(), arguments)
            .await?;
        self.gate.wait(process.write(bytes)).await
    }

    /// The process, to read or wait for. That is a use of its sandbox, though no new decision.
    pub(crate) fn follow(self, handle: &ProcessHandle) -> &Arc<Process> {
        self.gate.owned.renewals.note_use(&handle.sandbox);
        &handle.process
    }

    /// Spares a process that has ended, and what it left running, if the call is cancelled.
    pub(crate) fn note_exit(self, handle: &ProcessHandle) {
        lock(&self.gate.call).started.remove(&handle.key());
        handle.watch.iter().for_each(|watch| watch.stop());
    }

    pub(super) async fn kill_started(self) {
        let started = mem::take(&mut lock(&self.gate.call).started);
        // Now, before the cancelled plugin drops its handles.
        let started: Vec<_> = started
            .into_iter()
            .map(|((_, id), (sandbox, watch))| (id, sandbox, watch.upgrade()))
            .collect();
        let owned = Arc::clone(&self.gate.owned);
        let killing = self.gate.owned.finish(async move {
            let kills = stream::iter(started).for_each_concurrent(KILLS_AT_ONCE, |started| async {
                let (id, sandbox, watch) = started;
                owned.trail.note("processes.clean-up", Some(sandbox.id()), &id);
                let kill = async { sandbox.processes()?.kill(&id).await };
                let outcome = timeout(KILL_TIME, owned.host.stalls.watch(kill)).await;
                if !matches!(outcome, Ok(Ok(()))) {
                    tracing::warn!(?outcome, "cannot kill a process of a cancelled call");
                } else if let Some(watch) = watch {
                    let _ = timeout(EXIT_WAIT, watch.ended()).await;
                }
            });
            kills.await;
            Ok(())
        });
        let _ = timeout(KILL_WAIT, killing).await;
    }

    /// Admits an action on a process that could turn out to be a running terminal.
    async fn admit_by_id(
        self,
        action: &'static str,
        sandbox: &SandboxHandle,
        id: &str,
    ) -> Result<()> {
        let mut decision = self.gate.decide(Need::Processes);
        if decision.is_ok()
            && let Err(denial) = self.gate.decide(Need::Terminals)
            && self.running(sandbox, true).await?.iter().any(|terminal| terminal.id == id)
        {
            decision = Err(denial);
        }
        self.gate.conclude(action, decision, Some(sandbox.id()), &id).await
    }

    async fn running(self, sandbox: &SandboxHandle, terminals: bool) -> Result<Vec<ProcessInfo>> {
        let mut running = self.gate.wait(sandbox.0.processes()?.list()).await?;
        running.retain(|process| process.terminal == terminals);
        Ok(running)
    }
}

fn need(terminal: bool) -> Need<'static> {
    if terminal { Need::Terminals } else { Need::Processes }
}

/// A command's arguments as a JSON array, which no argument can be mistaken in.
struct CommandLine<'a>(&'a Command);

impl CommandLine<'_> {
    fn arguments(&self) -> Value {
        let Command { env, cwd, user, stdin, session, .. } = self.0;
        let stdin = match stdin {
            Stdin::Bytes(bytes) => Some(String::from_utf8_lossy(bytes)),
            _ => None,
        };
        json!({ "argv": self.0.argv(), "cwd": cwd.as_str(), "env": env, "user": user, "stdin": stdin, "session": session })
    }
}

impl Display for CommandLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::from(self.0.argv()).fmt(f)
    }
}
