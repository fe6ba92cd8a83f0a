//! The gate for the servers in a sandbox.

use sandplug_sandbox::{PortUrl, Ports, Result};

use super::{SandboxHandle, views::PortGate};
use crate::policy::Need;

impl PortGate<'_> {
    pub(crate) async fn admit<'a>(
        self,
        action: &'static str,
        sandbox: &'a SandboxHandle,
        port: Option<u16>,
    ) -> Result<&'a dyn Ports> {
        let port = port.map(|port| port.to_string()).unwrap_or_default();
        self.gate.admit(action, Need::Ports, Some(sandbox.id()), &port).await?;
        sandbox.0.ports()
    }

    pub(crate) async fn url(self, sandbox: &SandboxHandle, port: u16) -> Result<PortUrl> {
        let way =
            self.gate.wait(self.admit("ports.url", sandbox, Some(port)).await?.url(port)).await?;
        Ok(self.gate.http().note_preview(sandbox, way))
    }
}
