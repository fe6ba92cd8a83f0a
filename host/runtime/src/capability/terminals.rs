//! `terminals`: programs on a pseudo-terminal.

use sandplug_sandbox::{Terminal, TerminalSize};
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, command::CommandDraft, wit::terminals as wit};
use crate::gate::{ProcessHandle, SandboxHandle};

impl wit::Host for InstanceState {
    async fn open(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        command: Resource<CommandDraft>,
        options: Resource<Terminal>,
    ) -> HostResult<Resource<ProcessHandle>> {
        let terminal = self.table.delete(options)?;
        let command = self.take(command)?.terminal(terminal);
        let process = self.gate.processes().spawn(self.table.get(&sandbox)?, command).await?;
        Ok(self.add(process)?)
    }

    async fn resize(
        &mut self,
        terminal: Resource<ProcessHandle>,
        rows: u16,
        cols: u16,
    ) -> HostResult<()> {
        let terminal =
            self.gate.processes().control("terminals.resize", self.table.get(&terminal)?).await?;
        Ok(self.gate.wait(terminal.resize(TerminalSize { rows, cols })).await?)
    }

    async fn attach(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        id: String,
    ) -> HostResult<Resource<ProcessHandle>> {
        let terminal = self.gate.processes().attach(self.table.get(&sandbox)?, &id, true).await?;
        Ok(self.add(terminal)?)
    }

    async fn list_terminals(
        &mut self,
        sandbox: Resource<SandboxHandle>,
    ) -> HostResult<Vec<wit::ProcessInfo>> {
        let running = self.gate.processes().list(self.table.get(&sandbox)?, true).await?;
        Ok(running.into_iter().map(Into::into).collect())
    }
}

impl wit::HostTerminalOptions for InstanceState {
    async fn new(&mut self, rows: u16, cols: u16) -> wasmtime::Result<Resource<Terminal>> {
        self.add(Terminal::new(rows, cols))
    }

    async fn set_raw(&mut self, options: Resource<Terminal>, raw: bool) -> wasmtime::Result<()> {
        self.table.get_mut(&options)?.raw = raw;
        Ok(())
    }

    async fn drop(&mut self, options: Resource<Terminal>) -> wasmtime::Result<()> {
        self.release(options)
    }
}
