//! `snapshots`: copies of a sandbox.

use sandplug_sandbox::ForkSpec;
use wasmtime::component::Resource;

use super::{Draft, HostResult, InstanceState, seconds, wit::snapshots as wit};
use crate::{
    gate::{ArtifactOptions, SandboxHandle},
    ownership::Kind,
};

pub type ArtifactDraft = Draft<ArtifactOptions>;

impl wit::Host for InstanceState {
    async fn create_snapshot(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        options: Resource<ArtifactDraft>,
    ) -> HostResult<String> {
        let options = self.take(options)?;
        Ok(self.gate.artifacts().create(Some(self.table.get(&sandbox)?), options).await?)
    }

    async fn list_snapshots(&mut self) -> HostResult<Vec<String>> {
        Ok(self.gate.artifacts().list(Kind::Snapshot).await?)
    }

    async fn delete_snapshot(&mut self, name: String) -> HostResult<()> {
        Ok(self.gate.artifacts().delete(Kind::Snapshot, &name).await?)
    }

    async fn fork(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        options: Resource<ForkSpec>,
    ) -> HostResult<Vec<Result<Resource<SandboxHandle>, wit::Failure>>> {
        let spec = self.table.delete(options)?;
        let forks = self.gate.sandboxes().fork(self.table.get(&sandbox)?, spec).await?;
        let results = forks.into_iter().map(|fork| match fork {
            Ok(sandbox) => Ok(Ok(self.add(sandbox)?)),
            Err(failure) => Ok(Err(failure.into())),
        });
        results.collect()
    }
}

impl wit::HostSnapshotOptions for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<ArtifactDraft>> {
        self.draft(ArtifactOptions::default(), 0)
    }

    async fn set_name(
        &mut self,
        options: Resource<ArtifactDraft>,
        name: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len(), |options| options.name = Some(name))
    }

    async fn set_memory(
        &mut self,
        options: Resource<ArtifactDraft>,
        memory: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |options| options.memory = Some(memory))
    }

    async fn set_kept(
        &mut self,
        options: Resource<ArtifactDraft>,
        kept: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |options| options.kept = kept)
    }

    async fn drop(&mut self, options: Resource<ArtifactDraft>) -> wasmtime::Result<()> {
        self.release(options)
    }
}

impl wit::HostForkOptions for InstanceState {
    async fn new(&mut self, count: u32) -> wasmtime::Result<Resource<ForkSpec>> {
        let mut spec = ForkSpec::default();
        (spec.count, spec.lifetime) = (count, self.gate.sandboxes().default_spec().lifetime);
        self.add(spec)
    }

    async fn set_lifetime_seconds(
        &mut self,
        options: Resource<ForkSpec>,
        count: u32,
    ) -> wasmtime::Result<()> {
        self.table.get_mut(&options)?.lifetime = seconds(count);
        Ok(())
    }

    async fn set_memory(
        &mut self,
        options: Resource<ForkSpec>,
        memory: bool,
    ) -> wasmtime::Result<()> {
        self.table.get_mut(&options)?.memory = Some(memory);
        Ok(())
    }

    async fn drop(&mut self, options: Resource<ForkSpec>) -> wasmtime::Result<()> {
        self.release(options)
    }
}
