//! Copying from the host into a sandbox.

use std::{collections::BTreeSet, io::Read, mem, path::PathBuf, sync::Arc};

use cap_std::{
    ambient_authority,
    fs::{Dir, File},
};
use futures::{StreamExt, TryStreamExt, future, stream};
use ignore::gitignore::Gitignore;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

use super::{
    disk::{self, At, Caller, blocking, relative},
    options::{Copied, CopiedRepository, IN_FLIGHT},
    repository::{self, Filter, Verdict},
};
use crate::{EntryKind, Files, NewFile, Result, SandboxPath};

/// A file up to this size travels in a batch. A larger one is streamed, in chunks of this size.
const SMALL_BYTES: usize = 1 << 20;
const BATCH_BYTES: usize = 4 << 20;
const BATCH_FILES: usize = 256;
const MAX_IGNORED: usize = 100;
/// What a folder gets when a provider creates it.
const USUAL_FOLDER_MODE: u32 = 0o755;
const OWNER_WRITES: u32 = 0o200;

/// One call's worth of work.
enum Upload {
    Folder(SandboxPath),
    Batch(Vec<NewFile>),
    Large { file: File, from: SandboxPath, to: SandboxPath, mode: u32 },
}

/// What has to wait for the files: a link could redirect them, and a mode could keep them out.
/// Also what was left out.
#[derive(Default)]
struct Deferred {
    links: Vec<(SandboxPath, String)>,
    /// Parents come before their children.
    modes: Vec<(SandboxPath, u32)>,
    ignored: BTreeSet<String>,
}

pub(super) async fn copy(
    dir: Arc<Dir>,
    source: SandboxPath,
    files: &dyn Files,
    destination: &SandboxPath,
    exclusions: Gitignore,
    filter: Filter,
) -> Result<CopiedRepository> {
    let (uploads, mut ready) = mpsc::channel(1);
    let (batch, git_folders) = Default::default();
    let packer = Packer { dir, exclusions, uploads, batch, batch_bytes: 0, git_folders };
    let destination = destination.clone();
    let packing = blocking(move |caller| packer.pack(source, destination, &filter, caller));
    let delivering = async move {
        let mut copied = Copied::default();
        while let Some(upload) = ready.recv().await {
            deliver(upload, files, &mut copied).await?;
        }
        Ok(copied)
    };
    let (finish, mut copied) = future::try_join(packing, delivering).await?;

    copied.files += finish.links.len() as u64;
    stream::iter(finish.links.into_iter().map(Ok))
        .try_for_each_concurrent(IN_FLIGHT, |(path, target)| async move {
            files.symlink(&path, &target).await
        })
        .await?;

    // A folder that its owner cannot enter has to come after everything in it.
    let (open, closed): (Vec<_>, Vec<_>) =
        finish.modes.into_iter().partition(|(_, mode)| mode & 0o100 != 0);
    stream::iter(open.into_iter().map(Ok))
        .try_for_each_concurrent(
            IN_FLIGHT,
            |(path, mode)| async move { files.chmod(&path, mode).await },
        )
        .await?;
    for (path, mode) in closed.into_iter().rev() {
        files.chmod(&path, mode).await?;
    }
    Ok(CopiedRepository { copied, ignored: finish.ignored.into_iter().collect() })
}

async fn deliver(upload: Upload, files: &dyn Files, copied: &mut Copied) -> Result<()> {
    match upload {
        Upload::Folder(path) => files.make_dir(&path).await,
        Upload::Batch(batch) => {
            copied.files += batch.len() as u64;
            copied.bytes += batch.iter().map(|file| file.content.len() as u64).sum::<u64>();
            let mut refused = Vec::new();
            for (outcome, file) in files.write_many(batch.clone()).await.into_iter().zip(batch) {
                match outcome {
                    Err(_) if make_writable(files, &file.path, file.mode).await => {
                        refused.push(file);
                    }
                    outcome => outcome?,
                }
            }
            if refused.is_empty() {
                return Ok(());
            }
            files.write_many(refused).await.into_iter().collect()
        }
        Upload::Large { file, from, to, mode } => {
            make_writable(files, &to, Some(mode)).await;
            let file = tokio::fs::File::from_std(file.into_std());
            let chunks = ReaderStream::with_capacity(file, SMALL_BYTES);
            let size = files.write_stream(&to, chunks.map(move |read| read.at(&from)).boxed());
            copied.bytes = copied.bytes.saturating_add(size.await?);
            copied.files += 1;
            files.chmod(&to, mode).await
        }
    }
}

/// A read-only file, as each of git's objects is, may be there from an earlier copy.
async fn make_writable(files: &dyn Files, path: &SandboxPath, mode: Option<u32>) -> bool {
    let Some(mode) = mode.filter(|mode| mode & OWNER_WRITES == 0) else { return false };
    files.stat(path).await.is_ok_and(|it| it.kind == EntryKind::File)
        && files.chmod(path, mode | OWNER_WRITES).await.is_ok()
}

