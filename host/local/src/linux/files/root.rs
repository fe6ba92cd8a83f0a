//! File calls that cannot leave a sandbox, or do more there than its own processes could.
//!
//! The kernel resolves each path inside the root, so a link that changes meanwhile
//! leads nowhere else. Other calls take one name in a folder that is already open,
//! and never follow it.

use std::{
    ffi::{CString, OsStr},
    fs::File,
    io,
    marker::PhantomData,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{self, AtFlags, FileType, Gid, Mode, OFlags, ResolveFlags, Uid},
    io::Errno,
    process,
    thread::{self, CapabilitySet, CapabilitySets, UnshareFlags},
};
use sandplug_sandbox::{SandboxPath, unless_missing};

use super::moving::{Place, move_entry};
use crate::platform::{
    erase::{erase, path_of},
    ids::host_id,
};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// For a file that may have been swapped for a FIFO or a terminal.
const CAUTIOUSLY: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// A sandbox's `/`, and proof that this thread has only the sandbox's power.
pub(super) struct Root {
    folder: OwnedFd,
    this_thread: PhantomData<*const ()>,
}

impl Root {
    /// Makes this thread the sandbox's user for good.
    pub(super) fn enter(folder: OwnedFd) -> io::Result<Self> {
        if let Some(id) = host_id() {
            thread::set_thread_groups(&[])?;
            thread::set_thread_res_gid(None, Gid::from_raw(id), None)?;
            thread::set_thread_res_uid(None, Uid::from_raw(id), None)?;
        }
        drop_capabilities()?;

        #[expect(unsafe_code)]
        // SAFETY: only unsharing descriptors is unsafe. This gives the thread its own umask.
        unsafe { thread::unshare_unsafe(UnshareFlags::FS) }?;
        Ok(Self::as_is(folder))
    }

    /// For a thread that already is one of the sandbox's users, and shares its umask with no other.
    pub(super) fn as_is(folder: OwnedFd) -> Self {
        process::umask(Mode::WGRP | Mode::WOTH);
        Self { folder, this_thread: PhantomData }
    }

    /// Follows links to whatever is there, without opening it.
    pub(super) fn find(&self, path: &SandboxPath) -> io::Result<OwnedFd> {
        self.resolve(path.as_str().as_ref(), OFlags::PATH)
    }

    pub(super) fn find_folder(&self, path: &SandboxPath) -> io::Result<OwnedFd> {
        self.resolve(path.as_str().as_ref(), OFlags::PATH | OFlags::DIRECTORY)
    }

    fn resolve(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let open =
            || fs::openat2(&self.folder, path, flags | OFlags::CLOEXEC, Mode::empty(), confined);
        // A rename anywhere on the machine can make the kernel doubt a `..`, and ask again.
        let outcome = (0..64).map(|_| open()).find(|found| !matches!(found, Err(Errno::AGAIN)));
        outside_proc(outcome.unwrap_or(Err(Errno::AGAIN))?)
    }

    /// The folder that holds `path`.
    pub(super) fn find_parent(&self, path: &SandboxPath) -> io::Result<OwnedFd> {
        self.find_folder(&parent_of(path)?)
    }

    fn make_parent(&self, path: &SandboxPath) -> io::Result<OwnedFd> {
        self.make_folders(&parent_of(path)?)
    }

