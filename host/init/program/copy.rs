//! Copies what a sandbox has written into a layer, or layers into a new sandbox.
//!
//! It runs in a process of its own. A user namespace
//! lets it read files of any mode, and gives it no power over other users' files.
//! The trees are hostile: each step takes one name in an open folder, and follows no link.

use std::{
    ffi::{CStr, OsStr},
    fs::{self, File, Metadata, Permissions},
    io::{self, Read, Seek, SeekFrom},
    os::{
        fd::AsRawFd,
        unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown, symlink},
    },
    path::{Path, PathBuf},
};

use crate::{
    isolate::{self, Step},
    protocol::{COPY_FILES, MAX_DEPTH, Merge, Reply, UPPERS},
    sys::{
        abi::{ELOOP, S_IFCHR},
        files,
        mounts::clone_tree,
    },
};

/// Marks a folder that hides those of the same name in the layers below.
const OPAQUE: &CStr = c"user.overlay.opaque";
/// The mode of the mark for a name that an earlier snapshot has. The overlay's own marks are such
/// devices too, with no permissions, and a sandbox can make neither.
const REMOVED: u32 = S_IFCHR | 0o400;
/// Holds a link to each copy of a file with several names, so that those take no memory.
const LINKED: &str = "linked";

/// Merges the sources into the working folder.
pub(crate) fn run(order: &Merge) -> Result<(), Reply> {
    // Through read-only mounts, so that reading changes no access time.
    let open = || {
        let sources = order.sources.iter().map(|path| clone_tree(path, true));
        sources.collect::<io::Result<Vec<_>>>().step("open its layers")
    };
    let sources = isolate::as_copier(order.ids, open)?;
    copy_layers(&sources, order.is_incremental).step(COPY_FILES)
}

pub(crate) fn copy_layers(sources: &[File], is_incremental: bool) -> io::Result<()> {
    let copy = |target: &File, upper: &str| {
        copy_folder(sources, is_incremental, upper.as_ref(), target, 0)
    };
    with_links(|target| UPPERS.iter().try_for_each(|upper| copy(target, upper)))
}

/// Gives `fill` the working folder, in which [`copy_leaf`] can then keep hard links.
pub(crate) fn with_links(fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    fs::create_dir(LINKED)?;
    fill(&File::open(".")?)?;
    fs::remove_dir_all(LINKED)
}

pub(crate) fn mark_removed(path: &Path) -> io::Result<()> {
    files::make_node(path, REMOVED)?;
    // A folder's default ACL can take bits from a new entry.
    fs::set_permissions(path, Permissions::from_mode(REMOVED))
}

/// Copies what an overlay of `parents`, topmost first, would take from them as the folder `name`.
fn copy_folder(
    parents: &[File],
    is_incremental: bool,
    name: &OsStr,
    into: &File,
    depth: usize,
) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(io::Error::from_raw_os_error(ELOOP));
    }
    let (layers, hides_lower) = open_layers(parents, is_incremental, name)?;
    let top = layers.first().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir(inside(into, name))?;
    let target = files::open_entry(into, name)?;
    for (level, layer) in layers.iter().enumerate() {
        for entry in fs::read_dir(inside(layer, ""))? {
            let name = entry?.file_name();
            let has_it = |above| fs::symlink_metadata(inside(above, &name)).is_ok();
            if layers.iter().take(level).any(has_it) {
                continue;
            }
            let found = fs::symlink_metadata(inside(layer, &name))?;
            if found.is_dir() {
                copy_folder(&layers, is_incremental, &name, &target, depth + 1)?;
            } else if !(is_incremental && found.mode() == REMOVED) {
                copy_leaf(layer, &name, &found, &inside(&target, &name))?;
            }
        }
    }
    copy_attributes(top, &target)?;
    // Among snapshots, the newest copy of the folder has the mark if the sandbox's had it.
    if hides_lower && !is_incremental {
        files::set_attribute(&target, OPAQUE, b"y")?;
    }
    finish(&inside(into, name), &top.metadata()?)
}

/// The folders that merge as `name`, and whether something then hides all that lies lower.
fn open_layers(
    parents: &[File],
    is_incremental: bool,
    name: &OsStr,
) -> io::Result<(Vec<File>, bool)> {
    let mut layers = Vec::new();
    for parent in parents {
        match fs::symlink_metadata(inside(parent, name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => return Err(error),
            Ok(found) if !found.is_dir() => return Ok((layers, true)),
            Ok(_) => {}
        }
        let folder = files::open_entry(parent, name)?;
        let opaque = files::attribute(&folder, OPAQUE)?.is_some_and(|value| value == b"y");
        layers.push(folder);
        if opaque && !is_incremental {
            return Ok((layers, true));
        }
    }
    Ok((layers, false))
}

pub(crate) fn copy_leaf(
    folder: &File,
    name: &OsStr,
    found: &Metadata,
    target: &Path,
) -> io::Result<()> {
    // The overlay links the marks of removed files together, however many there are.
    let has_other_names = found.nlink() > 1 && !found.file_type().is_char_device();
    let linked = has_other_names.then(|| format!("{LINKED}/{}-{}", found.dev(), found.ino()));
    if let Some(first) = linked.as_ref().filter(|first| fs::symlink_metadata(first).is_ok()) {
        return fs::hard_link(first, target);
    }
    if found.is_symlink() {
        symlink(fs::read_link(inside(folder, name))?, target)?;
        copy_owner(found, target).and_then(|()| files::copy_times(found, target))?;
    } else if found.is_file() {
        let (source, copy) = (files::open_entry(folder, name)?, File::create_new(target)?);
        copy_content(&source, &copy, found.len())?;
        copy_attributes(&source, &copy)?;
        finish(target, found)?;
    } else {
        // A FIFO, a socket, or the device 0:0 that stands for a removed file.
        files::make_node(target, found.mode())?;
        finish(target, found)?;
    }
    linked.map_or(Ok(()), |first| fs::hard_link(target, first))
}

/// Holes stay holes, so the copy takes no more room or time than the original did.
fn copy_content(mut source: &File, mut copy: &File, size: u64) -> io::Result<()> {
    let mut done = 0;
    while done < size
        && let Some(data) = files::next_data(source, done)?
    {
        done = data.end.min(size);
        source.seek(SeekFrom::Start(data.start))?;
        copy.seek(SeekFrom::Start(data.start))?;
        io::copy(&mut source.take(done.saturating_sub(data.start)), &mut copy)?;
    }
    if done < size { copy.set_len(size) } else { Ok(()) }
}

/// Those of the overlay and of the sandbox's programs. The rest are the host's to give.
pub(crate) fn copy_attributes(source: &File, copy: &File) -> io::Result<()> {
    for name in files::attribute_names(source)? {
        let is_ours = [&b"user."[..], b"system.posix_acl_"].map(|p| name.to_bytes().starts_with(p));
        if is_ours.contains(&true)
            && let Some(value) = files::attribute(source, &name)?
        {
            files::set_attribute(copy, &name, &value)?;
        }
    }
    Ok(())
}

pub(crate) fn finish(target: &Path, original: &Metadata) -> io::Result<()> {
    copy_owner(original, target)?;
    fs::set_permissions(target, original.permissions())?;
    files::copy_times(original, target)
}

fn copy_owner(original: &Metadata, target: &Path) -> io::Result<()> {
    match lchown(target, Some(original.uid()), Some(original.gid())) {
        // A sandbox with one uid can meet a group that it has no id for.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        given => given,
    }
}

/// A path of fixed length to an entry of an open folder.
pub(crate) fn inside(folder: &File, name: impl AsRef<Path>) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)
}
