//! What only the program for file calls needs: opening with any flags, links, room and inotify.

use std::{
    ffi::{CString, OsStr, c_int},
    fs::File,
    io,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::Path,
};

use super::{
    abi::{
        self, AT_FDCWD, AT_SYMLINK_FOLLOW, FALLOC_FL_KEEP_SIZE, O_CLOEXEC, O_NONBLOCK, W_OK,
        inotify_event,
    },
    check, new_file,
};

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// `OpenOptions` would not do: on musl it leaves `O_PATH` out.
pub(crate) fn open(path: &Path, flags: c_int, mode: u32) -> io::Result<File> {
    let path = c_path(path)?;
    // SAFETY: the path ends in NUL, and the call returns a new descriptor.
    unsafe { new_file(abi::open(path.as_ptr(), flags | O_CLOEXEC, mode)) }
}

pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    // SAFETY: the path ends in NUL.
    check(unsafe { abi::access(path.as_ptr(), W_OK) }).map(drop)
}

/// Gives another name to what the link `old` leads to.
pub(crate) fn link_target(old: &Path, new: &Path) -> io::Result<()> {
    let (old, new) = (c_path(old)?, c_path(new)?);
    // SAFETY: both paths end in NUL.
    check(unsafe { abi::linkat(AT_FDCWD, old.as_ptr(), AT_FDCWD, new.as_ptr(), AT_SYMLINK_FOLLOW) })
        .map(drop)
}

/// Sets room aside for the first `bytes` of a file, and leaves its size.
pub(crate) fn reserve(file: &File, bytes: u64) -> io::Result<()> {
    check(abi::fallocate(file.as_raw_fd(), FALLOC_FL_KEEP_SIZE, 0, bytes.cast_signed())).map(drop)
}

pub(crate) fn contains(bytes: &[u8], part: &[u8]) -> bool {
    // SAFETY: each pointer and its length describe one slice.
    !unsafe { abi::memmem(bytes.as_ptr(), bytes.len(), part.as_ptr(), part.len()) }.is_null()
}

/// An inotify descriptor that does not block.
pub(crate) fn new_inotify() -> io::Result<File> {
    // SAFETY: the call returns a new descriptor.
    unsafe { new_file(abi::inotify_init1(O_CLOEXEC | O_NONBLOCK)) }
}

pub(crate) fn add_watch(inotify: &File, path: &Path, mask: u32) -> io::Result<c_int> {
    let path = c_path(path)?;
    // SAFETY: the path ends in NUL.
    check(unsafe { abi::inotify_add_watch(inotify.as_raw_fd(), path.as_ptr(), mask) })
}

pub(crate) fn remove_watch(inotify: &File, watch: c_int) {
    // It fails only if the folder has gone, and its watch with it.
    abi::inotify_rm_watch(inotify.as_raw_fd(), watch);
}

/// Takes the next event, and the name in it, from what was read of an inotify descriptor.
pub(crate) fn take_event<'a>(bytes: &mut &'a [u8]) -> Option<(inotify_event, &'a OsStr)> {
    let header = bytes.split_off(..size_of::<inotify_event>())?;
    // SAFETY: the slice has the structure's size, and any bytes are valid for its numbers.
    let event = unsafe { header.as_ptr().cast::<inotify_event>().read_unaligned() };
    let name = bytes.split_off(..event.len as usize)?.split(|&byte| byte == 0).next()?;
    Some((event, OsStr::from_bytes(name)))
}
