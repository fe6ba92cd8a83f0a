//! `network`: what a sandbox may reach.

use sandplug_sandbox::Network;
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, wit::network as wit};
use crate::gate::{SandboxHandle, rules_as_text};

impl wit::Host for InstanceState {
    async fn get_rules(
        &mut self,
        sandbox: Resource<SandboxHandle>,
    ) -> HostResult<wit::NetworkRules> {
        let egress = self
            .gate
            .sandboxes()
            .observe("network.get", self.table.get(&sandbox)?)
            .await?
            .egress()?;
        let [allow, deny] = rules_as_text(&self.gate.wait(egress.rules()).await?);
        Ok(wit::NetworkRules { allow, deny })
    }

    async fn set_rules(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        rules: Option<wit::NetworkRules>,
    ) -> HostResult<()> {
        let rules = rules.map(|rules| Network::parse(&rules.allow, &rules.deny)).transpose()?;
        Ok(self.gate.network().set(self.table.get(&sandbox)?, rules).await?)
    }

    async fn list_refusals(
        &mut self,
        sandbox: Resource<SandboxHandle>,
    ) -> HostResult<Vec<wit::Refusal>> {
        let refusals = self.gate.network().refusals(self.table.get(&sandbox)?).await?.into_iter();
        Ok(refusals
            .map(|(to, message)| wit::Refusal { destination: to.to_string(), message })
            .collect())
    }
}
