//! `processes`: running programs.

use sandplug_sandbox::{ExitStatus, Output, ProcessEvent, ProcessInfo, Signal};
use wasmtime::component::Resource;

use super::{
    HostResult, InstanceState, check_transfer, command::CommandDraft, read_limit,
    waiting::Waitable, wit::processes as wit,
};
use crate::gate::{Gate, ProcessHandle, SandboxHandle};

impl wit::Host for InstanceState {
    async fn run(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        command: Resource<CommandDraft>,
    ) -> HostResult<wit::Output> {
        let command = self.take(command)?;
        let process = self.gate.processes().spawn(self.table.get(&sandbox)?, command).await?;
        finish(&self.gate, &process).await
    }

    async fn spawn(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        command: Resource<CommandDraft>,
    ) -> HostResult<Resource<ProcessHandle>> {
        let command = self.take(command)?;
        let process = self.gate.processes().spawn(self.table.get(&sandbox)?, command).await?;
        Ok(self.add(process)?)
    }

    async fn attach(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        id: String,
    ) -> HostResult<Resource<ProcessHandle>> {
        let process = self.gate.processes().attach(self.table.get(&sandbox)?, &id, false).await?;
        Ok(self.add(process)?)
    }

    async fn replay(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        id: String,
    ) -> HostResult<Resource<ProcessHandle>> {
        let process = self.gate.processes().replay(self.table.get(&sandbox)?, &id).await?;
        Ok(self.add(process)?)
    }

    async fn forget(&mut self, sandbox: Resource<SandboxHandle>, id: String) -> HostResult<()> {
        Ok(self.gate.processes().forget(self.table.get(&sandbox)?, &id).await?)
    }

    async fn list_processes(
        &mut self,
        sandbox: Resource<SandboxHandle>,
    ) -> HostResult<Vec<wit::ProcessInfo>> {
        let running = self.gate.processes().list(self.table.get(&sandbox)?, false).await?;
        Ok(running.into_iter().map(Into::into).collect())
    }
}

impl wit::HostProcess for InstanceState {
    async fn id(&mut self, process: Resource<ProcessHandle>) -> wasmtime::Result<String> {
        Ok(self.table.get(&process)?.observe().id().into())
    }

    async fn read(
        &mut self,
        process: Resource<ProcessHandle>,
        max_bytes: u32,
        wait_millis: u32,
    ) -> HostResult<Option<wit::ProcessEvent>> {
        let process = self.table.get(&process)?;
        let next = self.gate.processes().follow(process).read(read_limit(max_bytes));
        let event = self.gate.wait_up_to(wait_millis, next).await?;
        if let Some(ProcessEvent::Exited(_)) = event {
            self.gate.processes().note_exit(process);
        }
        Ok(event.map(Into::into))
    }

    async fn write(&mut self, process: Resource<ProcessHandle>, bytes: Vec<u8>) -> HostResult<()> {
        check_transfer(bytes.len())?;
        Ok(self.gate.processes().write_input(self.table.get(&process)?, bytes).await?)
    }

    async fn close_stdin(&mut self, process: Resource<ProcessHandle>) -> HostResult<()> {
        let process = self
            .gate
            .processes()
            .control("processes.close-stdin", self.table.get(&process)?)
            .await?;
        Ok(self.gate.wait(process.close_stdin()).await?)
    }

    async fn send_signal(
        &mut self,
        process: Resource<ProcessHandle>,
        signal: wit::Signal,
    ) -> HostResult<()> {
        let process =
            self.gate.processes().control("processes.signal", self.table.get(&process)?).await?;
        Ok(self.gate.wait(process.signal(signal.into())).await?)
    }

    async fn wait(
        &mut self,
        process: Resource<ProcessHandle>,
        wait_millis: u32,
    ) -> HostResult<Option<wit::ExitStatus>> {
        let process = self.table.get(&process)?;
        let status =
            self.gate.wait_up_to(wait_millis, self.gate.processes().follow(process).wait()).await?;
        Ok(status.inspect(|_| self.gate.processes().note_exit(process)).map(Into::into))
    }

    async fn finish(&mut self, process: Resource<ProcessHandle>) -> HostResult<wit::Output> {
        finish(&self.gate, self.table.get(&process)?).await
    }

    async fn detach(&mut self, process: Resource<ProcessHandle>) -> wasmtime::Result<()> {
        self.table.get(&process)?.observe().detach();
        Ok(())
    }

    async fn subscribe(
        &mut self,
        process: Resource<ProcessHandle>,
    ) -> wasmtime::Result<Resource<Waitable>> {
        let process = self.gate.processes().follow(self.table.get(&process)?);
        self.add(Waitable::on(process, |process| async move { process.readable().await }))
    }

    async fn subscribe_exit(
        &mut self,
        process: Resource<ProcessHandle>,
    ) -> wasmtime::Result<Resource<Waitable>> {
        let process = self.gate.processes().follow(self.table.get(&process)?);
        self.add(Waitable::on(process, |process| async move { drop(process.wait().await) }))
    }

    async fn drop(&mut self, process: Resource<ProcessHandle>) -> wasmtime::Result<()> {
        self.release(process)
    }
}

async fn finish(gate: &Gate, process: &ProcessHandle) -> HostResult<wit::Output> {
    let Output { status, stdout, stderr, dropped_bytes, interrupted, .. } =
        gate.wait(gate.processes().follow(process).finish()).await?;
    gate.processes().note_exit(process);
    Ok(wit::Output { status: status.into(), stdout, stderr, dropped_bytes, interrupted })
}

impl From<ExitStatus> for wit::ExitStatus {
    fn from(ExitStatus { code, signal, timed_out }: ExitStatus) -> Self {
        Self { code, signal, timed_out }
    }
}

impl From<ProcessEvent> for wit::ProcessEvent {
    fn from(event: ProcessEvent) -> Self {
        match event {
            ProcessEvent::Stdout(bytes) => Self::Stdout(bytes.into()),
            ProcessEvent::Stderr(bytes) => Self::Stderr(bytes.into()),
            ProcessEvent::Dropped(count) => Self::Dropped(count),
            ProcessEvent::Interrupted => Self::Interrupted,
            ProcessEvent::Exited(status) => Self::Exited(status.into()),
        }
    }
}

impl From<ProcessInfo> for wit::ProcessInfo {
    fn from(ProcessInfo { id, argv, session, .. }: ProcessInfo) -> Self {
        Self { id, argv, session }
    }
}

impl From<wit::Signal> for Signal {
    fn from(signal: wit::Signal) -> Self {
        match signal {
            wit::Signal::Hangup => Self::Hangup,
            wit::Signal::Interrupt => Self::Interrupt,
            wit::Signal::Quit => Self::Quit,
            wit::Signal::Kill => Self::Kill,
            wit::Signal::User1 => Self::User1,
            wit::Signal::User2 => Self::User2,
            wit::Signal::Terminate => Self::Terminate,
        }
    }
}
