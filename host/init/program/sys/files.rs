//! Files, folders, descriptors and extended attributes.

use std::{
    ffi::{CStr, CString, OsStr, c_int, c_ulong},
    fs::{File, Metadata},
    io,
    ops::Range,
    os::{
        fd::{AsRawFd, RawFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::Path,
};

use super::{
    abi::{
        self, AT_FDCWD, AT_SYMLINK_NOFOLLOW, ENODATA, ENXIO, F_GETPIPE_SZ, F_SETFL, O_CLOEXEC,
        O_NONBLOCK, O_PATH, O_RDONLY, RESOLVE_NO_MAGICLINKS, RESOLVE_NO_SYMLINKS, SEEK_DATA,
        SEEK_HOLE, SYS_openat2, open_how, pollfd, syscall, timespec,
    },
    check, check_size, new_file,
};

/// The timeout with which [`poll`] never gives up.
pub(super) const FOREVER: c_int = -1;

/// Finds a folder that can be entered, but not through the init's own links in `/proc`.
pub(crate) fn open_folder(path: impl AsRef<OsStr>) -> io::Result<File> {
    let path = [path.as_ref().as_bytes(), b"/."].concat();
    match openat2(AT_FDCWD, &path, O_PATH, RESOLVE_NO_MAGICLINKS) {
        // gVisor lacks the call. In a container, none of those links leads outside.
        Err(error) if error.raw_os_error() == Some(abi::ENOSYS) => find(OsStr::from_bytes(&path)),
        opened => opened,
    }
}

/// A descriptor that only stands for a file, of any kind.
pub(crate) fn find(path: impl AsRef<Path>) -> io::Result<File> {
    super::file_calls::open(path.as_ref(), O_PATH, 0)
}

/// Opens an entry of `folder` for reading, unless it is a link.
pub(crate) fn open_entry(folder: &File, name: &OsStr) -> io::Result<File> {
    openat2(folder.as_raw_fd(), name.as_bytes(), O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS)
}

fn openat2(folder: RawFd, path: &[u8], flags: c_int, resolve: u64) -> io::Result<File> {
    let path = CString::new(path)?;
    let how = open_how { flags: (flags | O_CLOEXEC).cast_unsigned().into(), mode: 0, resolve };
    let size = size_of::<open_how>();
    // SAFETY: the path ends in NUL, `how` has `size` bytes, and the call returns a new descriptor.
    unsafe { new_file(syscall(SYS_openat2, folder, path.as_ptr(), &raw const how, size)) }
}

pub(crate) fn enter_folder(folder: &File) -> io::Result<()> {
    check(abi::fchdir(folder.as_raw_fd())).map(drop)
}

/// Makes these the process's stdin, stdout and stderr.
pub(crate) fn set_stdio(files: &[File; 3]) -> io::Result<()> {
    for (number, file) in (0..).zip(files) {
        // SAFETY: this replaces descriptor 0, 1 or 2, which no value owns.
        check(unsafe { abi::dup3(file.as_raw_fd(), number, 0) })?;
    }
    Ok(())
}

pub(crate) fn set_nonblocking(file: &File) -> io::Result<()> {
    // SAFETY: this command takes flags, and no pointer.
    check(unsafe { abi::fcntl(file.as_raw_fd(), F_SETFL, O_NONBLOCK) }).map(drop)
}

/// How many bytes a pipe can hold.
pub(crate) fn pipe_capacity(pipe: &File) -> Option<usize> {
    // SAFETY: this command takes no argument.
    unsafe { abi::fcntl(pipe.as_raw_fd(), F_GETPIPE_SZ) }.try_into().ok()
}

pub(crate) fn poll(fds: &mut [pollfd], millis: c_int) -> io::Result<()> {
    // SAFETY: the pointer and the count describe one slice.
    check(unsafe { abi::poll(fds.as_mut_ptr(), fds.len() as c_ulong, millis) }).map(drop)
}

/// The bytes of a file system.
pub(crate) struct Space {
    pub(crate) total: u64,
    pub(crate) free: u64,
}

impl Space {
    /// How much must stay free for the host.
    pub(crate) fn reserve(&self) -> u64 {
        (self.total / 20).min(1 << 30)
    }
}

pub(crate) fn space(file: &File) -> io::Result<Space> {
    let mut found = abi::statvfs::default();
    check(abi::fstatvfs(file.as_raw_fd(), &mut found))?;
    Ok(Space { total: found.f_blocks * found.f_frsize, free: found.f_bavail * found.f_frsize })
}

/// Makes a FIFO, a socket, or the device 0:0.
pub(crate) fn make_node(path: &Path, mode: u32) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path ends in NUL.
    check(unsafe { abi::mknodat(AT_FDCWD, path.as_ptr(), mode, 0) }).map(drop)
}

pub(crate) fn copy_times(from: &Metadata, to: &Path) -> io::Result<()> {
    let accessed = timespec { tv_sec: from.atime(), tv_nsec: from.atime_nsec() };
    set_times(to, [accessed, timespec { tv_sec: from.mtime(), tv_nsec: from.mtime_nsec() }])
}

pub(crate) fn set_time(path: &Path, seconds: u64) -> io::Result<()> {
    set_times(path, [timespec { tv_sec: seconds.cast_signed(), tv_nsec: 0 }; 2])
}

/// Follows no link.
fn set_times(path: &Path, times: [timespec; 2]) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path ends in NUL, and the call reads the two times.
    check(unsafe { abi::utimensat(AT_FDCWD, path.as_ptr(), &raw const times, AT_SYMLINK_NOFOLLOW) })
        .map(drop)
}

