//! The gate for git. One operation is one action, however many commands it takes.

use sandplug_sandbox::{
    Attachment, Command, Output, ProcessInfo, Processes, Result, SandboxPath, async_trait, git::Git,
};
use serde_json::Value;

use super::{Gate, SandboxHandle, views::GitGate};
use crate::policy::Need;

/// A repository, for the one operation that was admitted.
pub(crate) struct Repository<'a> {
    gate: &'a Gate,
    sandbox: &'a SandboxHandle,
    folder: SandboxPath,
}

impl<'a> GitGate<'a> {
    pub(crate) async fn repository(
        self,
        action: &'static str,
        sandbox: &'a SandboxHandle,
        path: &str,
        arguments: Value,
    ) -> Result<Repository<'a>> {
        let (folder, decision) = (SandboxPath::parse(path)?, self.gate.decide(Need::Processes));
        let keys = ["url", "remote", "branch", "key"].into_iter();
        let named = keys.filter_map(|key| arguments.get(key)?.as_str());
        let target = [folder.as_str()].into_iter().chain(named).collect::<Vec<_>>().join(" ");
        self.gate
            .conclude_with(action, decision, Some(sandbox.id()), &target, || arguments)
            .await?;
        Ok(Repository { gate: self.gate, sandbox, folder })
    }
}

impl Repository<'_> {
    pub(crate) fn git(&self) -> Git<'_> {
        Git::new(self, self.folder.clone())
    }
}

/// Makes git's commands part of the call, so that cancelling it kills them.
#[async_trait]
impl Processes for Repository<'_> {
    async fn run(&self, command: &Command) -> Result<Output> {
        let process = self.gate.processes().launch(self.sandbox, command.clone()).await?;
        let output = self.gate.wait(process.observe().finish()).await;
        output.inspect(|_| self.gate.processes().note_exit(&process))
    }

    async fn start(&self, command: &Command) -> Result<Attachment> {
        self.sandbox.0.processes()?.start(command).await
    }

    async fn connect(&self, id: &str) -> Result<Attachment> {
        self.sandbox.0.processes()?.connect(id).await
    }

    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        self.sandbox.0.processes()?.list().await
    }

    async fn kill(&self, id: &str) -> Result<()> {
        self.sandbox.0.processes()?.kill(id).await
    }
}
