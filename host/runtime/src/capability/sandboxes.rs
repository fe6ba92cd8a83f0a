//! `sandboxes`: creating, finding and ending them.

use std::sync::Arc;

use futures::FutureExt;
use sandplug_sandbox::{Page, Query, SandboxInfo};
use wasmtime::component::Resource;

use super::{
    Draft, HostResult, InstanceState, sandbox_options::SandboxOptions, seconds, unix_millis,
    waiting::Waitable, wit::sandboxes as wit,
};
use crate::{
    gate::{PendingSandbox, SandboxHandle},
    limits::Charge,
};

pub type QueryDraft = Draft<Query>;

pub struct Pending(Arc<PendingSandbox>);

pub struct Info {
    value: SandboxInfo,
    _charge: Charge,
}

impl InstanceState {
    fn add_info(&mut self, value: SandboxInfo) -> wasmtime::Result<Resource<Info>> {
        let labels = value.labels.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.add(Info { _charge: self.memory.charge(labels)?, value })
    }
}

impl wit::Host for InstanceState {
    async fn create(
        &mut self,
        options: Resource<SandboxOptions>,
    ) -> HostResult<Resource<SandboxHandle>> {
        let spec = self.take(options)?;
        let sandbox =
            self.gate.wait(self.gate.sandboxes().create(spec, &self.reporter).await?).await?;
        Ok(self.add(sandbox)?)
    }

    async fn start_create(
        &mut self,
        options: Resource<SandboxOptions>,
    ) -> HostResult<Resource<Pending>> {
        let spec = self.take(options)?;
        let pending = self.gate.sandboxes().create(spec, &self.reporter).await?;
        Ok(self.add(Pending(Arc::new(pending)))?)
    }

    async fn open(&mut self, id: String) -> HostResult<Resource<SandboxHandle>> {
        let sandbox = self.gate.sandboxes().open(&id).await?;
        Ok(self.add(sandbox)?)
    }

    async fn search(&mut self, query: Resource<QueryDraft>) -> HostResult<wit::Page> {
        let query = self.take(query)?;
        let Page { sandboxes, next, .. } = self.gate.sandboxes().search(&query).await?;
        let sandboxes = sandboxes.into_iter().map(|info| self.add_info(info));
        Ok(wit::Page { sandboxes: sandboxes.collect::<Result<_, _>>()?, next })
    }

    async fn lent(&mut self, name: String) -> HostResult<Option<Resource<SandboxHandle>>> {
        Ok(self.gate.sandboxes().lent(&name).await?.map(|sandbox| self.add(sandbox)).transpose()?)
    }

    async fn provider(&mut self) -> wasmtime::Result<String> {
        Ok(self.gate.sandboxes().provider_name().into())
    }

    async fn supports(&mut self, feature: String) -> wasmtime::Result<bool> {
        Ok(self.gate.sandboxes().supports(&feature))
    }
}

impl wit::HostSandbox for InstanceState {
    async fn id(&mut self, sandbox: Resource<SandboxHandle>) -> wasmtime::Result<String> {
        Ok(self.table.get(&sandbox)?.id().into())
    }

