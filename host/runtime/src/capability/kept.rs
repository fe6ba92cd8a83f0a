//! `kept`: sandboxes that are found again by key.

use wasmtime::component::Resource;

use super::{HostResult, InstanceState, millis, wit::kept as wit};
use crate::gate::{Claim, SandboxHandle};

impl wit::Host for InstanceState {
    async fn claim_key(&mut self, key: String, wait_millis: u32) -> HostResult<Resource<Claim>> {
        let claim = self.gate.kept().claim(key, millis(wait_millis)).await?;
        Ok(self.add(claim)?)
    }

    async fn list_keys(&mut self) -> HostResult<Vec<String>> {
        Ok(self.gate.kept().list_keys().await?)
    }
}

impl wit::HostClaim for InstanceState {
    async fn existing(
        &mut self,
        claim: Resource<Claim>,
    ) -> HostResult<Option<Resource<SandboxHandle>>> {
        let sandbox = self.gate.kept().existing(self.table.get(&claim)?).await?;
        Ok(sandbox.map(|sandbox| self.add(sandbox)).transpose()?)
    }

    async fn keep(
        &mut self,
        claim: Resource<Claim>,
        sandbox: Resource<SandboxHandle>,
    ) -> HostResult<()> {
        let sandbox = self.table.get(&sandbox)?.clone();
        Ok(self.gate.kept().keep(self.table.get_mut(&claim)?, &sandbox).await?)
    }

    async fn forget(&mut self, claim: Resource<Claim>) -> HostResult<()> {
        Ok(self.gate.kept().forget(self.table.get(&claim)?).await?)
    }

    async fn release(&mut self, claim: Resource<Claim>) -> wasmtime::Result<()> {
        self.gate.kept().release(self.table.get_mut(&claim)?).await;
        Ok(())
    }

    async fn drop(&mut self, claim: Resource<Claim>) -> wasmtime::Result<()> {
        self.gate.kept().release(&mut self.table.delete(claim)?).await;
        Ok(())
    }
}
