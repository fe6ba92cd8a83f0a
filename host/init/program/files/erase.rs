//! Removes a file, or a tree: of any depth, with any modes, and maybe still changing.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::Path,
};

use super::paths::{Place, find_below, path_of, set_mode, unless_missing};

/// A folder on the way down. Only the deepest is open, so depth costs no descriptors.
struct Level {
    name: OsString,
    identity: (u64, u64),
    subfolders: Vec<OsString>,
}

pub(super) fn remove(path: &Path, recursive: bool) -> io::Result<()> {
    let place = Place::find(path)?;
    if !place.unmounted()?.metadata()?.is_dir() {
        return fs::remove_file(place.path());
    }
    match fs::remove_dir(place.path()) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && recursive => erase(&place),
        removed => removed,
    }
}

/// Follows no link, and enters no volume.
fn erase(top: &Place) -> io::Result<()> {
    let Some((mut here, first)) = unless_missing(enter(top))? else { return Ok(()) };
    let mut levels = vec![first];
    while let Some(mut level) = levels.pop() {
        if let Some(subfolder) = level.subfolders.pop() {
            levels.push(level);
            if let Some((folder, below)) = unless_missing(enter(&Place::within(&here, subfolder)?))?
            {
                here = folder;
                levels.push(below);
            }
        } else if let Some(above) = levels.last() {
            here = find_below(&here, Path::new(".."))?;
            if identity(&here)? != above.identity {
                return Err(io::Error::other("a folder was moved while it was being removed"));
            }
            unless_missing(fs::remove_dir(path_of(&here).join(level.name)))?;
        }
    }
    unless_missing(fs::remove_dir(top.path())).map(drop)
}

/// Opens a folder, and removes everything in it but folders.
fn enter(place: &Place) -> io::Result<(File, Level)> {
    let folder = place.unmounted()?;
    match folder.metadata()? {
        status if !status.is_dir() => return Err(ErrorKind::NotADirectory.into()),
        status if status.mode() & 0o700 != 0o700 => set_mode(&folder, 0o700)?,
        _ => {}
    }
    let mut subfolders = Vec::new();
    for entry in fs::read_dir(path_of(&folder))? {
        let entry = entry?;
        match unless_missing(fs::remove_file(entry.path())) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                subfolders.push(entry.file_name());
            }
            removed => _ = removed?,
        }
    }
    let level = Level { name: place.name.clone(), identity: identity(&folder)?, subfolders };
    Ok((folder, level))
}

fn identity(folder: &File) -> io::Result<(u64, u64)> {
    folder.metadata().map(|status| (status.dev(), status.ino()))
}
