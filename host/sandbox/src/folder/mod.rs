//! Folders of the host, and copying trees between them and a sandbox.

mod copy_in;
mod copy_out;
mod disk;
mod links;
mod options;
mod plan;
mod quota;
mod repository;

use std::{
    io::{self, Read, Write},
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use cap_std::{ambient_authority, fs::Dir};

pub use self::options::{Copied, CopiedRepository, CopyOptions};
use self::{
    disk::{At, Draft, blocking, relative},
    quota::WriteQuota,
    repository::Filter,
};
use crate::{Entry, Failure, FailureKind, Files, MAX_ENTRIES, Result, SandboxPath, unless_missing};

/// A folder of the host that no path can leave, by `..` or through a link.
///
/// Paths are relative to the folder, which is `.` or `/`. Failures never say where it is.
#[derive(Clone, Debug)]
pub struct HostFolder {
    dir: Arc<Dir>,
    /// Only for asking what git would ignore, which also depends on what lies above.
    location: Arc<Path>,
    quota: Arc<WriteQuota>,
}

impl HostFolder {
    /// Opens a folder that exists. It and its clones write at most `max_written` bytes in all,
    /// and then fail with `folder.too-large`.
    pub fn open(path: &Path, max_written: u64) -> io::Result<Self> {
        let dir = Arc::new(Dir::open_ambient_dir(path, ambient_authority())?);
        let location = std::path::absolute(path)?.into();
        Ok(Self { dir, location, quota: Arc::new(WriteQuota::new(max_written)) })
    }

    /// Returns a whole file. One larger than `max_bytes` is `file.too-large`.
    pub async fn read(&self, path: &str, max_bytes: usize) -> Result<Vec<u8>> {
        let (dir, path) = (Arc::clone(&self.dir), parse(path)?);
        blocking(move |_| {
            let (file, metadata) = disk::open_file(&dir, &path)?;
            let limit = max_bytes as u64;
            if metadata.len() <= limit {
                let mut content = Vec::new();
                file.take(limit.saturating_add(1)).read_to_end(&mut content).at(&path)?;
                if content.len() <= max_bytes {
                    return Ok(content);
                }
            }
            let reason = format!("larger than {max_bytes} bytes; copy it to a sandbox instead");
            Err(io::Error::new(io::ErrorKind::FileTooLarge, reason)).at(&path)
        })
        .await
    }

    /// Creates or replaces a file, and creates its parents. A failure leaves the old file whole.
    pub async fn write(&self, path: &str, content: Bytes) -> Result<()> {
        let (dir, path) = (Arc::clone(&self.dir), parse(path)?);
        self.quota.spend_names(relative(&path).iter().count())?;
        self.quota.spend(content.len() as u64)?;
        blocking(move |_| {
            let mut place = relative(&path).to_owned();
            let mode = match unless_missing(dir.metadata(&place)).at(&path)? {
                Some(existing) => {
                    disk::require_file(&existing).at(&path)?;
                    place = dir.canonicalize(&place).at(&path)?;
                    Some(disk::mode(&existing))
                }
                None => None,
            };
            let mut draft = Draft::new(dir, place, mode).at(&path)?;
            draft.write_all(&content).and_then(|()| draft.publish()).at(&path)
        })
        .await
    }

    /// Lists one level of a folder, sorted by name, with paths such as `/src/a.py`.
    ///
    /// More than [`MAX_ENTRIES`] are `file.too-many`.
    pub async fn list(&self, path: &str) -> Result<Vec<Entry>> {
        let (dir, path) = (Arc::clone(&self.dir), parse(path)?);
        blocking(move |caller| {
            let mut entries = Vec::new();
            for child in dir.read_dir(relative(&path)).at(&path)? {
                caller.still_waits()?;
                if entries.len() == MAX_ENTRIES {
                    let message = format!("{path} holds more than 100,000 entries");
                    return Err(Failure::new(FailureKind::Limit, "file.too-many", message));
                }
                entries.push(disk::describe(&dir, &path, &child.at(&path)?)?);
            }
            entries.sort_by(|a, b| a.path.cmp(&b.path));
            Ok(entries)
        })
        .await
    }

    /// The folder itself.
    pub(crate) async fn top(&self) -> Result<Entry> {
        let (dir, path) = (Arc::clone(&self.dir), SandboxPath::root());
        blocking(move |_| {
            let mode = disk::mode(&dir.dir_metadata().at(&path)?);
            Ok(Entry::new(path, crate::EntryKind::Dir, 0, mode, std::time::UNIX_EPOCH))
        })
        .await
    }

    /// Adds at most `max_bytes` of a file to the end of another, and returns how many.
    pub(crate) async fn append(
        &self,
        path: &SandboxPath,
        max_bytes: u64,
        other: Arc<std::sync::Mutex<std::fs::File>>,
    ) -> Result<u64> {
        let (dir, path) = (Arc::clone(&self.dir), path.clone());
        blocking(move |_| {
            let mut other = other.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
            io::copy(&mut disk::open_file(&dir, &path)?.0.take(max_bytes), &mut *other).at(&path)
        })
        .await
    }

    /// Copies a file or a tree so that it becomes `destination`, over what is there.
    ///
    /// Modes, links and empty folders are kept, though `destination` itself keeps its own mode
    /// if it is a folder. Sockets, FIFOs and devices are left out. Dropping the future stops it.
    pub async fn copy_to_sandbox(
        &self,
        source: &str,
        files: &dyn Files,
        destination: &SandboxPath,
        options: &CopyOptions,
    ) -> Result<Copied> {
        let (dir, source) = (Arc::clone(&self.dir), parse(source)?);
        let copy =
            copy_in::copy(dir, source, files, destination, options.exclusions()?, Filter::All);
        Ok(copy.await?.copied)
    }

    /// Like [`copy_to_sandbox`](Self::copy_to_sandbox), without a working tree's usual secrets.
    ///
    /// What git ignores and does not track is left out, unless `include_ignored`. Each `.git` goes
    /// in with its history, and without credentials, hooks or reflogs. Git itself is not run.
    pub async fn copy_repository_to_sandbox(
        &self,
        source: &str,
        files: &dyn Files,
        destination: &SandboxPath,
        options: &CopyOptions,
        include_ignored: bool,
    ) -> Result<CopiedRepository> {
        let (Self { dir, location, .. }, source) = (self.clone(), parse(source)?);
        let (top, inside) = (source.clone(), Arc::clone(&dir));
        let finding = blocking(move |_| {
            let path = location.join(inside.canonicalize(relative(&top)).at(&top)?);
            Filter::for_tree(&path, include_ignored).at(&top)
        });
        copy_in::copy(dir, source, files, destination, options.exclusions()?, finding.await?).await
    }

    /// The reverse of [`copy_to_sandbox`](Self::copy_to_sandbox), for a tree that is not trusted.
    ///
    /// Setuid, setgid and write-by-anyone bits are stripped, and a folder that exists keeps its
    /// mode. Before anything is written, a link that could lead
    /// out of the tree is `folder.link-escapes`, and more than [`MAX_ENTRIES`] are
    /// `file.too-many`. A link that is in a file's way is replaced, never written through.
    /// After a failure each file is whole: either the old one or the new one.
    pub async fn copy_from_sandbox(
        &self,
        files: &dyn Files,
        source: &SandboxPath,
        destination: &str,
        options: &CopyOptions,
    ) -> Result<Copied> {
        copy_out::copy(files, source, self, parse(destination)?, options).await
    }
}

/// Normalises a path, with the folder as its root.
fn parse(text: &str) -> Result<SandboxPath> {
    let path = SandboxPath::root().join(text)?;
    let depth = text.split('/').try_fold(0_usize, |depth, part| match part {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    });
    if depth.is_none() {
        let message = format!("`{text}` leads out of the folder; paths must stay under `.`");
        return Err(Failure::invalid("folder.escape", message));
    }
    disk::check_portable(path.as_str())?;
    Ok(path)
}
