//! `ports`: reaching a sandbox's servers.

use sandplug_sandbox::PortUrl;
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, millis, wit::ports as wit};
use crate::gate::SandboxHandle;

impl wit::Host for InstanceState {
    async fn list_ports(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<Vec<u16>> {
        let ports = self.gate.ports().admit("ports.list", self.table.get(&sandbox)?, None).await?;
        Ok(self.gate.wait(ports.list()).await?)
    }

    async fn wait_for_port(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        port: u16,
        wait_millis: u32,
    ) -> HostResult<bool> {
        let ports =
            self.gate.ports().admit("ports.wait", self.table.get(&sandbox)?, Some(port)).await?;
        Ok(self.gate.wait(ports.wait(port, millis(wait_millis))).await?)
    }

    async fn url_of(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        port: u16,
    ) -> HostResult<wit::PortUrl> {
        let PortUrl { url, headers, .. } =
            self.gate.ports().url(self.table.get(&sandbox)?, port).await?;
        Ok(wit::PortUrl { url, headers })
    }
}
