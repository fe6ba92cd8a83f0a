//! Ids, capabilities, namespaces and the seccomp filter.

use std::{
    ffi::{c_int, c_ulong},
    fs::File,
    io,
    os::fd::AsRawFd,
    ptr::null,
};

use super::{
    abi::{
        self, CLONE_NEWUSER, LINUX_CAPABILITY_VERSION_3, PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS,
        SECCOMP_SET_MODE_FILTER, SYS_capset, SYS_seccomp, prctl, sock_fprog, syscall,
        user_cap_data, user_cap_header,
    },
    check,
    process::SELF,
};

/// Takes `id` as every uid and gid, with no other groups.
pub(crate) fn become_user(id: u32) -> io::Result<()> {
    // SAFETY: with a count of zero, the list is not read.
    check(unsafe { abi::setgroups(0, null()) })?;
    check(abi::setresgid(id, id, id))?;
    check(abi::setresuid(id, id, id)).map(drop)
}

/// Whether processes of the same user may trace this one, and open its files in `/proc`.
pub(crate) fn set_traceable(traceable: bool) -> io::Result<()> {
    let traceable = c_ulong::from(traceable);
    // SAFETY: this option takes a number, and no pointer.
    check(unsafe { prctl(PR_SET_DUMPABLE, traceable, 0_u64, 0_u64, 0_u64) }).map(drop)
}

/// Gives up every capability, so that no program can bring one back.
pub(crate) fn drop_all() -> io::Result<()> {
    let mut header = user_cap_header { version: LINUX_CAPABILITY_VERSION_3, pid: SELF };
    let none = [user_cap_data { effective: 0, permitted: 0, inheritable: 0 }; 2];
    // SAFETY: the call may write to the header, and reads the two sets that version 3 has.
    check(unsafe { syscall(SYS_capset, &raw mut header, none.as_ptr()) })?;
    // SAFETY: this option takes a number, and no pointer.
    check(unsafe { prctl(PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64) }).map(drop)
}

/// Each instruction is a `struct sock_filter`.
pub(crate) fn install_seccomp_filter(instructions: &[u64]) -> io::Result<()> {
    let len = instructions.len().try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
    let program = sock_fprog { len, filter: instructions.as_ptr() };
    // SAFETY: the call copies the program, whose length and pointer describe one slice.
    check(unsafe { syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0_u64, &raw const program) })
        .map(drop)
}

/// Enters new namespaces of the kinds that these `CLONE_NEW*` flags name.
pub(crate) fn unshare(namespaces: c_int) -> io::Result<()> {
    // SAFETY: the init has one thread, so there is no other whose descriptors could diverge.
    check(unsafe { abi::unshare(namespaces) }).map(drop)
}

pub(crate) fn join_user_namespace(namespace: &File) -> io::Result<()> {
    check(abi::setns(namespace.as_raw_fd(), CLONE_NEWUSER)).map(drop)
}

pub(crate) fn set_hostname(name: &str) -> io::Result<()> {
    // SAFETY: the pointer and the length describe one string.
    check(unsafe { abi::sethostname(name.as_ptr(), name.len()) }).map(drop)
}
