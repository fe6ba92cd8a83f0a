//! The gate for the desktop. Whoever can type into it can run anything, so it needs `[processes]`.

use std::sync::Arc;

use sandplug_sandbox::{Desktop, Failure, FailureKind, Result, desktop};
use serde_json::{Value, json};

use super::{SandboxHandle, views::DesktopGate};
use crate::policy::Need;

impl DesktopGate<'_> {
    /// The approver sees `arguments`. The trail does not, as it does not see a command's input.
    pub(crate) async fn admit(
        self,
        action: &'static str,
        sandbox: &SandboxHandle,
        arguments: Value,
    ) -> Result<Arc<dyn Desktop>> {
        let decision = self.gate.decide(Need::Processes);
        self.gate.conclude_with(action, decision, Some(sandbox.id()), &"", || arguments).await?;
        sandbox.0.desktop()
    }

    pub(crate) async fn launch(self, sandbox: &SandboxHandle, argv: &[String]) -> Result<()> {
        let (decision, line) = (self.gate.decide(Need::Processes), argv.join(" "));
        self.gate
            .conclude_with("desktop.launch", decision, Some(sandbox.id()), &line, || json!(argv))
            .await?;
        self.gate.wait(sandbox.0.desktop()?.size()).await?.ok_or_else(desktop::not_running)?;
        if self
            .gate
            .wait(sandbox.0.processes()?.run(&desktop::launcher(argv)))
            .await?
            .status
            .success()
        {
            return Ok(());
        }
        let message = format!("the sandbox has no program for `{line:.100}`");
        Err(Failure::new(FailureKind::NotFound, "desktop.program", message))
    }
}
