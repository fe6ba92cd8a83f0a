//! The trait of a provider that has files.

use std::{io, time::SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use crate::{
    Failure, FailureKind, Result, SandboxPath, TextMatch, check_pattern, feature, finding,
};

/// The most entries that one listing returns.
pub const MAX_ENTRIES: usize = 100_000;

/// A file's content, in chunks of at most a few MiB.
pub type ByteStream = BoxStream<'static, Result<Bytes>>;

/// The changes under a watched folder. Dropping it ends the watch.
pub type ChangeStream = BoxStream<'static, Result<Change>>;

/// What a path is. The WIT mirrors this list, so it never grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Dir,
    /// A symbolic link.
    Symlink,
    /// A socket, a FIFO or a device.
    Other,
}

/// A file, a folder or a link. Links are described, not followed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Where it is, under the path that was asked for.
    pub path: SandboxPath,
    /// What it is.
    pub kind: EntryKind,
    /// A file's length in bytes; 0 for anything else.
    pub size: u64,
    /// The permission bits, such as `0o644`.
    pub mode: u32,
    /// When it last changed.
    pub modified_at: SystemTime,
    /// Where a link points, as it was written.
    pub target: Option<String>,
}

impl Entry {
    /// An entry with no link target. Only a file keeps `size`, and only permissions stay in `mode`.
    pub fn new(
        path: SandboxPath,
        kind: EntryKind,
        size: u64,
        mode: u32,
        modified_at: SystemTime,
    ) -> Self {
        let size = if kind == EntryKind::File { size } else { 0 };
        Self { path, kind, size, mode: mode & 0o7777, modified_at, target: None }
    }

    /// A link's target, unless it is unknown or had bytes that are not UTF-8 replaced.
    pub fn exact_target(&self) -> Option<&str> {
        self.target.as_deref().filter(|target| !target.contains(char::REPLACEMENT_CHARACTER))
    }
}

/// A file to write.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewFile {
    /// Where it goes.
    pub path: SandboxPath,
    /// All of its bytes.
    pub content: Bytes,
    /// Its permission bits. Default: an existing file's, else `0o644`.
    pub mode: Option<u32>,
}

impl NewFile {
    /// A file with the default mode.
    pub fn new(path: SandboxPath, content: impl Into<Bytes>) -> Self {
        Self { path, content: content.into(), mode: None }
    }

    /// Sets the permission bits.
    #[must_use]
    pub fn mode(mut self, mode: u32) -> Self {
        self.mode = Some(mode);
        self
    }
}

/// What happened to a watched path. The WIT mirrors this list, so it never grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It appeared, new or moved here.
    Created,
    /// Its content changed. One write can be reported more than once.
    Written,
    /// It was removed.
    Removed,
    /// It was moved away.
    Renamed,
    /// Its mode, owner or times changed.
    Attributes,
    /// Changes came too fast, and some were lost. The path is empty.
    Overflow,
}

/// A change under a watched folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// What happened.
    pub kind: ChangeKind,
    /// To what, relative to the watched folder.
    pub path: String,
}

