//! Finding and making what a path names.
//!
//! What is found is held open, and reached through `/proc/self/fd`. So a call acts on what it has
//! checked, even if a link changes meanwhile. Nothing here uses `openat2`, which gVisor lacks.

use std::{
    ffi::{OsStr, OsString, c_int},
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::{
            self,
            ffi::OsStrExt,
            fs::{MetadataExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::sys::{
    abi::{EISDIR, ELOOP, O_DIRECTORY, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_PATH},
    file_calls::open,
};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A name in an open folder.
pub(super) struct Place {
    pub(super) folder: File,
    pub(super) name: OsString,
}

impl Place {
    /// Where `path` is. Its last part is not followed.
    pub(super) fn find(path: &Path) -> io::Result<Self> {
        let (parent, name) = split(path)?;
        Ok(Self { folder: find_folder(parent)?, name: name.into() })
    }

    /// Likewise, and creates its parents.
    pub(super) fn make(path: &Path) -> io::Result<Self> {
        let (parent, name) = split(path)?;
        Ok(Self { folder: make_folders(parent)?, name: name.into() })
    }

    /// Where a write to `path` lands, behind any links.
    ///
    /// Creates the parents of `path`, but not those of a link's target.
    pub(super) fn destination(path: &Path) -> io::Result<Self> {
        let (mut place, mut path) = (Self::make(path)?, path.to_owned());
        for _ in 0..MAX_LINKS {
            match fs::read_link(place.path()) {
                Ok(target) => path.set_file_name(target),
                Err(error) if error.kind() == ErrorKind::InvalidInput => return Ok(place),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(place),
                Err(error) => return Err(error),
            }
            path.file_name().ok_or(io::Error::from_raw_os_error(EISDIR))?;
            place = Self::find(&path)?;
        }
        Err(io::Error::from_raw_os_error(ELOOP))
    }

    pub(super) fn within(folder: &File, name: impl Into<OsString>) -> io::Result<Self> {
        Ok(Self { folder: folder.try_clone()?, name: name.into() })
    }

    pub(super) fn path(&self) -> PathBuf {
        path_of(&self.folder).join(&self.name)
    }

    /// Finds the entry itself, without opening it.
    pub(super) fn entry(&self) -> io::Result<File> {
        open(&self.path(), O_PATH | O_NOFOLLOW, 0)
    }

    /// Likewise, unless something is mounted on it.
    pub(super) fn unmounted(&self) -> io::Result<File> {
        let entry = self.entry()?;
        if fs::read_link(path_of(&entry)).is_ok_and(|path| is_mount_point(&path)) {
            return Err(invalid("it is or holds a mount point, which cannot be moved or removed"));
        }
        Ok(entry)
    }
}

fn is_mount_point(path: &Path) -> bool {
    static MOUNTS: LazyLock<Vec<u8>> =
        LazyLock::new(|| fs::read("/proc/self/mountinfo").unwrap_or_default());
    let escape = |&byte: &u8| match byte {
        b' ' | b'\t' | b'\n' | b'\\' => format!("\\{byte:03o}").into_bytes(),
        _ => vec![byte],
    };
    let wanted: Vec<_> = path.as_os_str().as_bytes().iter().flat_map(escape).collect();
    let mut lines = MOUNTS.split(|&byte| byte == b'\n');
    lines.any(|line| line.split(|&byte| byte == b' ').nth(4) == Some(&wanted))
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    let parts = path.parent().zip(path.file_name());
    parts.ok_or_else(|| invalid("the root folder cannot be moved, replaced or removed"))
}

pub(super) fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Follows links to whatever is there, without opening it.
pub(super) fn find(path: &Path) -> io::Result<File> {
    resolve(path, O_PATH)
}

pub(super) fn find_folder(path: &Path) -> io::Result<File> {
    resolve(path, O_PATH | O_DIRECTORY)
}

fn resolve(path: &Path, flags: c_int) -> io::Result<File> {
    if path.starts_with("/proc") { Err(in_proc()) } else { outside_proc(open(path, flags, 0)?) }
}

/// Finds what is under `top`, through no link.
pub(super) fn find_below(top: &File, relative: &Path) -> io::Result<File> {
    let step = |folder, name: &OsStr| Place { folder, name: name.into() }.entry();
    outside_proc(relative.iter().try_fold(top.try_clone()?, step)?)
}

/// Its files have no true size, and some would describe this program.
fn outside_proc(found: File) -> io::Result<File> {
    static PROC: LazyLock<Option<u64>> =
        LazyLock::new(|| fs::metadata("/proc").ok().map(|proc| proc.dev()));
    if Some(found.metadata()?.dev()) == *PROC { Err(in_proc()) } else { Ok(found) }
}

fn in_proc() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "only commands can use /proc")
}

fn make_folders(path: &Path) -> io::Result<File> {
    match find_folder(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        found => return found,
    }
    let mut parents: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
    while let Some(folder) = parents.pop() {
        match fs::create_dir(Place::find(folder)?.path()) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    find_folder(path)
}

pub(super) fn make_dir(path: &Path) -> io::Result<()> {
    if find_folder(path).is_ok() {
        return Ok(());
    }
    match fs::create_dir(Place::make(path)?.path()) {
        Err(_) if find_folder(path).is_ok() => Ok(()),
        made => made,
    }
}

pub(super) fn symlink(path: &Path, target: &str) -> io::Result<()> {
    if target.is_empty() || target.contains('\0') {
        return Err(invalid("a link's target cannot be empty or hold a NUL byte"));
    }
    let place = Place::make(path)?;
    match unix::fs::symlink(target, place.path()) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => fs::remove_file(place.path())?,
        made => return made,
    }
    unix::fs::symlink(target, place.path())
}

pub(super) fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    if mode > 0o7777 {
        return Err(invalid("a mode is at most 0o7777"));
    }
    fs::set_permissions(path_of(file), Permissions::from_mode(mode))
}

/// Opens what was found, if it is a regular file.
pub(super) fn reopen(found: &File, flags: c_int) -> io::Result<File> {
    check_regular(found)?;
    open(&path_of(found), flags | O_NONBLOCK | O_NOCTTY, 0)
}

pub(super) fn check_regular(found: &File) -> io::Result<()> {
    match found.metadata()? {
        found if found.is_file() => Ok(()),
        found if found.is_dir() => Err(io::Error::from_raw_os_error(EISDIR)),
        _ => Err(invalid("it is not a regular file; use a command")),
    }
}

pub(super) fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// None if what was just seen has gone, has changed its kind, or may not be entered.
pub(super) fn unless_closed<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    match outcome {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(None)
        }
        Err(error) if error.raw_os_error() == Some(ELOOP) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(super) fn invalid(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, reason)
}
