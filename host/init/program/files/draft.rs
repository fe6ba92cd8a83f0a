//! Writing a file so that it has its old content or its new, whatever fails on the way.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Seek},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
    time::SystemTime,
};

use super::paths::{
    Place, check_regular, find, find_folder, path_of, reopen, set_mode, unless_missing,
};
use crate::sys::{
    abi::{EOPNOTSUPP, O_CREAT, O_EXCL, O_RDONLY, O_RDWR, O_TMPFILE, O_WRONLY},
    file_calls::{check_writable, link_target, open, reserve},
    files::{attribute, attribute_names, set_attribute},
};

/// The new content of a file, on its way there.
pub(super) struct Draft {
    content: TemporaryFile,
    /// Where the file is, behind any links.
    place: Place,
    /// Whether `content` lies in the same folder. It can't if the folder is read-only.
    is_beside: bool,
}

impl Draft {
    /// Creates the file's parents, and refuses what could not be written.
    pub(super) fn begin(path: &Path, name: &str) -> io::Result<Self> {
        let is_new = unless_missing(find(path))?.map(writable).transpose()?.is_none();
        let place = Place::destination(path)?;
        // Nobody else reads a replacement before it has the mode of the old file.
        let mode = if is_new { 0o644 } else { 0o600 };
        let within = |folder: &File| TemporaryFile::new(Place::within(folder, name)?, mode);
        let (content, is_beside) = match within(&place.folder) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !is_new => {
                let elsewhere = |path: &str| within(&find_folder(Path::new(path))?);
                (elsewhere("/tmp").or_else(|_| elsewhere("/dev/shm"))?, false)
            }
            content => (content?, true),
        };
        Ok(Self { content, place, is_beside })
    }

    pub(super) fn file(&self) -> &File {
        &self.content.file
    }

    /// Makes what was written the file's content. `mode` is in place of the file's own.
    pub(super) fn commit(mut self, mode: Option<u32>, syncs_new: bool) -> io::Result<()> {
        let Some(old) = unless_missing(self.place.entry())?.map(writable).transpose()? else {
            let named = self.content.link(syncs_new)?;
            return self.rename(&named, mode, syncs_new);
        };
        let status = old.metadata()?;
        // An engine mounts some files, such as `/etc/hosts`.
        if status.nlink() <= 1 && self.is_beside && self.place.unmounted().is_ok() {
            let named = self.content.link(true)?;
            if take_owner(&named, &status) {
                copy_attributes(&old, &named)?;
                return self.rename(&named, mode.or(Some(status.mode() & 0o7777)), true);
            }
        }
        self.content.unlink();
        self.overwrite(reopen(&old, O_WRONLY)?)?;
        mode.map_or(Ok(()), |mode| set_mode(&old, mode))
    }

    fn rename(mut self, named: &File, mode: Option<u32>, sync: bool) -> io::Result<()> {
        mode.map_or(Ok(()), |mode| set_mode(named, mode))?;
        fs::rename(self.content.place.path(), self.place.path())?;
        self.content.has_name = false;

        // This is what tells a watcher that the content has changed.
        let _ = named.set_modified(SystemTime::now());
        // A folder that can't be read can't be synced either.
        match sync.then(|| File::open(path_of(&self.place.folder))) {
            Some(Ok(folder)) => folder.sync_all(),
            _ => Ok(()),
        }
    }

    /// For a file that a rename would part from its other names or its owner. A reader may see a mix.
    fn overwrite(&self, mut target: File) -> io::Result<()> {
        let mut content = self.file();
        // The room comes first, so that a full disk changes nothing.
        match reserve(&target, content.metadata()?.len().max(1)) {
            Err(error) if error.raw_os_error() != Some(EOPNOTSUPP) => return Err(error),
            _ => content.rewind()?,
        }
        let size = io::copy(&mut content, &mut target)?;
        target.set_len(size)?;
        target.sync_data()
    }
}

/// A file that leaves nothing behind unless it is moved.
struct TemporaryFile {
    file: File,
    place: Place,
    has_name: bool,
}

impl TemporaryFile {
    fn new(place: Place, mode: u32) -> io::Result<Self> {
        let (file, has_name) = match open(&path_of(&place.folder), O_RDWR | O_TMPFILE, mode) {
            // An overlay has no files without names before Linux 6.10.
            Err(error) if error.raw_os_error() == Some(EOPNOTSUPP) => {
                (open(&place.path(), O_RDWR | O_CREAT | O_EXCL, mode)?, true)
            }
            file => (file?, false),
        };
        Ok(Self { file, place, has_name })
    }

    /// Opens it by its name, which watchers know to leave out.
    fn link(&mut self, sync: bool) -> io::Result<File> {
        if sync {
            self.file.sync_data()?;
        }
        if !self.has_name {
            link_target(&path_of(&self.file), &self.place.path())?;
            self.has_name = true;
        }
        reopen(&self.place.entry()?, O_RDONLY)
    }

    fn unlink(&mut self) {
        if std::mem::take(&mut self.has_name) {
            let _ = fs::remove_file(self.place.path());
        }
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        self.unlink();
    }
}

/// A rename asks only the folder, but a write must be one that the file itself allows.
fn writable(found: File) -> io::Result<File> {
    check_regular(&found)?;
    check_writable(&path_of(&found)).map(|()| found)
}

/// Gives `file` the owner and the group of `model`, and says whether it could.
pub(super) fn take_owner(file: &File, model: &Metadata) -> bool {
    fchown(file, Some(model.uid()), Some(model.gid())).is_ok()
}

/// Those that the sandbox's programs can set, if `from` may be read.
fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let Ok(from) = reopen(from, O_RDONLY) else { return Ok(()) };
    for name in attribute_names(&from).unwrap_or_default() {
        let is_kept = name.to_bytes().starts_with(b"user.") || *name == *c"system.posix_acl_access";
        if is_kept && let Some(value) = attribute(&from, &name)? {
            set_attribute(to, &name, &value)?;
        }
    }
    Ok(())
}