/// A sandbox's files, as one user.
///
/// Failures carry the codes of [`Failure::file`]. Links are followed, inside the
/// sandbox, except in the last part of the path for `stat`, `rename` and `remove`.
#[async_trait]
pub trait Files: Send + Sync + 'static {
    /// Opens a file for reading. A missing one fails here, not in the stream.
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream>;

    /// Creates or replaces a file and creates its parents. Returns its size.
    ///
    /// If `content` fails, so does this, and the file may be left partly written.
    async fn write_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64>;

    /// Describes a path.
    async fn stat(&self, path: &SandboxPath) -> Result<Entry>;

    /// Lists a folder to `depth` levels (1 is its own entries), sorted by path,
    /// without entering the links in it.
    ///
    /// A depth of 0 is `file.invalid`. More than [`MAX_ENTRIES`], or many MiB of paths, are a limit,
    /// with the code `file.too-many`.
    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>>;

    /// Creates a folder and its parents. Succeeds if the folder exists, and is
    /// `file.exists` if something else does.
    async fn make_dir(&self, path: &SandboxPath) -> Result<()>;

    /// Moves a path, replacing a file at `destination` and creating its parents.
    async fn rename(&self, source: &SandboxPath, destination: &SandboxPath) -> Result<()>;

    /// Removes a path, which must exist. A folder that is not empty needs
    /// `recursive`, and `/` is `file.invalid`.
    async fn remove(&self, path: &SandboxPath, recursive: bool) -> Result<()>;

    /// Sets the permission bits.
    async fn chmod(&self, path: &SandboxPath, mode: u32) -> Result<()>;

    /// Creates a link to `target` and its parents, replacing a file or a link at `path`.
    async fn symlink(&self, path: &SandboxPath, target: &str) -> Result<()>;

    /// Reports the changes under a folder, from the moment that this returns.
    ///
    /// Changes that are not read are kept in bounded memory, then reported as an overflow.
    async fn watch(&self, path: &SandboxPath, recursive: bool) -> Result<ChangeStream> {
        let _ = (path, recursive);
        Err(Failure::unsupported(feature::FILES_WATCH, "list the folder again instead"))
    }

    /// Returns a whole file. One larger than `max_bytes` is `file.too-large`.
    async fn read(&self, path: &SandboxPath, max_bytes: usize) -> Result<Vec<u8>> {
        let mut chunks = self.read_stream(path).await?;
        let mut content = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            if content.len() + chunk.len() > max_bytes {
                let reason = format!("larger than {max_bytes} bytes; read it as a stream");
                return Err(Failure::file(
                    path,
                    &io::Error::new(io::ErrorKind::FileTooLarge, reason),
                ));
            }
            content.extend_from_slice(&chunk);
        }
        Ok(content)
    }

    /// Returns several files, within `max_bytes` in all, with a result for each.
    async fn read_many(&self, paths: &[SandboxPath], mut max_bytes: usize) -> Vec<Result<Vec<u8>>> {
        let mut results = Vec::with_capacity(paths.len());
        for path in paths {
            let content = self.read(path, max_bytes).await;
            max_bytes -= content.as_ref().map_or(0, Vec::len);
            results.push(content);
        }
        results
    }

    /// The first `max_matches` lines that hold `text`, in the files under a folder, by path and line.
    ///
    /// Links are not followed, and what cannot be read is skipped. Binary files may be skipped too.
    async fn find_text(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        finding::text(self, folder, text, max_matches).await
    }

    /// The paths under a folder whose last part fits a pattern with `*` and `?`, sorted.
    ///
    /// Links are not entered. The limit is that of [`list`](Self::list).
    async fn find_names(&self, folder: &SandboxPath, pattern: &str) -> Result<Vec<SandboxPath>> {
        finding::names(self, folder, pattern).await
    }

    /// Replaces every `old` with `new` in each file, with a result for each. None need be there.
    ///
    /// A provider may refuse a file, or a result, of over 64 MiB as `file.too-large`.
    async fn replace_text(
        &self,
        paths: &[SandboxPath],
        old: &str,
        new: &str,
    ) -> Result<Vec<Result<()>>> {
        check_pattern(old)?;
        let mut results = Vec::with_capacity(paths.len());
        for path in paths {
            results.push(finding::replace(self, path, old, new).await);
        }
        Ok(results)
    }

    /// Creates or replaces a file, and creates its parents.
    async fn write(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        self.write_stream(path, stream::iter([Ok(content)]).boxed()).await.map(drop)
    }

    /// Writes several files in order, with a result for each.
    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(files.len());
        for NewFile { path, content, mode } in files {
            results.push(match (self.write(&path, content).await, mode) {
                (Ok(()), Some(mode)) => self.chmod(&path, mode).await,
                (written, _) => written,
            });
        }
        results
    }

    /// Whether [`stat`](Self::stat) finds it.
    async fn exists(&self, path: &SandboxPath) -> Result<bool> {
        match self.stat(path).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.kind() == FailureKind::NotFound => Ok(false),
            Err(failure) if failure.code() == "file.not-dir" => Ok(false),
            Err(failure) => Err(failure),
        }
    }
}
