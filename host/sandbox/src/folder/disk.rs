//! Blocking work on the host's disk, always beneath an open folder.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::UNIX_EPOCH,
};

use cap_fs_ext::OpenOptionsSyncExt;
use cap_std::fs::{Dir, DirEntry, File, Metadata, OpenOptions};

use crate::{
    Entry, EntryKind, Failure, FailureKind, Result, SandboxPath, draft_name, unless_missing,
};

/// Whoever waits for blocking work, which cannot be stopped from outside.
pub(super) struct Caller(Weak<()>);

impl Caller {
    pub(super) fn still_waits(&self) -> Result<()> {
        if self.0.strong_count() == 0 { Err(cancelled()) } else { Ok(()) }
    }
}

pub(super) fn cancelled() -> Failure {
    Failure::new(FailureKind::Cancelled, "folder.cancelled", "the work on the folder was stopped")
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
) -> Result<T> {
    let waiting = Arc::new(());
    let caller = Caller(Arc::downgrade(&waiting));
    tokio::task::spawn_blocking(move || work(&caller)).await.map_err(|_| cancelled())?
}

/// Names the path in an I/O error, as seen from the folder.
pub(super) trait At<T> {
    fn at(self, path: &SandboxPath) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &SandboxPath) -> Result<T> {
        self.map_err(|error| Failure::file(relative(path).display(), &error))
    }
}

/// A path that is rooted at a folder, as that folder's [`Dir`] takes it.
pub(super) fn relative(path: &SandboxPath) -> &Path {
    match path.as_str().trim_start_matches('/') {
        "" => Path::new("."),
        rest => Path::new(rest),
    }
}

/// Refuses what Windows would take for a separator, a drive or a stream.
pub(super) fn check_portable(path: &str) -> Result<()> {
    if cfg!(windows) && path.contains(['\\', ':']) {
        let message = format!("`{path}` holds `\\` or `:`, which this host cannot put in a name");
        return Err(Failure::invalid("file.invalid", message));
    }
    Ok(())
}

pub(super) fn require_file(metadata: &Metadata) -> io::Result<()> {
    match kind(metadata) {
        EntryKind::File => Ok(()),
        EntryKind::Dir => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    }
}

/// Opens a regular file for reading.
pub(super) fn open_file(dir: &Dir, path: &SandboxPath) -> Result<(File, Metadata)> {
    // Opening a FIFO would otherwise wait for a writer.
    let file = dir.open_with(relative(path), OpenOptions::new().read(true).nonblock(true));
    let file = file.at(path)?;
    let metadata = file.metadata().at(path)?;
    require_file(&metadata).at(path)?;
    Ok((file, metadata))
}

/// Describes a child of the folder `parent`.
pub(super) fn describe(dir: &Dir, parent: &SandboxPath, child: &DirEntry) -> Result<Entry> {
    let text = |name: OsString, what: &str| {
        name.into_string().map_err(|name| {
            let (name, parent) = (name.display(), relative(parent).display());
            let message = format!("{what} `{name}` in `{parent}` is not UTF-8; rename it");
            Failure::invalid("file.invalid", message)
        })
    };
    let path = parent.join(&text(child.file_name(), "the name")?)?;
    let metadata = child.metadata().at(&path)?;
    let modified_at = metadata.modified().map_or(UNIX_EPOCH, cap_std::time::SystemTime::into_std);
    let mut entry = Entry::new(path, kind(&metadata), metadata.len(), mode(&metadata), modified_at);
    if entry.kind == EntryKind::Symlink {
        let target = dir.read_link_contents(relative(&entry.path)).at(&entry.path)?;
        let target = text(target.into(), "the link target")?;
        entry.target = Some(target.replace(std::path::MAIN_SEPARATOR, "/"));
    }
    Ok(entry)
}

fn kind(metadata: &Metadata) -> EntryKind {
    match metadata.file_type() {
        kind if kind.is_symlink() => EntryKind::Symlink,
        kind if kind.is_dir() => EntryKind::Dir,
        kind if kind.is_file() => EntryKind::File,
        _ => EntryKind::Other,
    }
}

#[cfg(unix)]
pub(super) fn mode(metadata: &Metadata) -> u32 {
    cap_std::fs::MetadataExt::mode(metadata) & 0o7777
}

#[cfg(not(unix))]
pub(super) fn mode(metadata: &Metadata) -> u32 {
    if metadata.is_dir() { 0o755 } else { 0o644 }
}

/// Sets the permission bits, but never setuid or setgid.
#[cfg(unix)]
pub(super) fn set_mode(dir: &Dir, path: &Path, mode: u32) -> io::Result<()> {
    dir.set_permissions(path, cap_std::fs::PermissionsExt::from_mode(mode & 0o1777))
}

#[cfg(not(unix))]
#[expect(clippy::unnecessary_wraps, reason = "it can fail where there are modes")]
pub(super) fn set_mode(_: &Dir, _: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

/// A file that takes its name only once it is whole, and is removed if it never does.
///
/// Renaming it into place also means that no link, hard or symbolic, is written through.
pub(super) struct Draft {
    dir: Arc<Dir>,
    file: File,
    temporary: PathBuf,
    path: PathBuf,
}

impl Draft {
    /// Creates the parents too.
    pub(super) fn new(dir: Arc<Dir>, path: PathBuf, mode: Option<u32>) -> io::Result<Self> {
        let temporary = path.with_file_name(draft_name());
        let create = || dir.open_with(&temporary, OpenOptions::new().write(true).create_new(true));
        let file = if let Some(file) = unless_missing(create())? {
            file
        } else {
            dir.create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
            create()?
        };
        let draft = Self { dir, file, temporary, path };
        if let Some(mode) = mode {
            set_mode(&draft.dir, &draft.temporary, mode)?;
        }
        Ok(draft)
    }

    pub(super) fn publish(self) -> io::Result<()> {
        // Or a power cut could leave neither the old content nor the new.
        if self.dir.symlink_metadata(&self.path).is_ok() {
            self.file.sync_data()?;
        }
        self.dir.rename(&self.temporary, &self.dir, &self.path)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Once it is published there is nothing to remove.
        let _ = self.dir.remove_file(&self.temporary);
    }
}
