//! Mounting, and changing the root.

use std::{
    ffi::{CStr, CString, c_ulong},
    fs::File,
    io,
    os::fd::AsRawFd,
};

use super::{
    abi::{
        self, AT_EMPTY_PATH, AT_FDCWD, AT_RECURSIVE, MNT_DETACH, MOUNT_ATTR_NODEV,
        MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY, MOVE_MOUNT_F_EMPTY_PATH, MOVE_MOUNT_T_EMPTY_PATH,
        MS_PRIVATE, OPEN_TREE_CLOEXEC, OPEN_TREE_CLONE, SYS_mount_setattr, SYS_move_mount,
        SYS_open_tree, SYS_pivot_root, mount_attr, syscall,
    },
    check, new_file,
};

pub(crate) fn mount(
    source: &str,
    target: &str,
    kind: &CStr,
    flags: c_ulong,
    options: &str,
) -> io::Result<()> {
    let (source, target) = (CString::new(source)?, CString::new(target)?);
    let options = CString::new(options)?;
    // SAFETY: all four strings end in NUL, and outlive the call.
    check(unsafe {
        abi::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options.as_ptr())
    })
    .map(drop)
}

/// A copy of the mounts at `path`: detached, private, without devices or setuid.
pub(crate) fn clone_tree(path: &[u8], read_only: bool) -> io::Result<File> {
    let (path, flags) = (CString::new(path)?, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    // SAFETY: the path ends in NUL, and the call returns a new descriptor.
    let tree = unsafe { new_file(syscall(SYS_open_tree, AT_FDCWD, path.as_ptr(), flags)) }?;

    let access = if read_only { MOUNT_ATTR_RDONLY } else { 0 };
    let attributes = mount_attr {
        attr_set: MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | access,
        attr_clr: 0,
        propagation: MS_PRIVATE,
        userns_fd: 0,
    };
    let (fd, flags, size) =
        (tree.as_raw_fd(), AT_EMPTY_PATH | AT_RECURSIVE, size_of::<mount_attr>());
    // SAFETY: the path is an empty C string, and the call reads `size` bytes of the attributes.
    check(unsafe {
        syscall(SYS_mount_setattr, fd, c"".as_ptr(), flags, &raw const attributes, size)
    })?;
    Ok(tree)
}

pub(crate) fn attach_tree(tree: &File, at: &File) -> io::Result<()> {
    let (tree, at, no_path) = (tree.as_raw_fd(), at.as_raw_fd(), c"".as_ptr());
    let flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
    // SAFETY: both paths are an empty C string.
    check(unsafe { syscall(SYS_move_mount, tree, no_path, at, no_path, flags) }).map(drop)
}

/// Makes the working folder the root, and lets go of the old one.
pub(crate) fn pivot_root_here() -> io::Result<()> {
    let here = c".".as_ptr();
    // SAFETY: both paths are a static C string.
    check(unsafe { syscall(SYS_pivot_root, here, here) })?;
    // SAFETY: the path is a static C string.
    check(unsafe { abi::umount2(here, MNT_DETACH) }).map(drop)
}
