//! `lifecycle`: resting, resuming and changing a sandbox.

use sandplug_sandbox::{SandboxState, Timers};
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, millis, seconds, wit::lifecycle as wit};
use crate::gate::SandboxHandle;

impl wit::Host for InstanceState {
    async fn pause(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<()> {
        Ok(self.gate.lifecycle().pause(self.table.get(&sandbox)?).await?)
    }

    async fn stop(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<()> {
        Ok(self.gate.lifecycle().stop(self.table.get(&sandbox)?).await?)
    }

    async fn resume(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        lifetime: Option<u32>,
    ) -> HostResult<()> {
        Ok(self.gate.lifecycle().resume(self.table.get(&sandbox)?, lifetime.map(seconds)).await?)
    }

    async fn wait_for_state(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        state: String,
        wait_millis: u32,
    ) -> HostResult<bool> {
        let state = SandboxState::from(state.as_str());
        let sandbox =
            self.gate.sandboxes().observe("lifecycle.wait", self.table.get(&sandbox)?).await?;
        Ok(self.gate.wait(sandbox.wait_for(&state, millis(wait_millis))).await?)
    }

    async fn set_timers(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        timers: Resource<Timers>,
    ) -> HostResult<()> {
        let timers = self.table.delete(timers)?;
        Ok(self.gate.lifecycle().set_timers(self.table.get(&sandbox)?, &timers).await?)
    }

    async fn reset_idle_timer(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<()> {
        Ok(self.gate.lifecycle().reset_idle_timer(self.table.get(&sandbox)?).await?)
    }

    async fn set_labels(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        labels: Vec<(String, String)>,
    ) -> HostResult<()> {
        Ok(self
            .gate
            .lifecycle()
            .set_labels(self.table.get(&sandbox)?, labels.into_iter().collect())
            .await?)
    }

    async fn update_env(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        changes: Vec<(String, Option<String>)>,
    ) -> HostResult<()> {
        Ok(self
            .gate
            .lifecycle()
            .update_env(self.table.get(&sandbox)?, changes.into_iter().collect())
            .await?)
    }
}
