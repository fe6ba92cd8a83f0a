//! `services`: what only some vendors' sandboxes can do.

use sandplug_sandbox::{PortUrl, Service};
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, checked_answer, parse_json, wit::services as wit};
use crate::gate::SandboxHandle;

type Sandbox = Resource<SandboxHandle>;

impl InstanceState {
    async fn serve(
        &mut self,
        action: &'static str,
        sandbox: Sandbox,
        request: Service,
    ) -> HostResult<String> {
        checked_answer(
            self.gate.platform().service(action, self.table.get(&sandbox)?, request).await?,
        )
    }
}

impl wit::Host for InstanceState {
    async fn docker_status(&mut self, sandbox: Sandbox, wait_millis: u32) -> HostResult<String> {
        self.serve("services.docker-status", sandbox, Service::DockerStatus { wait_millis }).await
    }

    async fn pull_volume(
        &mut self,
        sandbox: Sandbox,
        volume: String,
        request_id: String,
        wait_millis: u32,
    ) -> HostResult<String> {
        self.serve(
            "services.pull-volume",
            sandbox,
            Service::PullVolume { volume, request_id, wait_millis },
        )
        .await
    }

    async fn list_variables(&mut self, sandbox: Sandbox) -> HostResult<String> {
        self.serve("services.list-variables", sandbox, Service::ListVariables).await
    }

    async fn measure(&mut self, sandbox: Sandbox) -> HostResult<String> {
        self.serve("services.measure", sandbox, Service::Measure).await
    }

    async fn concatenate(
        &mut self,
        sandbox: Sandbox,
        sources: Vec<String>,
        destination: String,
    ) -> HostResult<String> {
        self.serve("services.concatenate", sandbox, Service::Concatenate { sources, destination })
            .await
    }

    async fn list_attached_secrets(&mut self, sandbox: Sandbox) -> HostResult<String> {
        self.serve("services.list-attached-secrets", sandbox, Service::ListAttachedSecrets).await
    }

    async fn attach_secrets(&mut self, sandbox: Sandbox, names: Vec<String>) -> HostResult<String> {
        self.serve("services.attach-secrets", sandbox, Service::AttachSecrets { names }).await
    }

    async fn list_exposed_ports(&mut self, sandbox: Sandbox) -> HostResult<String> {
        self.serve("services.list-exposed-ports", sandbox, Service::ListExposedPorts).await
    }

    async fn unexpose_port(&mut self, sandbox: Sandbox, port: u16) -> HostResult<String> {
        self.serve("services.unexpose-port", sandbox, Service::UnexposePort { port }).await
    }

    async fn list_desktop_helpers(&mut self, sandbox: Sandbox) -> HostResult<String> {
        self.serve("services.list-desktop-helpers", sandbox, Service::ListDesktopHelpers).await
    }

    async fn restart_desktop_helper(
        &mut self,
        sandbox: Sandbox,
        name: String,
    ) -> HostResult<String> {
        self.serve(
            "services.restart-desktop-helper",
            sandbox,
            Service::RestartDesktopHelper { name },
        )
        .await
    }

    async fn read_desktop_helper_log(
        &mut self,
        sandbox: Sandbox,
        name: String,
        stderr: bool,
    ) -> HostResult<String> {
        self.serve(
            "services.read-desktop-helper-log",
            sandbox,
            Service::ReadDesktopHelperLog { name, stderr },
        )
        .await
    }

    async fn read_node_tree(
        &mut self,
        sandbox: Sandbox,
        scope: String,
        pid: Option<u32>,
        max_depth: Option<u32>,
    ) -> HostResult<String> {
        self.serve(
            "services.read-node-tree",
            sandbox,
            Service::ReadNodeTree { scope, pid, max_depth },
        )
        .await
    }

    async fn find_nodes(
        &mut self,
        sandbox: Sandbox,
        scope: String,
        pid: Option<u32>,
        role: Option<String>,
        name: Option<String>,
    ) -> HostResult<String> {
        self.serve("services.find-nodes", sandbox, Service::FindNodes { scope, pid, role, name })
            .await
    }

    async fn focus_node(&mut self, sandbox: Sandbox, id: String) -> HostResult<String> {
        self.serve("services.focus-node", sandbox, Service::FocusNode { id }).await
    }

    async fn invoke_node(
        &mut self,
        sandbox: Sandbox,
        id: String,
        action: Option<String>,
    ) -> HostResult<String> {
        self.serve("services.invoke-node", sandbox, Service::InvokeNode { id, action }).await
    }

    async fn set_node_value(
        &mut self,
        sandbox: Sandbox,
        id: String,
        value: String,
    ) -> HostResult<String> {
        self.serve("services.set-node-value", sandbox, Service::SetNodeValue { id, value }).await
    }

    async fn start_recording(
        &mut self,
        sandbox: Sandbox,
        label: Option<String>,
    ) -> HostResult<String> {
        self.serve("services.start-recording", sandbox, Service::StartRecording { label }).await
    }

    async fn stop_recording(&mut self, sandbox: Sandbox, id: String) -> HostResult<String> {
        self.serve("services.stop-recording", sandbox, Service::StopRecording { id }).await
    }

    async fn list_recordings(&mut self, sandbox: Sandbox) -> HostResult<String> {
        self.serve("services.list-recordings", sandbox, Service::ListRecordings).await
    }

    async fn get_recording(&mut self, sandbox: Sandbox, id: String) -> HostResult<String> {
        self.serve("services.get-recording", sandbox, Service::GetRecording { id }).await
    }

    async fn delete_recording(&mut self, sandbox: Sandbox, id: String) -> HostResult<String> {
        self.serve("services.delete-recording", sandbox, Service::DeleteRecording { id }).await
    }

    async fn mcp(&mut self, sandbox: Sandbox, servers: Option<String>) -> HostResult<wit::PortUrl> {
        let servers = servers.as_deref().map(parse_json).transpose()?;
        let PortUrl { url, headers, .. } =
            self.gate.platform().mcp(self.table.get(&sandbox)?, servers).await?;
        Ok(wit::PortUrl { url, headers })
    }
}
