//! `sandboxes`: creating, finding and ending them.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use sandplug_sandbox::{SandboxInfo, SandboxSpec};
use wasmtime::component::Resource;

use super::{
    Draft, HostResult, InstanceState, unix_millis, waiting::Waitable, wit::sandboxes as wit,
};
use crate::{
    gate::{PendingSandbox, SandboxHandle},
    meter::Charge,
};

pub type SandboxOptions = Draft<SandboxSpec>;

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
        let sandbox = self.gate.wait(self.gate.create(spec).await?).await?;
        Ok(self.add(sandbox)?)
    }

    async fn start_create(
        &mut self,
        options: Resource<SandboxOptions>,
    ) -> HostResult<Resource<Pending>> {
        let spec = self.take(options)?;
        let pending = self.gate.create(spec).await?;
        Ok(self.add(Pending(Arc::new(pending)))?)
    }

    async fn open(&mut self, id: String) -> HostResult<Resource<SandboxHandle>> {
        Ok(self.add(self.gate.open(&id)?)?)
    }

    async fn list_sandboxes(
        &mut self,
        labels: Vec<(String, String)>,
    ) -> HostResult<Vec<Resource<Info>>> {
        let infos = self.gate.list_sandboxes(&labels.into_iter().collect()).await?;
        infos.into_iter().map(|info| Ok(self.add_info(info)?)).collect()
    }

    async fn provider(&mut self) -> wasmtime::Result<String> {
        Ok(self.gate.provider_name().into())
    }

    async fn supports(&mut self, feature: String) -> wasmtime::Result<bool> {
        Ok(self.gate.supports(&feature))
    }
}

impl wit::HostSandbox for InstanceState {
    async fn id(&mut self, sandbox: Resource<SandboxHandle>) -> wasmtime::Result<String> {
        Ok(self.table.get(&sandbox)?.id().into())
    }

    async fn info(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<Resource<Info>> {
        let info = self.gate.info(self.table.get(&sandbox)?).await?;
        Ok(self.add_info(info)?)
    }

    async fn set_lifetime_seconds(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        seconds: u32,
    ) -> HostResult<()> {
        let lifetime = Duration::from_secs(seconds.into());
        Ok(self.gate.set_lifetime(self.table.get(&sandbox)?, lifetime).await?)
    }

    async fn destroy(&mut self, sandbox: Resource<SandboxHandle>) -> HostResult<()> {
        Ok(self.gate.destroy(self.table.get(&sandbox)?).await?)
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

impl wit::HostSandboxOptions for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<SandboxOptions>> {
        self.draft(self.gate.default_spec(), 0)
    }

    async fn set_template(
        &mut self,
        options: Resource<SandboxOptions>,
        template: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, template.len(), |spec| spec.template = template)
    }

    async fn set_env(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len() + value.len(), |spec| spec.env.extend([(name, value)]))
    }

    async fn set_label(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len() + value.len(), |spec| spec.labels.extend([(name, value)]))
    }

    async fn set_lifetime_seconds(
        &mut self,
        options: Resource<SandboxOptions>,
        seconds: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.lifetime = Duration::from_secs(seconds.into()))
    }

    async fn set_cpus(
        &mut self,
        options: Resource<SandboxOptions>,
        count: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.size.cpus = Some(count))
    }

    async fn set_memory_mib(
        &mut self,
        options: Resource<SandboxOptions>,
        mib: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.size.memory_mib = Some(mib))
    }

    async fn set_disk_mib(
        &mut self,
        options: Resource<SandboxOptions>,
        mib: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.size.disk_mib = Some(mib))
    }

    async fn drop(&mut self, options: Resource<SandboxOptions>) -> wasmtime::Result<()> {
        self.release(options)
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

    async fn expires_at_millis(&mut self, info: Resource<Info>) -> wasmtime::Result<u64> {
        Ok(unix_millis(self.table.get(&info)?.value.expires_at))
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

    async fn drop(&mut self, info: Resource<Info>) -> wasmtime::Result<()> {
        self.release(info)
    }
}
