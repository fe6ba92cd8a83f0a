//! Moves what the kernel will not rename: to or from a volume, or a folder of a snapshot.

use std::{
    ffi::CStr,
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd},
};

use rustix::{
    fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Timespec, Timestamps},
    io::Errno,
};

use sandplug_sandbox::draft_name;

use super::root::{invalid, reopen, unmounted};
use crate::platform::{erase::path_of, protocol::MAX_DEPTH};

const UNFOLLOWED: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// A name in an open folder.
pub(super) type Place<'a> = (BorrowedFd<'a>, &'a CStr);

/// If it is cut short, each file is whole in one of the two places.
pub(super) fn move_entry(from: Place, to: Place, depth: usize) -> io::Result<()> {
    match fs::renameat(from.0, from.1, to.0, to.1) {
        Err(Errno::XDEV) if depth <= MAX_DEPTH => {}
        // A read-only folder cannot change its parent, yet goes along when its parent moves.
        Err(Errno::ACCESS) if (1..=MAX_DEPTH).contains(&depth) => {}
        renamed => return Ok(renamed?),
    }
    let source = unmounted(from)?;
    let stat = fs::fstat(&source)?;
    let (kind, mode) = (FileType::from_raw_mode(stat.st_mode), Mode::from_raw_mode(stat.st_mode));

    // Made beside the target and renamed, so that the kernel decides what may be replaced.
    let draft = draft_name();
    let make = || -> io::Result<()> {
        match kind {
            FileType::Directory => fs::mkdirat(to.0, &draft, Mode::RWXU)?,
            FileType::Symlink => fs::symlinkat(fs::readlinkat(&source, c"", [])?, to.0, &draft)?,
            FileType::RegularFile => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | UNFOLLOWED;
                let mut copy = File::from(fs::openat(to.0, &draft, flags, Mode::empty())?);
                let original = reopen(source.try_clone()?, OFlags::RDONLY)?;
                io::copy(&mut original.take(stat.st_size.unsigned_abs()), &mut copy)?;
                fs::fchmod(&copy, mode)?;
                // The original is about to go.
                copy.sync_data()?;
            }
            _ => return Err(invalid("it is not a regular file; use a command")),
        }
        Ok(fs::renameat(to.0, &draft, to.0, to.1)?)
    };
    let is_folder = kind == FileType::Directory;
    let removal = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    make().inspect_err(|_| _ = fs::unlinkat(to.0, &draft, removal))?;

    if is_folder {
        let target = fs::openat(to.0, to.1, OFlags::DIRECTORY | UNFOLLOWED, Mode::empty())?;
        fs::chmod(path_of(&source), mode | Mode::RWXU)?;
        for entry in Dir::new(fs::openat(&source, c".", UNFOLLOWED, Mode::empty())?)? {
            let entry = entry?;
            let name = entry.file_name();
            if name != c"." && name != c".." {
                move_entry((source.as_fd(), name), (target.as_fd(), name), depth + 1)?;
            }
        }
        fs::fchmod(&target, mode)?;
    }
    let modified = Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec.cast_signed() };
    let times = Timestamps { last_access: modified, last_modification: modified };
    fs::utimensat(to.0, to.1, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(fs::unlinkat(from.0, from.1, removal)?)
}
