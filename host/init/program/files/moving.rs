//! Moves files, also where the kernel will not: to or from a volume, or a folder of the image.

use std::{
    fs::{self, DirBuilder, File, Metadata},
    io::{self, ErrorKind, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, symlink},
    path::Path,
};

use super::{
    draft::take_owner,
    paths::{Place, find_below, invalid, path_of, reopen, set_mode, unless_missing},
};
use crate::{
    protocol::MAX_DEPTH,
    sys::{
        abi::{EACCES, O_CREAT, O_EXCL, O_RDONLY, O_WRONLY},
        file_calls::open,
        files::copy_times,
    },
};

pub(super) fn rename(source: &Path, destination: &Path, draft: &str) -> io::Result<()> {
    let from = Place::find(source)?;
    // First, so that a missing source leaves no new folders behind.
    from.unmounted()?;
    if destination != source && destination.starts_with(source) {
        return Err(invalid("it cannot be moved into itself"));
    }
    let to = Place::make(destination)?;
    unless_missing(to.unmounted())?;
    move_entry(&from, &to, draft, 0)
}

/// If it is cut short, each file is whole in one of the two places.
fn move_entry(from: &Place, to: &Place, draft: &str, depth: usize) -> io::Result<()> {
    match fs::rename(from.path(), to.path()) {
        Err(error) if depth > MAX_DEPTH => return Err(error),
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        // A read-only folder cannot change its parent, yet goes along when its parent moves.
        Err(error) if error.raw_os_error() == Some(EACCES) && depth > 0 => {}
        renamed => return renamed,
    }
    let source = from.unmounted()?;
    let status = source.metadata()?;
    let remove = if status.is_dir() { fs::remove_dir } else { fs::remove_file };

    // Made beside the target and renamed, so that the kernel decides what may be replaced.
    let copy = path_of(&to.folder).join(draft);
    let made =
        copy_entry(from, &source, &status, &copy).and_then(|()| fs::rename(&copy, to.path()));
    made.inspect_err(|_| _ = remove(copy))?;

    if status.is_dir() {
        let target = File::open(path_of(&find_below(&to.folder, Path::new(&to.name))?))?;
        if status.mode() & 0o700 != 0o700 {
            set_mode(&source, status.mode() & 0o7777 | 0o700)?;
        }
        for entry in fs::read_dir(path_of(&source))? {
            let name = entry?.file_name();
            let (from, to) = (Place::within(&source, &name)?, Place::within(&target, &name)?);
            move_entry(&from, &to, draft, depth + 1)?;
        }
        take_owner_and_mode(&target, &status)?;
    }
    copy_times(&status, &to.path())?;
    remove(from.path())
}

/// A folder's copy is empty.
fn copy_entry(from: &Place, source: &File, status: &Metadata, to: &Path) -> io::Result<()> {
    if status.is_dir() {
        return DirBuilder::new().mode(0o700).create(to);
    }
    if status.is_symlink() {
        return symlink(fs::read_link(from.path())?, to);
    }
    let original = reopen(source, O_RDONLY)?;
    let mut copy = open(to, O_WRONLY | O_CREAT | O_EXCL, 0o600)?;
    io::copy(&mut original.take(status.len()), &mut copy)?;
    take_owner_and_mode(&copy, status)?;
    // The original is about to go.
    copy.sync_data()
}

/// As with `mv`, a copy that cannot keep its owner loses the setuid and setgid bits.
fn take_owner_and_mode(copy: &File, status: &Metadata) -> io::Result<()> {
    set_mode(copy, status.mode() & if take_owner(copy, status) { 0o7777 } else { 0o1777 })
}
