//! Files, folders and changes to them.

use std::{
    hash::{BuildHasher, RandomState},
    time::SystemTime,
};

use bytes::Bytes;
use futures::stream::BoxStream;

use crate::{Result, SandboxPath};

/// The most entries that one listing returns.
pub const MAX_ENTRIES: usize = 100_000;

const DRAFT_PREFIX: &str = ".sandplug-draft-";

/// A new name for a file that holds another's content until that is whole.
#[doc(hidden)]
pub fn draft_name() -> String {
    format!("{DRAFT_PREFIX}{:016x}", RandomState::new().hash_one(()))
}

/// Whether the last part of `path` came from [`draft_name`]. A watch leaves those out.
#[doc(hidden)]
pub fn is_draft(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(DRAFT_PREFIX))
}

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
