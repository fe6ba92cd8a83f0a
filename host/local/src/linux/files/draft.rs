//! Writing a file so that it has its old content or its new, whatever fails on the way.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{
        self, Access, AtFlags, CWD, FallocateFlags, Gid, Mode, OFlags, Timespec, Timestamps,
        UTIME_NOW, UTIME_OMIT, Uid, XattrFlags,
    },
    io::Errno,
};
use sandplug_sandbox::{SandboxPath, draft_name, unless_missing};

use super::root::{Root, regular, reopen, set_mode};
use crate::platform::{erase::path_of, program, protocol::Task};

const UNFOLLOWED: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
/// The most that Linux allows an extended attribute, or the list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// The new content of a file, on its way there.
pub(super) struct Draft {
    content: TemporaryFile,
    /// Where the file is, behind any links.
    folder: OwnedFd,
    name: CString,
    /// Whether `content` lies in that folder. It can't if the folder is read-only.
    is_beside: bool,
}

/// When a write must have reached the disk.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syncing {
    Always,
    /// For many files at once. A power cut may lose the new ones, but nothing that was there.
    IfReplacing,
}

impl Draft {
    /// Creates the file's parents, and refuses what could not be written.
    pub(super) fn begin(root: &Root, path: &SandboxPath) -> io::Result<Self> {
        let old = unless_missing(root.find(path))?.map(writable).transpose()?;
        let (folder, name) = root.find_destination(path)?;
        // Nobody else reads a replacement before it has the mode of the old file.
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o644 });
        let (content, is_beside) = match TemporaryFile::new(folder.try_clone()?, mode) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && old.is_some() => {
                let elsewhere = |path: &str| {
                    let folder = root.find_folder(&path.parse().map_err(io::Error::other)?)?;
                    TemporaryFile::new(folder, mode)
                };
                (elsewhere("/").or_else(|_| elsewhere("/tmp"))?, false)
            }
            content => (content?, true),
        };
        Ok(Self { content, folder, name, is_beside })
    }

    pub(super) fn file(&self) -> &File {
        &self.content.file
    }

    /// Whether it shows in its folder, and so counts in the sandbox's size.
    pub(super) fn is_visible(&self) -> bool {
        self.content.has_name
    }

    /// Makes what was written the file's content. `mode` is in place of the file's own.
    pub(super) fn commit(self, _: &Root, mode: Option<u32>, syncing: Syncing) -> io::Result<()> {
        let old = fs::openat(&self.folder, &self.name, UNFOLLOWED, Mode::empty());
        let Some(old) = unless_missing(old)?.map(writable).transpose()? else {
            return self.rename(None, mode, syncing == Syncing::Always);
        };
        let stat = fs::fstat(&old)?;
        let (owner, group) =
            (Uid::from_raw_unchecked(stat.st_uid), Gid::from_raw_unchecked(stat.st_gid));
        let keeps_owner = || fs::fchown(self.file(), Some(owner), Some(group)).is_ok();
        if stat.st_nlink <= 1 && self.is_beside && keeps_owner() {
            return self.rename(Some(&old), mode.or(Some(stat.st_mode & 0o7777)), true);
        }
        self.overwrite(reopen(old.try_clone()?, OFlags::WRONLY)?)?;
        mode.map_or(Ok(()), |mode| set_mode(&old, mode))
    }

    fn rename(mut self, old: Option<&OwnedFd>, mode: Option<u32>, sync: bool) -> io::Result<()> {
        if sync {
            self.content.file.sync_data()?;
        }
        let named = self.content.link()?;
        old.map_or(Ok(()), |old| copy_attributes(old, &named))?;
        mode.map_or(Ok(()), |mode| set_mode(&named, mode))?;
        self.content.move_to(&self.folder, &self.name)?;

        // This is what tells a watcher that the content has changed.
        let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let now = Timestamps { last_access: time(UTIME_OMIT), last_modification: time(UTIME_NOW) };
        let _ = fs::utimensat(&self.folder, &self.name, &now, AtFlags::SYMLINK_NOFOLLOW);
        // A folder that can't be read can't be synced either.
        match sync.then(|| File::open(path_of(&self.folder))) {
            Some(Ok(folder)) => folder.sync_all(),
            _ => Ok(()),
        }
    }

    /// For a file that a rename would part from its other names or its owner. A reader may see a mix.
    fn overwrite(&self, target: File) -> io::Result<()> {
        let size = self.file().metadata()?.len();
        // The room comes first, so that a full disk changes nothing.
        match fs::fallocate(&target, FallocateFlags::KEEP_SIZE, 0, size.max(1)) {
            Ok(()) | Err(Errno::NOTSUP) => {}
            Err(errno) => return Err(errno.into()),
        }
        program::finish(&Task::Overwrite, Path::new("/"), target, self.file().try_clone()?.into())
    }
}

/// A file that leaves nothing behind unless it is moved, even if the host is killed.
struct TemporaryFile {
    file: File,
    folder: OwnedFd,
    name: String,
    has_name: bool,
}

impl TemporaryFile {
    fn new(folder: OwnedFd, mode: Mode) -> io::Result<Self> {
        let (name, flags) = (draft_name(), OFlags::RDWR | OFlags::CLOEXEC);
        let (file, has_name) = match fs::openat(&folder, c".", flags | OFlags::TMPFILE, mode) {
            // An overlay has no files without names before Linux 6.10.
            Err(Errno::NOTSUP) => {
                (fs::openat(&folder, &name, flags | OFlags::CREATE | OFlags::EXCL, mode)?, true)
            }
            file => (file?, false),
        };
        Ok(Self { file: file.into(), folder, name, has_name })
    }

    /// Finds it by its name, which watchers know to leave out.
    fn link(&mut self) -> io::Result<OwnedFd> {
        if !self.has_name {
            let follow = AtFlags::SYMLINK_FOLLOW;
            fs::linkat(CWD, path_of(&self.file), &self.folder, &self.name, follow)?;
            self.has_name = true;
        }
        regular(fs::openat(&self.folder, &self.name, UNFOLLOWED, Mode::empty())?)
    }

    fn move_to(&mut self, folder: &OwnedFd, name: &CStr) -> io::Result<()> {
        fs::renameat(&self.folder, &self.name, folder, name)?;
        self.has_name = false;
        Ok(())
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        if self.has_name {
            let _ = fs::unlinkat(&self.folder, &self.name, AtFlags::empty());
        }
    }
}

/// A rename asks only the folder, but a write must be one that the file itself allows.
fn writable(found: OwnedFd) -> io::Result<OwnedFd> {
    let file = regular(found)?;
    fs::accessat(CWD, path_of(&file), Access::WRITE_OK, AtFlags::EACCESS)?;
    Ok(file)
}

/// Those that the sandbox's programs can set.
fn copy_attributes(from: impl AsFd, to: impl AsFd) -> io::Result<()> {
    let (from, to, mut names) = (path_of(&from), path_of(&to), vec![0; MAX_ATTRIBUTE_BYTES]);
    let length = fs::listxattr(&from, &mut names[..]).unwrap_or(0);
    names.truncate(length);
    for name in names.split(|&byte| byte == 0) {
        if name.starts_with(b"user.") || name == b"system.posix_acl_access" {
            let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
            let length = fs::getxattr(&from, name, &mut value[..])?;
            value.truncate(length);
            fs::setxattr(&to, name, &value, XattrFlags::empty())?;
        }
    }
    Ok(())
}
