//! Turns a layer's tar archive into entries for the process that writes them. It blocks.

use std::{
    cell::Cell,
    ffi::OsStr,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use tar::{Archive, EntryType};

use crate::platform::{
    codec,
    launch::as_bytes,
    protocol::{EntryKind, ID_COUNT, LayerEntry},
};

const MAX_ENTRIES: u64 = 2_000_000;
const MAX_PATH_BYTES: usize = 4096;
/// All paths of a layer together. The writer holds those of folders in memory.
const MAX_ALL_PATH_BYTES: usize = 256 << 20;
/// For the long names and attributes before an entry, which the tar crate reads into memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const NOBODY: u32 = 65_534;

/// How much more an image may unpack to.
pub(super) struct Room {
    pub(super) most: u64,
    pub(super) used: u64,
}

/// Reads `tar` to its end. An error completes a sentence about the layer.
pub(super) fn send(tar: impl Read, room: &mut Room, mut to: impl Write) -> io::Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let is_after_file = Cell::new(false);
    let tar = Padded { tar, position: 0, is_after_file: &is_after_file };
    let mut archive = Archive::new(Limited { tar, allowance: &allowance });
    let (mut count, mut path_bytes) = (0, 0);
    for entry in archive.entries()? {
        let mut entry = entry?;
        is_after_file.set(false);
        room.take(entry.size().saturating_add(512))?;
        (count, path_bytes) = (count + 1, path_bytes + entry.path_bytes().len());
        if count > MAX_ENTRIES || path_bytes > MAX_ALL_PATH_BYTES {
            return Err(io::Error::other("it has more than 2 million files, or 256 MiB of names"));
        }
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let change = describe(&entry)?;
        change.iter().try_for_each(|change| to.write_all(&codec::encode(change)))?;
        match change.map(|change| change.kind) {
            Some(EntryKind::File { size }) if io::copy(&mut entry, &mut to)? < size => {
                return Err(io::Error::other("it is truncated"));
            }
            _ => drop(io::copy(&mut entry, &mut io::sink())?),
        }
        allowance.set(MAX_HEADER_BYTES);
        is_after_file.set(true);
    }
    // Its digests are checked at its very end, behind the padding.
    allowance.set(16 * MAX_HEADER_BYTES);
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    to.flush()
}

impl Room {
    fn take(&mut self, bytes: u64) -> io::Result<()> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.most {
            let cause =
                format!("the image unpacks to more than {} MiB, the limit", self.most >> 20);
            return Err(io::Error::other(cause));
        }
        Ok(())
    }
}

/// None for an entry that changes nothing.
fn describe(entry: &tar::Entry<impl Read>) -> io::Result<Option<LayerEntry>> {
    let (header, mut path) = (entry.header(), inside(&entry.path_bytes())?);
    let Some(name) = path.file_name().map(|name| name.as_bytes().to_owned()) else {
        return Ok(None);
    };
    let target = entry.link_name_bytes().unwrap_or_default();
    let kind = match (name.strip_prefix(b".wh."), header.entry_type()) {
        (Some(b".wh..opq"), _) => {
            path.pop();
            EntryKind::Opaque
        }
        (Some(b"" | b"." | b".."), _) => return Err(leaves_root(&path)),
        (Some(hidden), _) => {
            path.set_file_name(OsStr::from_bytes(hidden));
            EntryKind::Whiteout
        }
        // Old archives mark a folder only by its last slash.
        (_, kind) if kind.is_dir() || entry.path_bytes().ends_with(b"/") => EntryKind::Folder,
        (_, EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse) => {
            EntryKind::File { size: entry.size() }
        }
        (_, EntryType::Symlink) => EntryKind::Symlink { target: short(&target)?.into() },
        (_, EntryType::Link) => EntryKind::HardLink { target: as_bytes(&inside(&target)?) },
        (_, EntryType::Fifo) => EntryKind::Fifo,
        // No device is made, but it still replaces what was there.
        (_, EntryType::Char | EntryType::Block) => EntryKind::Whiteout,
        _ => return Ok(None),
    };
    let id = |id: io::Result<u64>| match id.map(u32::try_from) {
        Ok(Ok(id @ ..ID_COUNT)) => id,
        Ok(_) => NOBODY,
        // Some programs leave the field blank for root.
        Err(_) => 0,
    };
    Ok(Some(LayerEntry {
        path: as_bytes(&path),
        kind,
        mode: header.mode().unwrap_or_default() & 0o7777,
        owner: (id(header.uid()), id(header.gid())),
        modified_seconds: header.mtime().unwrap_or_default(),
    }))
}

/// The absolute path in the image.
fn inside(bytes: &[u8]) -> io::Result<PathBuf> {
    let (given, mut path) = (Path::new(OsStr::from_bytes(short(bytes)?)), PathBuf::from("/"));
    for part in given.components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if !path.pop() => return Err(leaves_root(given)),
            _ => {}
        }
    }
    Ok(path)
}

fn short(path: &[u8]) -> io::Result<&[u8]> {
    let too_long = || io::Error::other("a path in it is longer than 4,096 bytes");
    (path.len() <= MAX_PATH_BYTES).then_some(path).ok_or_else(too_long)
}

fn leaves_root(path: &Path) -> io::Error {
    io::Error::other(format!(
        "the path `{:.200}` leads out of the image",
        path.display().to_string()
    ))
}

struct Limited<'a, R> {
    tar: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.tar.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| {
            io::Error::other(
                "it has too much data that belongs to no file, such as oversized tar headers",
            )
        })?);
        Ok(count)
    }
}

/// Completes the last block of an archive that ends right after a file, as `umoci insert` writes
/// it and as Docker accepts it.
struct Padded<'a, R> {
    tar: R,
    position: usize,
    is_after_file: &'a Cell<bool>,
}

impl<R: Read> Read for Padded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = self.tar.read(buffer)?;
        if count == 0 && self.is_after_file.get() {
            let missing = self.position.next_multiple_of(512) - self.position;
            count = io::repeat(0).take(missing as u64).read(buffer)?;
        }
        self.position += count;
        Ok(count)
    }
}
