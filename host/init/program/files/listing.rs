//! Describes files, lists folders, and searches them.

use std::{
    collections::BTreeMap,
    fs::{self, File, FileType, ReadDir},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    contents::holds,
    host::Host,
    messages::{Answer, Status},
    paths::{Place, find_below, find_folder, invalid, path_of, unless_closed},
};

/// How many entries a search may have seen and not yet visited.
const MAX_WAITING: usize = 100_000;

pub(super) fn stat(host: &mut Host, path: &Path) -> io::Result<()> {
    let status = match path.parent() {
        Some(_) => Place::find(path).and_then(|place| describe(&place.path()))?,
        None => describe(path)?,
    };
    host.send(&Answer::Entry { path: String::new(), status })
}

/// The host ends a listing that is too long.
pub(super) fn list(host: &mut Host, path: &Path, depth: u32) -> io::Result<()> {
    if depth == 0 {
        return Err(invalid("a listing needs a depth of at least 1"));
    }
    let (top, mut pending) = (find_folder(path)?, vec![(PathBuf::new(), 1)]);
    while let Some((relative, level)) = pending.pop() {
        let Some((_folder, entries)) = open_below(&top, &relative)? else { continue };
        for entry in entries {
            let entry = entry?;
            let Some(status) = unless_closed(describe(&entry.path()))? else { continue };
            let path = relative.join(entry.file_name());
            host.send(&Answer::Entry { path: path.to_string_lossy().into(), status })?;
            if level < depth && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push((path, level + 1));
            }
        }
    }
    Ok(())
}

pub(super) fn find(host: &mut Host, path: &Path, text: Option<&str>) -> io::Result<()> {
    let (top, mut waiting) = (find_folder(path)?, BTreeMap::new());
    add_entries(&top, "", &mut waiting)?;
    while let Some((path, kind)) = waiting.pop_first() {
        // What cannot be read is skipped.
        if kind.is_dir()
            && let Err(error) = add_entries(&top, &path, &mut waiting)
            && error.kind() == ErrorKind::FileTooLarge
        {
            return Err(error);
        }
        let search = |text| find_below(&top, Path::new(&path)).and_then(|file| holds(&file, text));
        if text.is_none_or(|text| kind.is_file() && search(text).unwrap_or(false)) {
            host.send(&Answer::Found { path })?;
            // The host may need no more than this one.
            text.map_or(Ok(()), |_| host.flush())?;
        }
    }
    Ok(())
}

fn add_entries(top: &File, folder: &str, to: &mut BTreeMap<String, FileType>) -> io::Result<()> {
    let Some((_folder, entries)) = open_below(top, Path::new(folder))? else { return Ok(()) };
    for entry in entries {
        let entry = entry?;
        let Some(kind) = unless_closed(entry.file_type())? else { continue };
        to.insert(Path::new(folder).join(entry.file_name()).to_string_lossy().into(), kind);
        if to.len() > MAX_WAITING {
            return Err(io::Error::new(ErrorKind::FileTooLarge, "too many entries"));
        }
    }
    Ok(())
}

/// A folder and its entries, whose paths work while it is open.
///
/// None for one that is closed, unless that is `top` itself.
pub(super) fn open_below(top: &File, relative: &Path) -> io::Result<Option<(File, ReadDir)>> {
    let opened = find_below(top, relative)
        .and_then(|folder| fs::read_dir(path_of(&folder)).map(|entries| (folder, entries)));
    if relative.as_os_str().is_empty() { opened.map(Some) } else { unless_closed(opened) }
}

fn describe(path: &Path) -> io::Result<Status> {
    let status = fs::symlink_metadata(path)?;
    let target = status.is_symlink().then(|| fs::read_link(path).ok()).flatten();
    Ok(Status {
        mode: status.mode(),
        size: status.len(),
        modified: status.mtime().try_into().ok().zip(status.mtime_nsec().try_into().ok()),
        target: target.map(|target| target.to_string_lossy().into()),
    })
}