    fn make_folders(&self, path: &SandboxPath) -> io::Result<OwnedFd> {
        let mut missing = Vec::new();
        let mut nearest = path.clone();
        let mut folder = loop {
            match self.find_folder(&nearest) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    let parent = parent_of(&nearest)?;
                    missing.push(std::mem::replace(&mut nearest, parent));
                }
                found => break found?,
            }
        };
        for path in missing.iter().rev() {
            match fs::mkdirat(&folder, path.name(), Mode::from_raw_mode(0o755)) {
                Ok(()) | Err(Errno::EXIST) => folder = self.find_folder(path)?,
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(folder)
    }

    pub(super) fn make_dir(&self, path: &SandboxPath) -> io::Result<()> {
        if self.find_folder(path).is_ok() {
            return Ok(());
        }
        match fs::mkdirat(self.make_parent(path)?, path.name(), Mode::from_raw_mode(0o755)) {
            Err(Errno::EXIST) if self.find_folder(path).is_ok() => Ok(()),
            made => Ok(made?),
        }
    }

    pub(super) fn open(&self, path: &SandboxPath) -> io::Result<File> {
        reopen(self.find(path)?, OFlags::RDONLY)
    }

    /// The folder and the name that a write to `path` lands in, behind any links.
    ///
    /// Creates the parents of `path`, but not those of a link's target.
    pub(super) fn find_destination(&self, path: &SandboxPath) -> io::Result<(OwnedFd, CString)> {
        let (mut folder, mut path) = (self.make_parent(path)?, PathBuf::from(path.as_str()));
        for _ in 0..MAX_LINKS {
            let name = CString::new(path.file_name().ok_or(Errno::ISDIR)?.as_bytes())?;
            let target = match fs::readlinkat(&folder, &name, []) {
                Err(Errno::INVAL | Errno::NOENT) => return Ok((folder, name)),
                target => target?,
            };
            // A `..` stays in the text, for the kernel to resolve.
            path = path.with_file_name(OsStr::from_bytes(target.as_bytes()));
            let parent = path.parent().ok_or(Errno::ISDIR)?;
            folder = self.resolve(parent, OFlags::PATH | OFlags::DIRECTORY)?;
        }
        Err(Errno::LOOP.into())
    }

    pub(super) fn rename(&self, source: &SandboxPath, target: &SandboxPath) -> io::Result<()> {
        let (from, name) = (self.find_parent(source)?, CString::new(source.name())?);
        // First, so that a missing source leaves no new folders behind.
        unmounted((from.as_fd(), &name))?;
        if target != source && target.relative_to(source).is_some() {
            return Err(invalid("it cannot be moved into itself"));
        }
        let (to, new_name) = (self.make_parent(target)?, CString::new(target.name())?);
        unless_missing(unmounted((to.as_fd(), &new_name)))?;
        move_entry((from.as_fd(), &name), (to.as_fd(), &new_name), 0)
    }

    pub(super) fn remove(&self, path: &SandboxPath, recursive: bool) -> io::Result<()> {
        let (parent, name) = (self.find_parent(path)?, CString::new(path.name())?);
        unmounted((parent.as_fd(), &name))?;
        match fs::unlinkat(&parent, &name, AtFlags::empty()) {
            Err(Errno::ISDIR) => {}
            removed => return Ok(removed?),
        }
        match fs::unlinkat(&parent, &name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY) if recursive => erase(parent.as_fd(), &name),
            removed => Ok(removed?),
        }
    }

    pub(super) fn symlink(&self, path: &SandboxPath, target: &str) -> io::Result<()> {
        if target.is_empty() || target.contains('\0') {
            return Err(invalid("a link's target cannot be empty or hold a NUL byte"));
        }
        let parent = self.make_parent(path)?;
        match fs::symlinkat(target, &parent, path.name()) {
            Err(Errno::EXIST) => fs::unlinkat(&parent, path.name(), AtFlags::empty())?,
            made => return Ok(made?),
        }
        Ok(fs::symlinkat(target, &parent, path.name())?)
    }
}

pub(super) fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(thread::set_capabilities(None, sets)?)
}

pub(super) fn set_mode(file: impl AsFd, mode: u32) -> io::Result<()> {
    if mode > 0o7777 {
        return Err(invalid("a mode is at most 0o7777"));
    }
    Ok(fs::chmod(path_of(&file), Mode::from_raw_mode(mode))?)
}

/// Opens a folder under `top` for reading, through no link.
pub(super) fn open_below(top: &OwnedFd, relative: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let path = if relative.as_os_str().is_empty() { ".".as_ref() } else { relative };
    let confined = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    outside_proc(fs::openat2(top, path, flags, Mode::empty(), confined)?)
}

/// The host made the sandbox's namespaces, so `/proc` trusts it more than it does the sandbox.
fn outside_proc(found: OwnedFd) -> io::Result<OwnedFd> {
    if fs::fstatfs(&found)?.f_type == fs::PROC_SUPER_MAGIC {
        let reason = "only commands can use /proc";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
    }
    Ok(found)
}

/// Finds an entry itself, unless something is mounted on it. The kernel would let the
/// host remove or move that, since the mount is not in the host's namespace.
pub(super) fn unmounted((folder, name): Place) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match fs::openat2(folder, name, flags, Mode::empty(), ResolveFlags::NO_XDEV) {
        Err(Errno::XDEV) => Err(invalid("it is a mount point, which cannot be moved or removed")),
        found => Ok(found?),
    }
}

pub(super) fn reopen(found: OwnedFd, flags: OFlags) -> io::Result<File> {
    Ok(fs::open(path_of(&regular(found)?), flags | CAUTIOUSLY, Mode::empty())?.into())
}

pub(super) fn regular(found: OwnedFd) -> io::Result<OwnedFd> {
    match FileType::from_raw_mode(fs::fstat(&found)?.st_mode) {
        FileType::RegularFile => Ok(found),
        FileType::Directory => Err(Errno::ISDIR.into()),
        _ => Err(invalid("it is not a regular file; use a command")),
    }
}

fn parent_of(path: &SandboxPath) -> io::Result<SandboxPath> {
    path.parent().ok_or_else(|| invalid("the root folder cannot be moved, replaced or removed"))
}

pub(super) fn invalid(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason)
}