/// The first stretch from `offset` on that is not a hole.
pub(crate) fn next_data(file: &File, offset: u64) -> io::Result<Option<Range<u64>>> {
    let seek = |from: u64, whence| {
        check(abi::lseek(file.as_raw_fd(), from.cast_signed(), whence)).map(i64::cast_unsigned)
    };
    match seek(offset, SEEK_DATA) {
        Err(error) if error.raw_os_error() == Some(ENXIO) => Ok(None),
        start => start.and_then(|start| Ok(Some(start..seek(start, SEEK_HOLE)?))),
    }
}

pub(crate) fn attribute_names(file: &File) -> io::Result<Vec<CString>> {
    let list = read_sized(|buffer| {
        // SAFETY: the pointer and the length describe one buffer.
        unsafe { abi::flistxattr(file.as_raw_fd(), buffer.as_mut_ptr(), buffer.len()) }
    })?;
    let names = list.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| Ok(CString::new(name)?)).collect()
}

pub(crate) fn attribute(file: &File, name: &CStr) -> io::Result<Option<Vec<u8>>> {
    let fd = file.as_raw_fd();
    let value = read_sized(|buffer| {
        // SAFETY: the name ends in NUL, and the pointer and the length describe one buffer.
        unsafe { abi::fgetxattr(fd, name.as_ptr(), buffer.as_mut_ptr(), buffer.len()) }
    });
    match value {
        Err(error) if error.raw_os_error() == Some(ENODATA) => Ok(None),
        value => value.map(Some),
    }
}

pub(crate) fn set_attribute(file: &File, name: &CStr, value: &[u8]) -> io::Result<()> {
    let fd = file.as_raw_fd();
    // SAFETY: the name ends in NUL, and the pointer and the length describe one value.
    check(unsafe { abi::fsetxattr(fd, name.as_ptr(), value.as_ptr(), value.len(), 0) }).map(drop)
}

/// For a call that tells the size of its answer when it is given an empty buffer.
fn read_sized(mut fill: impl FnMut(&mut [u8]) -> isize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; check_size(fill(&mut []))?];
    if !bytes.is_empty() {
        let size = check_size(fill(&mut bytes))?;
        bytes.truncate(size);
    }
    Ok(bytes)
}
