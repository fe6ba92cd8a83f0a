//! Describes files and lists folders.

use std::{
    ffi::OsStr,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use rustix::fs::{AtFlags, Dir, FileType, readlinkat, statat};
use sandplug_sandbox::{Entry, EntryKind, Failure, FailureKind, MAX_ENTRIES, Result, SandboxPath};

use super::root::{Root, invalid, open_below};

/// For a listing's paths and link targets together, each of which can be 4 KiB.
const MAX_TEXT_BYTES: usize = 16 << 20;

pub(super) fn stat(root: &Root, path: &SandboxPath) -> io::Result<Entry> {
    match path.parent() {
        Some(parent) => describe(&root.find_folder(&parent)?, path.name().as_ref(), path.clone()),
        None => describe(&root.find_folder(path)?, ".".as_ref(), path.clone()),
    }
}

pub(super) fn list(root: &Root, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
    let failed = |error: io::Error| Failure::file(path, &error);
    if depth == 0 {
        return Err(failed(invalid("a listing needs a depth of at least 1")));
    }
    let top = root.find_folder(path).map_err(failed)?;
    let (mut entries, mut text_bytes) = (Vec::new(), 0);
    let mut pending = vec![(PathBuf::new(), path.clone(), 1)];
    while let Some((relative, shown, level)) = pending.pop() {
        let folder = match open_below(&top, &relative) {
            Ok(folder) => folder,
            Err(error) if level > 1 && is_closed(&error) => continue,
            Err(error) => return Err(Failure::file(&shown, &error)),
        };
        for found in Dir::read_from(&folder).map_err(|errno| failed(errno.into()))? {
            let found = found.map_err(|errno| failed(errno.into()))?;
            let name = OsStr::from_bytes(found.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let entry = match describe(&folder, name, shown.join(&name.to_string_lossy())?) {
                Ok(entry) => entry,
                Err(error) if is_closed(&error) => continue,
                Err(error) => return Err(Failure::file(&shown, &error)),
            };
            text_bytes += entry.path.as_str().len() + entry.target.as_ref().map_or(0, String::len);
            if entries.len() == MAX_ENTRIES || text_bytes > MAX_TEXT_BYTES {
                let message = format!(
                    "{path}: more than 100,000 entries or 16 MiB of paths; list a subfolder, or use a smaller depth"
                );
                return Err(Failure::new(FailureKind::Limit, "file.too-many", message));
            }
            if entry.kind == EntryKind::Dir && level < depth {
                pending.push((relative.join(name), entry.path.clone(), level + 1));
            }
            entries.push(entry);
        }
    }
    entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

/// Whether something that was just seen has gone, changed its kind, or may not be entered.
pub(super) fn is_closed(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | NotADirectory | PermissionDenied)
        || error.raw_os_error() == Some(libc::ELOOP)
}

fn describe(folder: &OwnedFd, name: &OsStr, path: SandboxPath) -> io::Result<Entry> {
    let stat = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => EntryKind::File,
        FileType::Directory => EntryKind::Dir,
        FileType::Symlink => EntryKind::Symlink,
        _ => EntryKind::Other,
    };
    // The sandbox chooses this time. One before 1970, or past the clock's range, reads as 1970.
    let since_epoch = stat.st_mtime.try_into().ok().zip(stat.st_mtime_nsec.try_into().ok());
    let modified_at = since_epoch
        .and_then(|(seconds, nanos)| {
            SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanos))
        })
        .unwrap_or(SystemTime::UNIX_EPOCH);
    let mut entry = Entry::new(path, kind, stat.st_size.unsigned_abs(), stat.st_mode, modified_at);
    if kind == EntryKind::Symlink {
        let target = readlinkat(folder, name, Vec::new()).ok();
        entry.target = target.map(|target| target.to_string_lossy().into_owned());
    }
    Ok(entry)
}
