//! The system calls that `std` lacks, behind safe functions. All of the init's `unsafe` is here.
//!
//! The init is built without dependencies (see `build.rs`), so [`abi`] declares what it needs of
//! the C library, under the names of the manual pages.

#![expect(unsafe_code, reason = "the init cannot depend on a crate that wraps these")]

pub(crate) mod abi;
pub(crate) mod file_calls;
pub(crate) mod files;
pub(crate) mod leases;
pub(crate) mod mounts;
pub(crate) mod network;
pub(crate) mod privileges;
pub(crate) mod process;
pub(crate) mod sockets;
pub(crate) mod terminals;

use std::{
    ffi::{c_int, c_long},
    fs::File,
    io,
    os::fd::{FromRawFd, OwnedFd},
};

/// The result of a call that gives -1 and sets `errno` when it fails.
fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Like [`check`], for a call that gives a pid or a descriptor.
fn check_int(result: impl Into<c_long>) -> io::Result<c_int> {
    check(result.into())?.try_into().map_err(io::Error::other)
}

/// Like [`check`], for a call that gives a number of bytes.
fn check_size(result: isize) -> io::Result<usize> {
    check(result).map(isize::cast_unsigned)
}

/// Takes ownership of the descriptor that a call has returned.
///
/// # Safety
///
/// `result` must be -1, or a new descriptor that nothing else owns.
unsafe fn new_file(result: impl Into<c_long>) -> io::Result<File> {
    let fd = check_int(result)?;
    // SAFETY: the caller vouches that it is open and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) }.into())
}
