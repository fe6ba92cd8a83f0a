//! File calls, with the habits of Go's `os` package.

use std::{
    fs::{self, DirEntry, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use crate::sys;

const EEXIST: i32 = 17;
const ENOTDIR: i32 = 20;
/// The extended attributes that hold a file's metadata.
const NAMESPACE: &str = "user.e2b.";

pub(crate) fn make_folders(path: &str) -> io::Result<()> {
    fs::create_dir_all(path).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => io::Error::from_raw_os_error(ENOTDIR),
        _ => error,
    })
}

/// Never replaces a folder, even an empty one.
pub(crate) fn rename(source: &str, destination: &str) -> io::Result<()> {
    fs::symlink_metadata(source)?;
    if fs::symlink_metadata(destination).is_ok_and(|found| found.is_dir()) {
        return Err(io::Error::from_raw_os_error(EEXIST));
    }
    fs::rename(source, destination)
}

pub(crate) fn remove(path: &str) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(_) if fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) => {
            fs::remove_dir_all(path)
        }
        result => result,
    }
}

/// Removes anything but a folder that holds something.
pub(crate) fn remove_one(path: &str) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

pub(crate) fn set_mode(path: &str, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Appends two fields for `path` and for all below it, without entering links: `file`,
/// `other` or `unreadable`, and the path. An unreadable folder comes twice, as `other` first.
pub(crate) fn walk(path: &Path, fields: &mut Vec<String>) -> io::Result<()> {
    let found = fs::symlink_metadata(path)?;
    let kind = if found.is_file() { "file" } else { "other" };
    fields.extend([kind.into(), path.display().to_string()]);
    if found.is_dir() {
        for entry in sorted_entries(path)? {
            if walk(&entry.path(), fields).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                fields.extend(["unreadable".into(), entry.path().display().to_string()]);
            }
        }
    }
    Ok(())
}

fn sorted_entries(folder: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(DirEntry::file_name);
    Ok(entries)
}

/// Appends nine fields: path, mode, size, seconds, nanoseconds, uid, the mode and
/// path behind a link, and the attributes with a line for each name and value.
pub(crate) fn describe(path: &Path, fields: &mut Vec<String>) -> io::Result<()> {
    let own = fs::symlink_metadata(path)?;
    let (followed_mode, target) = if own.is_symlink() {
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        (fs::metadata(path).map_or(0, |found| found.mode()), target.display().to_string())
    } else {
        (own.mode(), String::new())
    };
    let attributes = sys::attribute_names(path).into_iter().filter_map(|name| {
        let key = name.strip_prefix(NAMESPACE)?;
        Some(format!("{key}\n{}\n", sys::attribute(path, &name).ok()?.replace(['\0', '\n'], "")))
    });
    fields.extend([
        path.display().to_string(),
        own.mode().to_string(),
        own.len().to_string(),
        own.mtime().to_string(),
        own.mtime_nsec().to_string(),
        own.uid().to_string(),
        followed_mode.to_string(),
        target,
        attributes.collect(),
    ]);
    Ok(())
}

/// Describes a tree depth first, in the order of its names, without entering links.
pub(crate) fn list(folder: &Path, depth: u32, fields: &mut Vec<String>) -> io::Result<()> {
    for entry in sorted_entries(folder)? {
        match describe(&entry.path(), fields) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            result => result?,
        }
        if depth > 1 && entry.file_type()?.is_dir() {
            list(&entry.path(), depth - 1, fields)?;
        }
    }
    Ok(())
}

/// Replaces the attributes with `pairs` of names and values.
pub(crate) fn set_attributes(path: &Path, pairs: &[&str]) -> io::Result<()> {
    for name in sys::attribute_names(path).iter().filter(|name| name.starts_with(NAMESPACE)) {
        sys::remove_attribute(path, name)?;
    }
    for [key, value] in pairs.as_chunks().0 {
        sys::set_attribute(path, &format!("{NAMESPACE}{key}"), value)?;
    }
    Ok(())
}
