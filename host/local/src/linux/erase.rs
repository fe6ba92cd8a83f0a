//! Removes a tree that a sandbox made: of any depth, with any modes, and maybe still changing.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, chmod, fstat, openat, unlinkat},
    io::Errno,
};
use sandplug_sandbox::unless_missing;

use super::ids;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A folder on the way down. Only the deepest is open, so depth costs no descriptors.
struct Level {
    name: CString,
    identity: (u64, u64),
    subfolders: Vec<CString>,
}

/// A path that reaches exactly what `fd` has open, for calls that take no descriptor.
pub(super) fn path_of(fd: impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}

/// Succeeds if there is nothing there, also when another process is erasing it too.
pub(super) fn erase_path(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let Some(folder) = unless_missing(File::open(parent))? else { return Ok(()) };
    let attempt = || erase(folder.as_fd(), &CString::new(name.as_bytes())?);
    attempt().or_else(|error| {
        // An image's other users own some of it.
        let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
        let range = is_denied.then(ids::range).flatten().ok_or(error)?;
        ids::erase_as_all_users(range, parent, Some(name)).and_then(|()| attempt())
    })
}

/// Removes the folder `name` with all that it holds. No link is followed.
pub(super) fn erase(parent: BorrowedFd, name: &CStr) -> io::Result<()> {
    let Some((mut here, top)) = unless_missing(enter(parent, name.into()))? else { return Ok(()) };
    let mut levels = vec![top];
    while let Some(mut level) = levels.pop() {
        if let Some(subfolder) = level.subfolders.pop() {
            levels.push(level);
            if let Some((folder, below)) = unless_missing(enter(here.as_fd(), subfolder))? {
                here = folder;
                levels.push(below);
            }
        } else if let Some(above) = levels.last() {
            here = openat(&here, c"..", FOLDER | OFlags::PATH, Mode::empty())?;
            if identity(&here)? != above.identity {
                return Err(io::Error::other("a folder was moved while it was being removed"));
            }
            unless_missing(unlinkat(&here, &level.name, AtFlags::REMOVEDIR))?;
        }
    }
    unless_missing(unlinkat(parent, name, AtFlags::REMOVEDIR)).map(drop)
}

/// Opens a folder, and removes everything in it but folders.
fn enter(parent: BorrowedFd, name: CString) -> io::Result<(OwnedFd, Level)> {
    let folder = openat(parent, &name, FOLDER | OFlags::PATH, Mode::empty())?;
    if !Mode::from_raw_mode(fstat(&folder)?.st_mode).contains(Mode::RWXU) {
        chmod(path_of(&folder), Mode::RWXU)?;
    }
    let mut subfolders = Vec::new();
    for entry in Dir::new(openat(&folder, c".", FOLDER, Mode::empty())?)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." {
            continue;
        }
        match unlinkat(&folder, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(Errno::ISDIR) => subfolders.push(name.into()),
            Err(error) => return Err(error.into()),
        }
    }
    let identity = identity(&folder)?;
    Ok((folder, Level { name, identity, subfolders }))
}

fn identity(folder: &OwnedFd) -> io::Result<(u64, u64)> {
    Ok(fstat(folder).map(|stat| (stat.st_dev, stat.st_ino))?)
}
