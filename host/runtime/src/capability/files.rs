//! `files`: the files of a sandbox or a volume.

use std::sync::Arc;

use futures::FutureExt;
use sandplug_sandbox::{Entry, EntryKind, Failure, FailureKind, Files, NewFile, Result};
use wasmtime::component::Resource;

use super::{
    HostResult, InstanceState, check_answer, check_transfer,
    failures::mirror,
    finding, read_limit,
    streams::{Reader, Watcher, Writer},
    unix_millis,
    wit::files as wit,
};
use crate::gate::{FileAction, Filesystem, SandboxHandle};

const MAX_FILES_AT_ONCE: usize = 10_000;

mirror!(EntryKind, wit::EntryKind, [File, Dir, Symlink, Other]);

impl InstanceState {
    pub(super) async fn files(
        &mut self,
        filesystem: &Resource<Filesystem>,
        actions: &[FileAction<'_>],
    ) -> HostResult<Arc<dyn Files>> {
        Ok(self.gate.files().admit(self.table.get(filesystem)?, actions).await?)
    }
}

impl wit::Host for InstanceState {}

impl wit::HostFilesystem for InstanceState {
    async fn new(
        &mut self,
        sandbox: Resource<SandboxHandle>,
    ) -> wasmtime::Result<Resource<Filesystem>> {
        self.add(Filesystem::of(self.table.get(&sandbox)?.clone()))
    }

    async fn set_user(&mut self, fs: Resource<Filesystem>, user: String) -> wasmtime::Result<()> {
        let charge = self.memory.charge(user.len())?;
        self.table.get_mut(&fs)?.user = Some((user, charge));
        Ok(())
    }