/// Reads the tree on a blocking thread, an upload or two ahead of the provider.
struct Packer {
    dir: Arc<Dir>,
    exclusions: Gitignore,
    uploads: mpsc::Sender<Upload>,
    batch: Vec<NewFile>,
    batch_bytes: usize,
    /// Those outside the tree that its `.git` files stand for, each with its destination.
    git_folders: Vec<(PathBuf, SandboxPath, Filter)>,
}

impl Packer {
    fn pack(
        mut self,
        source: SandboxPath,
        to: SandboxPath,
        filter: &Filter,
        caller: &Caller,
    ) -> Result<Deferred> {
        let mut finish = Deferred::default();
        if self.dir.metadata(relative(&source)).at(&source)?.is_dir() {
            self.pack_tree(&source, to, filter, caller, &mut finish)?;
        } else {
            self.pack_file(source, to)?;
        }
        self.exclusions = Gitignore::empty();
        for (folder, to, filter) in mem::take(&mut self.git_folders) {
            self.dir = Dir::open_ambient_dir(folder, ambient_authority()).at(&to)?.into();
            self.pack_tree(&SandboxPath::root(), to, &filter, caller, &mut finish)?;
        }
        self.send_batch()?;
        Ok(finish)
    }

    fn pack_tree(
        &mut self,
        top: &SandboxPath,
        to: SandboxPath,
        top_filter: &Filter,
        caller: &Caller,
        finish: &mut Deferred,
    ) -> Result<()> {
        let mut folders = vec![(top.clone(), to, top_filter.clone())];
        while let Some((from, to, filter)) = folders.pop() {
            let inside = std::path::Path::new(from.relative_to(top).unwrap_or_default());
            let mut is_empty = true;
            for child in self.dir.read_dir(relative(&from)).at(&from)? {
                caller.still_waits()?;
                let child = child.at(&from)?;
                let is_dir = child.file_type().at(&from)?.is_dir();
                if self.exclusions.matched(inside.join(child.file_name()), is_dir).is_ignore() {
                    continue;
                }
                let verdict = filter.judge(&child.file_name(), is_dir);
                if verdict == Verdict::Ignored {
                    let path = inside.join(child.file_name());
                    finish.ignored.insert(format!(
                        "{}{}",
                        path.display(),
                        if is_dir { "/" } else { "" }
                    ));
                    if finish.ignored.len() > MAX_IGNORED {
                        finish.ignored.pop_last();
                    }
                }
                if matches!(verdict, Verdict::Ignored | Verdict::Private) {
                    continue;
                }
                let entry = disk::describe(&self.dir, &from, &child)?;
                let to = to.join(entry.path.name())?;
                match entry.kind {
                    EntryKind::File if verdict != Verdict::Copy => {
                        self.pack_config(&entry.path, to, verdict == Verdict::SharedConfig)?;
                    }
                    EntryKind::File => match filter.git_folders(entry.path.name(), top_filter) {
                        Some(parts) => {
                            self.git_folders.extend(parts.map(|(from, it)| (from, to.clone(), it)));
                        }
                        None => self.pack_file(entry.path, to)?,
                    },
                    EntryKind::Symlink => finish.links.push((to, entry.target.unwrap_or_default())),
                    EntryKind::Dir => {
                        if entry.mode != USUAL_FOLDER_MODE {
                            finish.modes.push((to.clone(), entry.mode));
                        }
                        let filter = filter.enter(entry.path.name()).at(&entry.path)?;
                        folders.push((entry.path, to, filter));
                    }
                    EntryKind::Other => continue,
                }
                is_empty = false;
            }
            // Any other folder comes into being with what it holds.
            if is_empty {
                self.send(Upload::Folder(to))?;
            }
        }
        Ok(())
    }

    fn pack_file(&mut self, from: SandboxPath, to: SandboxPath) -> Result<()> {
        let (file, metadata) = disk::open_file(&self.dir, &from)?;
        let mode = disk::mode(&metadata);
        if metadata.len() > SMALL_BYTES as u64 {
            return self.send(Upload::Large { file, from, to, mode });
        }
        let mut content = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
        file.take(metadata.len()).read_to_end(&mut content).at(&from)?;
        self.add(NewFile::new(to, content).mode(mode))
    }

    fn pack_config(&mut self, from: &SandboxPath, to: SandboxPath, is_moved: bool) -> Result<()> {
        let (file, _) = disk::open_file(&self.dir, from)?;
        let config = repository::public_config(file, is_moved).at(from)?;
        self.add(NewFile::new(to, config))
    }

    fn add(&mut self, file: NewFile) -> Result<()> {
        self.batch_bytes += file.content.len();
        self.batch.push(file);
        if self.batch.len() == BATCH_FILES || self.batch_bytes >= BATCH_BYTES {
            self.send_batch()?;
        }
        Ok(())
    }

    fn send_batch(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        let batch = mem::take(&mut self.batch);
        if batch.is_empty() { Ok(()) } else { self.send(Upload::Batch(batch)) }
    }

    fn send(&self, upload: Upload) -> Result<()> {
        self.uploads.blocking_send(upload).map_err(|_| disk::cancelled())
    }
}
