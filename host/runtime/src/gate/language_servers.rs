//! The gate for language servers.

use std::sync::Arc;

use sandplug_sandbox::{
    Command, Failure, FailureKind, Result, SandboxPath, Signal, language_server::LanguageServer,
};

use super::{ProcessHandle, SandboxHandle, views::LanguageServerGate};
use crate::policy::Need;

/// A server, which is one of `limits.streams`.
pub struct ServerHandle {
    server: LanguageServer,
    process: ProcessHandle,
    sandbox: SandboxHandle,
}

impl LanguageServerGate<'_> {
    pub(crate) async fn start(
        self,
        sandbox: &SandboxHandle,
        argv: Vec<String>,
        root: SandboxPath,
    ) -> Result<ServerHandle> {
        let command = LanguageServer::command(argv, root.clone())
            .max_output(self.gate.processes().max_output());
        let process = self.gate.processes().spawn(sandbox, command).await?;
        let server =
            self.gate.wait(LanguageServer::connect(Arc::clone(process.observe()), root)).await?;
        Ok(ServerHandle { server, process, sandbox: sandbox.clone() })
    }

    /// The server, for one request.
    pub(crate) async fn admit_request<'a>(
        self,
        handle: &'a mut ServerHandle,
        method: &str,
        subject: &str,
    ) -> Result<&'a mut LanguageServer> {
        let target = format!("{method} {subject}");
        self.gate
            .admit("language-servers.request", Need::Processes, Some(handle.sandbox.id()), &target)
            .await?;
        Ok(&mut handle.server)
    }

    /// By a command, since the server could read it too.
    pub(crate) async fn read_source(self, handle: &ServerHandle, path: &str) -> Result<String> {
        let path = handle.server.locate(path)?;
        let command = Command::new(["cat", "--", path.as_str()])
            .max_output(self.gate.processes().max_output());
        let process = self.gate.processes().spawn(&handle.sandbox, command).await?;
        let output = self.gate.wait(process.observe().finish()).await?;
        self.gate.processes().note_exit(&process);
        if output.status.success() && output.dropped_bytes == 0 {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let message = format!("{path} is missing, or larger than `limits.output`; give its text");
        Err(Failure::new(FailureKind::NotFound, "language-server.file", message))
    }

    pub(crate) async fn stop(self, mut handle: ServerHandle) {
        if self.gate.wait(handle.server.stop()).await.is_ok() {
            self.gate.processes().note_exit(&handle.process);
        } else {
            // The call is cancelled, and must not wait.
            drop(
                self.gate
                    .owned
                    .finish(async move { handle.process.observe().signal(Signal::Kill).await }),
            );
        }
    }
}