    async fn read(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
        max_bytes: u32,
    ) -> HostResult<Vec<u8>> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::read("files.read", &path)]).await?;
        Ok(self.gate.wait(files.read(&path, read_limit(max_bytes))).await?)
    }

    async fn read_many(
        &mut self,
        fs: Resource<Filesystem>,
        paths: Vec<String>,
        max_bytes: u32,
    ) -> HostResult<Vec<Result<Vec<u8>, wit::Failure>>> {
        let filesystem = self.table.get(&fs)?;
        let paths = parse_many(paths, |path| filesystem.path(&path))?;
        let actions: Vec<_> =
            paths.iter().map(|path| FileAction::read("files.read", path)).collect();
        if actions.is_empty() {
            return Ok(Vec::new());
        }
        let files = self.files(&fs, &actions).await?;
        let reading = files.read_many(&paths, read_limit(max_bytes));
        let results = self.gate.wait(reading.map(Ok)).await?;
        check_answer(results.iter().flatten().map(Vec::len).sum())?;
        Ok(each(results))
    }

    async fn write(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
        content: Vec<u8>,
    ) -> HostResult<()> {
        let path = self.table.get(&fs)?.path(&path)?;
        check_transfer(content.len())?;
        let files = self.files(&fs, &[FileAction::write("files.write", &path)]).await?;
        Ok(self.gate.wait(files.write(&path, content.into())).await?)
    }

    async fn write_many(
        &mut self,
        fs: Resource<Filesystem>,
        new: Vec<wit::NewFile>,
    ) -> HostResult<Vec<Result<(), wit::Failure>>> {
        check_transfer(new.iter().map(|file| file.content.len()).sum())?;
        let filesystem = self.table.get(&fs)?;
        let new = parse_many(new, |wit::NewFile { path, content, mode }| {
            let mut file = NewFile::new(filesystem.path(&path)?, content);
            file.mode = mode.map(check_mode).transpose()?;
            Ok(file)
        })?;
        let actions: Vec<_> =
            new.iter().map(|file| FileAction::write("files.write", &file.path)).collect();
        if actions.is_empty() {
            return Ok(Vec::new());
        }
        let files = self.files(&fs, &actions).await?;
        Ok(each(self.gate.wait(files.write_many(new).map(Ok)).await?))
    }

    async fn open_reader(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
    ) -> HostResult<Resource<Reader>> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::read("files.read", &path)]).await?;
        let slot = self.gate.stream_slot()?;
        let chunks = self.gate.wait(files.read_stream(&path)).await?;
        Ok(self.add(Reader::new(chunks, slot))?)
    }

    async fn open_writer(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
    ) -> HostResult<Resource<Writer>> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::write("files.write", &path)]).await?;
        let slot = self.gate.stream_slot()?;
        let writer = self.gate.wait(Writer::open(files, path, slot)).await?;
        Ok(self.add(writer)?)
    }

    async fn list_dir(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
        depth: u32,
    ) -> HostResult<Vec<wit::Entry>> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::read("files.list", &path)]).await?;
        let entries = self.gate.wait(files.list(&path, depth)).await?;
        Ok(entries.into_iter().map(Into::into).collect())
    }

    async fn stat(&mut self, fs: Resource<Filesystem>, path: String) -> HostResult<wit::Entry> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::read("files.stat", &path).on_link()]).await?;
        Ok(self.gate.wait(files.stat(&path)).await?.into())
    }

    async fn exists(&mut self, fs: Resource<Filesystem>, path: String) -> HostResult<bool> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::read("files.stat", &path).on_link()]).await?;
        Ok(self.gate.wait(files.exists(&path)).await?)
    }

    async fn make_dir(&mut self, fs: Resource<Filesystem>, path: String) -> HostResult<()> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::write("files.make-dir", &path)]).await?;
        Ok(self.gate.wait(files.make_dir(&path)).await?)
    }

    async fn rename(
        &mut self,
        fs: Resource<Filesystem>,
        source: String,
        destination: String,
    ) -> HostResult<()> {
        let filesystem = self.table.get(&fs)?;
        let (source, destination) = (filesystem.path(&source)?, filesystem.path(&destination)?);
        // Without the read, a move would bring a file to where it may be read.
        let actions = [
            FileAction::read("files.read", &source),
            FileAction::write("files.rename-from", &source),
            FileAction::write("files.rename-to", &destination),
        ];
        let files = self.files(&fs, &actions.map(FileAction::on_link)).await?;
        Ok(self.gate.wait(files.rename(&source, &destination)).await?)
    }

    async fn remove(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
        recursive: bool,
    ) -> HostResult<()> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::write("files.remove", &path).on_link()]).await?;
        Ok(self.gate.wait(files.remove(&path, recursive)).await?)
    }

    async fn chmod(&mut self, fs: Resource<Filesystem>, path: String, mode: u32) -> HostResult<()> {
        let (path, mode) = (self.table.get(&fs)?.path(&path)?, check_mode(mode)?);
        let files = self.files(&fs, &[FileAction::write("files.chmod", &path)]).await?;
        Ok(self.gate.wait(files.chmod(&path, mode)).await?)
    }

    async fn find_text(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
        text: String,
        max_matches: u32,
    ) -> HostResult<Vec<wit::TextMatch>> {
        Ok(finding::text(&self.gate, self.table.get(&fs)?, &path, &text, max_matches).await?)
    }

    async fn find_names(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
        pattern: String,
    ) -> HostResult<Vec<String>> {
        Ok(finding::names(&self.gate, self.table.get(&fs)?, &path, &pattern).await?)
    }

    async fn replace_text(
        &mut self,
        fs: Resource<Filesystem>,
        paths: Vec<String>,
        old: String,
        new: String,
    ) -> HostResult<Vec<Result<(), wit::Failure>>> {
        let filesystem = self.table.get(&fs)?;
        let paths = parse_many(paths, |path| filesystem.path(&path))?;
        Ok(each(finding::replace(&self.gate, filesystem, &paths, &old, &new).await?))
    }

    async fn watch(
        &mut self,
        fs: Resource<Filesystem>,
        path: String,
        recursive: bool,
    ) -> HostResult<Resource<Watcher>> {
        let path = self.table.get(&fs)?.path(&path)?;
        let files = self.files(&fs, &[FileAction::read("files.watch", &path)]).await?;
        let slot = self.gate.stream_slot()?;
        let changes = self.gate.wait(files.watch(&path, recursive)).await?;
        Ok(self.add(Watcher::new(changes, slot))?)
    }

    async fn drop(&mut self, fs: Resource<Filesystem>) -> wasmtime::Result<()> {
        self.release(fs)
    }
}

fn parse_many<T, U>(items: Vec<T>, parse: impl Fn(T) -> Result<U>) -> Result<Vec<U>> {
    if items.len() > MAX_FILES_AT_ONCE {
        let message = "one call takes at most 10,000 files; send them in batches";
        return Err(Failure::new(FailureKind::Limit, "limit.transfer", message));
    }
    items.into_iter().map(parse).collect()
}

fn each<T>(results: Vec<Result<T>>) -> Vec<Result<T, wit::Failure>> {
    results.into_iter().map(|result| result.map_err(Into::into)).collect()
}

fn check_mode(mode: u32) -> Result<u32> {
    if mode > 0o7777 {
        let message = format!("{mode:#o} is not a set of permission bits, such as 0o755");
        return Err(Failure::invalid("file.invalid", message));
    }
    Ok(mode)
}

impl From<Entry> for wit::Entry {
    fn from(entry: Entry) -> Self {
        Self {
            name: entry.path.name().into(),
            path: entry.path.as_str().into(),
            kind: entry.kind.into(),
            size: entry.size,
            mode: entry.mode,
            modified_at_millis: unix_millis(entry.modified_at),
            target: entry.target,
        }
    }
}
