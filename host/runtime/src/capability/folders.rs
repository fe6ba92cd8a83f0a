//! `folders`: granted folders of the host.

use std::sync::Arc;

use sandplug_sandbox::{Copied, CopiedRepository, CopyOptions, Files, HostFolder, SandboxPath};
use wasmtime::component::Resource;

use super::{Draft, HostResult, InstanceState, check_transfer, read_limit, wit::folders as wit};
use crate::gate::{FileAction, Filesystem, FolderHandle};

pub type CopyDraft = Draft<CopyOptions>;

impl InstanceState {
    async fn admit_copy_in(
        &mut self,
        folder: &Resource<FolderHandle>,
        source: &str,
        fs: &Resource<Filesystem>,
        destination: &str,
    ) -> HostResult<(HostFolder, Arc<dyn Files>, SandboxPath)> {
        let (folder, to) = (self.table.get(folder)?, self.table.get(fs)?.path(destination)?);
        let folder = self.gate.folders().admit_read("folders.copy-from", folder, source).await?;
        let files = self.files(fs, &[FileAction::write("files.copy-to", &to).on_tree()]).await?;
        Ok((folder, files, to))
    }
}

impl wit::Host for InstanceState {
    async fn open(&mut self, name: String) -> HostResult<Resource<FolderHandle>> {
        Ok(self.add(self.gate.folders().open(&name).await?)?)
    }
}

impl wit::HostFolder for InstanceState {
    async fn read(
        &mut self,
        folder: Resource<FolderHandle>,
        path: String,
        max_bytes: u32,
    ) -> HostResult<Vec<u8>> {
        let folder =
            self.gate.folders().admit_read("folders.read", self.table.get(&folder)?, &path).await?;
        Ok(self.gate.wait(folder.read(&path, read_limit(max_bytes))).await?)
    }

    async fn write(
        &mut self,
        folder: Resource<FolderHandle>,
        path: String,
        content: Vec<u8>,
    ) -> HostResult<()> {
        check_transfer(content.len())?;
        let folder = self
            .gate
            .folders()
            .admit_write("folders.write", self.table.get(&folder)?, &path)
            .await?;
        Ok(self.gate.wait(folder.write(&path, content.into())).await?)
    }

    async fn list_dir(
        &mut self,
        folder: Resource<FolderHandle>,
        path: String,
    ) -> HostResult<Vec<wit::Entry>> {
        let folder =
            self.gate.folders().admit_read("folders.list", self.table.get(&folder)?, &path).await?;
        let entries = self.gate.wait(folder.list(&path)).await?;
        Ok(entries.into_iter().map(Into::into).collect())
    }

    async fn copy_to_sandbox(
        &mut self,
        folder: Resource<FolderHandle>,
        source: String,
        fs: Resource<Filesystem>,
        destination: String,
        options: Resource<CopyDraft>,
    ) -> HostResult<wit::Copied> {
        let options = self.take(options)?;
        let (folder, files, to) = self.admit_copy_in(&folder, &source, &fs, &destination).await?;
        Ok(self.gate.wait(folder.copy_to_sandbox(&source, &*files, &to, &options)).await?.into())
    }

    async fn copy_repository_to_sandbox(
        &mut self,
        folder: Resource<FolderHandle>,
        source: String,
        fs: Resource<Filesystem>,
        destination: String,
        options: Resource<CopyDraft>,
        include_ignored: bool,
    ) -> HostResult<wit::CopiedRepository> {
        let options = self.take(options)?;
        let (folder, files, to) = self.admit_copy_in(&folder, &source, &fs, &destination).await?;
        let copy =
            folder.copy_repository_to_sandbox(&source, &*files, &to, &options, include_ignored);
        let CopiedRepository { copied, ignored, .. } = self.gate.wait(copy).await?;
        Ok(wit::CopiedRepository { copied: copied.into(), ignored })
    }

    async fn copy_from_sandbox(
        &mut self,
        folder: Resource<FolderHandle>,
        fs: Resource<Filesystem>,
        source: String,
        destination: String,
        options: Resource<CopyDraft>,
    ) -> HostResult<wit::Copied> {
        let (options, source) = (self.take(options)?, self.table.get(&fs)?.path(&source)?);
        let folder = self
            .gate
            .folders()
            .admit_write("folders.copy-to", self.table.get(&folder)?, &destination)
            .await?;
        let files = self.files(&fs, &[FileAction::read("files.copy-from", &source)]).await?;
        let copy = folder.copy_from_sandbox(&*files, &source, &destination, &options);
        Ok(self.gate.wait(copy).await?.into())
    }

    async fn drop(&mut self, folder: Resource<FolderHandle>) -> wasmtime::Result<()> {
        self.release(folder)
    }
}

impl wit::HostCopyOptions for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<CopyDraft>> {
        self.draft(CopyOptions::default(), 0)
    }

    async fn exclude(
        &mut self,
        options: Resource<CopyDraft>,
        pattern: String,
    ) -> wasmtime::Result<()> {
        let bytes = pattern.len() + size_of::<String>();
        self.amend(&options, bytes, |options| options.exclude.push(pattern))
    }

    async fn drop(&mut self, options: Resource<CopyDraft>) -> wasmtime::Result<()> {
        self.release(options)
    }
}

impl From<Copied> for wit::Copied {
    fn from(copied: Copied) -> Self {
        Self { files: copied.files, bytes: copied.bytes }
    }
}
