//! Ids, capabilities, namespaces and the seccomp filter.

use std::{
    ffi::{c_int, c_ulong},
    fs::File,
    io,
    os::fd::AsRawFd,
};

use super::{
    abi::{
        self, CAP_DAC_READ_SEARCH, CLONE_NEWUSER, EINVAL, LINUX_CAPABILITY_VERSION_3,
        PR_CAPBSET_DROP, PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS, SECCOMP_SET_MODE_FILTER, SYS_capset,
        SYS_seccomp, prctl, sock_fprog, syscall, user_cap_data, user_cap_header,
    },
    check,
    process::SELF,
};
use crate::protocol::Account;

/// Only the init of a container is root.
pub(crate) fn is_container() -> bool {
    abi::geteuid() == 0
}

/// Takes these as every uid and gid, and as its other groups.
pub(crate) fn become_user(uid: u32, gid: u32, groups: &[u32]) -> io::Result<()> {
    // SAFETY: the pointer and the count describe one slice.
    check(unsafe { abi::setgroups(groups.len(), groups.as_ptr()) })?;
    check(abi::setresgid(gid, gid, gid))?;
    check(abi::setresuid(uid, uid, uid)).map(drop)
}

/// Like [`become_user`], where root has, and `sudo` gives, no more than `allowed`.
pub(crate) fn become_confined_user(account: &Account, allowed: &[u32]) -> io::Result<()> {
    for capability in (0..u64::BITS).filter(|&it| !allowed.contains(&it)) {
        let capability = c_ulong::from(capability);
        // SAFETY: this option takes a number, and no pointer.
        match check(unsafe { prctl(PR_CAPBSET_DROP, capability, 0_u64, 0_u64, 0_u64) }) {
            // It is past the last that this kernel has.
            Err(error) if error.raw_os_error() == Some(EINVAL) => break,
            dropped => dropped?,
        };
    }
    become_user(account.uid, account.gid, &account.groups)?;
    let kept = if account.uid == 0 { allowed.iter().map(|it| 1 << it).sum() } else { 0 };
    set_capabilities(kept, kept)
}

/// Whether processes of the same user may trace this one, and open its files in `/proc`.
pub(crate) fn set_traceable(traceable: bool) -> io::Result<()> {
    let traceable = c_ulong::from(traceable);
    // SAFETY: this option takes a number, and no pointer.
    check(unsafe { prctl(PR_SET_DUMPABLE, traceable, 0_u64, 0_u64, 0_u64) }).map(drop)
}

/// Gives up every capability, so that no program can bring one back.
pub(crate) fn drop_all() -> io::Result<()> {
    set_capabilities(0, 0)?;
    // SAFETY: this option takes a number, and no pointer.
    check(unsafe { prctl(PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64) }).map(drop)
}

/// Gives up every capability but the one that [`with_search`] uses.
pub(crate) fn keep_only_search() -> io::Result<()> {
    set_capabilities(0, 1 << CAP_DAC_READ_SEARCH)
}

/// Runs `work` with the right to look into every folder of the sandbox's users.
pub(crate) fn with_search<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // There it always has that right.
    if is_container() {
        return work();
    }
    set_capabilities(1 << CAP_DAC_READ_SEARCH, 1 << CAP_DAC_READ_SEARCH)?;
    let outcome = work();
    keep_only_search().and(outcome)
}

/// Each is a set of the first 32 capabilities.
fn set_capabilities(effective: u32, permitted: u32) -> io::Result<()> {
    let mut header = user_cap_header { version: LINUX_CAPABILITY_VERSION_3, pid: SELF };
    let none = user_cap_data { effective: 0, permitted: 0, inheritable: 0 };
    let sets = [user_cap_data { effective, permitted, ..none }, none];
    // SAFETY: the call may write to the header, and reads the two sets that version 3 has.
    check(unsafe { syscall(SYS_capset, &raw mut header, sets.as_ptr()) }).map(drop)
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