    async fn info(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<Resource<Info>> {
        let info = self.gate.sandboxes().info(self.table.get(&sandbox)?).await?;
        Ok(self.add_info(info)?)
    }

    async fn set_lifetime_seconds(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        count: u32,
    ) -> HostResult<()> {
        Ok(self.gate.lifecycle().set_lifetime(self.table.get(&sandbox)?, seconds(count)).await?)
    }

    async fn destroy(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<()> {
        Ok(self.gate.sandboxes().destroy(self.table.get(&sandbox)?).await?)
    }

    async fn drop(&mut self, sandbox: Resource<SandboxHandle>) -> wasmtime::Result<()> {
        self.release(sandbox)
    }
}

impl wit::HostPendingSandbox for InstanceState {
    async fn subscribe(
        &mut self,
        pending: Resource<Pending>,
    ) -> wasmtime::Result<Resource<Waitable>> {
        let pending = &self.table.get(&pending)?.0;
        self.add(Waitable::on(pending, |pending| PendingSandbox::clone(&pending).map(drop)))
    }

    async fn finish(&mut self, pending: Resource<Pending>) -> HostResult<Resource<SandboxHandle>> {
        let sandbox = self.gate.wait(PendingSandbox::clone(&self.table.get(&pending)?.0)).await?;
        Ok(self.add(sandbox)?)
    }

    async fn drop(&mut self, pending: Resource<Pending>) -> wasmtime::Result<()> {
        self.release(pending)
    }
}

impl wit::HostQuery for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<QueryDraft>> {
        self.draft(Query::default(), 0)
    }

    async fn set_label(
        &mut self,
        query: Resource<QueryDraft>,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.amend(&query, name.len() + value.len(), |query| query.labels.extend([(name, value)]))
    }

    async fn set_state(
        &mut self,
        query: Resource<QueryDraft>,
        state: String,
    ) -> wasmtime::Result<()> {
        self.amend(&query, state.len(), |query| query.state = Some(state.as_str().into()))
    }

    async fn set_limit(&mut self, query: Resource<QueryDraft>, limit: u32) -> wasmtime::Result<()> {
        self.amend(&query, 0, |query| query.limit = limit)
    }

    async fn set_cursor(
        &mut self,
        query: Resource<QueryDraft>,
        cursor: String,
    ) -> wasmtime::Result<()> {
        self.amend(&query, cursor.len(), |query| query.cursor = Some(cursor))
    }

    async fn drop(&mut self, query: Resource<QueryDraft>) -> wasmtime::Result<()> {
        self.release(query)
    }
}

impl wit::HostSandboxInfo for InstanceState {
    async fn id(&mut self, info: Resource<Info>) -> wasmtime::Result<String> {
        Ok(self.table.get(&info)?.value.id.clone())
    }

    async fn template(&mut self, info: Resource<Info>) -> wasmtime::Result<String> {
        Ok(self.table.get(&info)?.value.template.clone())
    }

    async fn state(&mut self, info: Resource<Info>) -> wasmtime::Result<String> {
        Ok(self.table.get(&info)?.value.state.as_str().into())
    }

    async fn labels(&mut self, info: Resource<Info>) -> wasmtime::Result<Vec<(String, String)>> {
        Ok(self.table.get(&info)?.value.labels.clone().into_iter().collect())
    }

    async fn created_at_millis(&mut self, info: Resource<Info>) -> wasmtime::Result<u64> {
        Ok(unix_millis(self.table.get(&info)?.value.created_at))
    }

    async fn expires_at_millis(&mut self, info: Resource<Info>) -> wasmtime::Result<Option<u64>> {
        Ok(self.table.get(&info)?.value.expires_at.map(unix_millis))
    }

    async fn cpus(&mut self, info: Resource<Info>) -> wasmtime::Result<Option<u32>> {
        Ok(self.table.get(&info)?.value.size.cpus)
    }

    async fn memory_mib(&mut self, info: Resource<Info>) -> wasmtime::Result<Option<u32>> {
        Ok(self.table.get(&info)?.value.size.memory_mib)
    }

    async fn disk_mib(&mut self, info: Resource<Info>) -> wasmtime::Result<Option<u32>> {
        Ok(self.table.get(&info)?.value.size.disk_mib)
    }

    async fn region(&mut self, info: Resource<Info>) -> wasmtime::Result<Option<String>> {
        Ok(self.table.get(&info)?.value.placement.region.clone())
    }

    async fn spot(&mut self, info: Resource<Info>) -> wasmtime::Result<bool> {
        Ok(self.table.get(&info)?.value.placement.spot)
    }

    async fn ephemeral(&mut self, info: Resource<Info>) -> wasmtime::Result<bool> {
        Ok(self.table.get(&info)?.value.placement.ephemeral)
    }

    async fn gpus(&mut self, info: Resource<Info>) -> wasmtime::Result<u32> {
        Ok(self.table.get(&info)?.value.placement.gpus)
    }

    async fn gpu_type(&mut self, info: Resource<Info>) -> wasmtime::Result<Option<String>> {
        Ok(self.table.get(&info)?.value.placement.gpu_type.clone())
    }

    async fn os(&mut self, info: Resource<Info>) -> wasmtime::Result<String> {
        Ok(self.table.get(&info)?.value.placement.os.as_str().into())
    }

    async fn drop(&mut self, info: Resource<Info>) -> wasmtime::Result<()> {
        self.release(info)
    }
}
