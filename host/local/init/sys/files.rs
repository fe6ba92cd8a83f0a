//! The calls that copying a layer needs.

use std::{
    ffi::{CStr, CString, OsStr, c_int},
    fs::{File, Metadata},
    io,
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::Path,
};

use super::{CLOEXEC, CWD, NONBLOCK, check, own, syscall};

unsafe extern "C" {
    safe fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64;
}

/// Opens an entry of `folder` for reading, unless it is a link.
pub(crate) fn open_entry(folder: &File, name: &OsStr) -> io::Result<File> {
    const NO_LINKS: usize = 4;
    let (name, how) = (CString::new(name.as_bytes())?, [CLOEXEC | NONBLOCK, 0, NO_LINKS]);
    call!(437 / 437, folder.as_raw_fd(), name.as_ptr(), &raw const how, 24).map(own) // openat2
}

pub(crate) fn make_node(path: &Path, mode: u32) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    call!(259 / 33, CWD, path.as_ptr(), mode, 0).map(drop) // mknodat
}

pub(crate) fn copy_times(from: &Metadata, to: &Path) -> io::Result<()> {
    const NO_FOLLOW: usize = 0x100;
    let path = CString::new(to.as_os_str().as_bytes())?;
    let times = [from.atime(), from.atime_nsec(), from.mtime(), from.mtime_nsec()];
    call!(280 / 88, CWD, path.as_ptr(), &raw const times, NO_FOLLOW).map(drop) // utimensat
}

/// The first stretch from `offset` on that is not a hole.
pub(crate) fn next_data(file: &File, offset: u64) -> io::Result<Option<Range<u64>>> {
    const ONLY_HOLES: i32 = 6; // ENXIO
    let (data, hole) = (3, 4);
    let seek = |from: u64, what| {
        let found = lseek(file.as_raw_fd(), from.cast_signed(), what);
        u64::try_from(found).map_err(|_| io::Error::last_os_error())
    };
    match seek(offset, data) {
        Err(error) if error.raw_os_error() == Some(ONLY_HOLES) => Ok(None),
        start => start.and_then(|start| Ok(Some(start..seek(start, hole)?))),
    }
}

pub(crate) fn attribute_names(file: &File) -> io::Result<Vec<CString>> {
    let fd = file.as_raw_fd();
    let list = sized(|room| call!(196 / 13, fd, room.as_mut_ptr(), room.len()))?; // flistxattr
    let names = list.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| Ok(CString::new(name)?)).collect()
}

pub(crate) fn attribute(file: &File, name: &CStr) -> io::Result<Option<Vec<u8>>> {
    const ABSENT: i32 = 61; // ENODATA
    let (fd, name) = (file.as_raw_fd(), name.as_ptr());
    let value = sized(|room| call!(193 / 10, fd, name, room.as_mut_ptr(), room.len())); // fgetxattr
    match value {
        Err(error) if error.raw_os_error() == Some(ABSENT) => Ok(None),
        value => value.map(Some),
    }
}

pub(crate) fn set_attribute(file: &File, name: &CStr, value: &[u8]) -> io::Result<()> {
    call!(190 / 7, file.as_raw_fd(), name.as_ptr(), value.as_ptr(), value.len()).map(drop) // fsetxattr
}

/// For a call that tells its size when it is given no room.
fn sized(mut fill: impl FnMut(&mut [u8]) -> io::Result<i32>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; fill(&mut [])?.unsigned_abs() as usize];
    if !bytes.is_empty() {
        let size = fill(&mut bytes)?;
        bytes.truncate(size.unsigned_abs() as usize);
    }
    Ok(bytes)
}
