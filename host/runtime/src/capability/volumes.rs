//! `volumes`: folders that outlive sandboxes.

use wasmtime::component::Resource;

use super::{HostResult, InstanceState, snapshots::ArtifactDraft, wit::volumes as wit};
use crate::{
    gate::{ArtifactOptions, Filesystem},
    ownership::Kind,
};

impl wit::Host for InstanceState {
    async fn create_volume(&mut self, options: Resource<ArtifactDraft>) -> HostResult<String> {
        let options = self.take(options)?;
        Ok(self.gate.artifacts().create(None, options).await?)
    }

    async fn list_volumes(&mut self) -> HostResult<Vec<String>> {
        Ok(self.gate.artifacts().list(Kind::Volume).await?)
    }

    async fn delete_volume(&mut self, name: String) -> HostResult<()> {
        Ok(self.gate.artifacts().delete(Kind::Volume, &name).await?)
    }

    async fn volume_files(&mut self, name: String) -> HostResult<Resource<Filesystem>> {
        let filesystem = self.gate.files().open_volume(name).await?;
        Ok(self.add(filesystem)?)
    }
}

impl wit::HostVolumeOptions for InstanceState {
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
