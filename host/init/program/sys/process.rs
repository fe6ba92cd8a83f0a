//! Processes, signals and resource limits.

use std::{
    ffi::{c_int, c_long, c_uint, c_ulong},
    fs::File,
    io,
    ptr::null,
};

use super::{
    abi::{
        self, __WALL, BitSet, CLONE_NEWUSER, NSIG, PR_SET_PDEATHSIG, SFD_CLOEXEC, SFD_NONBLOCK,
        SIG_DFL, SIG_SETMASK, SIGCHLD, SIGKILL, SIGPIPE, SYS_clone, SYS_close_range,
        SYS_pidfd_open, WNOHANG, rlimit, syscall,
    },
    check, check_int, files, new_file,
};

/// The pid that stands for the calling process.
pub(crate) const SELF: c_int = 0;
/// The pid that stands for every process, or for any child.
pub(crate) const ALL: c_int = -1;

/// Sheds the descriptors, ignored signals and session that came from the host.
///
/// It must be the first thing that the program does.
pub(crate) fn detach_from_parent() -> io::Result<()> {
    const AFTER_STDERR: c_uint = 3;
    // SAFETY: the program has opened nothing yet, so no value owns a descriptor that this closes.
    check(unsafe { syscall(SYS_close_range, AFTER_STDERR, c_uint::MAX, 0_u32) })?;
    for number in (1..=NSIG).filter(|&number| number != SIGPIPE) {
        // SAFETY: the default action runs no code of ours.
        unsafe { abi::signal(number, SIG_DFL) };
    }
    new_session()
}

pub(crate) fn end_with_parent() -> io::Result<()> {
    let signal = c_ulong::from(SIGKILL.cast_unsigned());
    // SAFETY: this option takes a signal's number, and no pointer.
    check(unsafe { abi::prctl(PR_SET_PDEATHSIG, signal, 0_u64, 0_u64, 0_u64) }).map(drop)
}

pub(crate) fn new_session() -> io::Result<()> {
    check(abi::setsid()).map(drop)
}

/// The child's pid, or none in the child.
pub(crate) fn fork() -> io::Result<Option<c_int>> {
    // SAFETY: the init has one thread, so the child finds no lock held.
    check(unsafe { abi::fork() }).map(|pid| (pid != 0).then_some(pid))
}

/// Starts a child that does nothing in a new user namespace, until it is killed.
pub(crate) fn idle_in_user_namespace() -> io::Result<c_int> {
    let (flags, none) = (c_long::from(CLONE_NEWUSER | SIGCHLD), null::<u8>());
    // SAFETY: with no stack and no shared memory this is a fork, of which the C library does not
    // learn. The child only ever polls, which does not depend on that.
    let pid = check_int(unsafe { syscall(SYS_clone, flags, none, none, none, none) })?;
    if pid != 0 {
        return Ok(pid);
    }
    loop {
        let _ = files::poll(&mut [], files::FOREVER);
    }
}

/// The pid and status of a child that has ended.
pub(crate) fn reap(block: bool) -> Option<(c_int, c_int)> {
    let mut status = 0;
    let pid = abi::waitpid(ALL, &mut status, if block { __WALL } else { __WALL | WNOHANG });
    (pid > 0).then_some((pid, status))
}

pub(crate) fn kill(pid: c_int, signal: c_int) {
    // It fails only for a process that has already gone.
    abi::kill(pid, signal);
}

pub(crate) fn own_pidfd() -> io::Result<File> {
    // SAFETY: the call takes a pid and flags, and returns a new descriptor.
    unsafe { new_file(syscall(SYS_pidfd_open, std::process::id(), 0_u32)) }
}

pub(crate) fn unblock_signals() -> io::Result<()> {
    check(abi::sigprocmask(SIG_SETMASK, &BitSet::default(), None)).map(drop)
}

/// A file that can be read when a child has ended.
pub(crate) fn child_signals() -> io::Result<File> {
    const NEW_DESCRIPTOR: c_int = -1;
    let mask = bit_set(&[(SIGCHLD - 1).cast_unsigned()])?;
    check(abi::sigprocmask(SIG_SETMASK, &mask, None))?;
    // SAFETY: given no descriptor to change, the call returns a new one.
    unsafe { new_file(abi::signalfd(NEW_DESCRIPTOR, &mask, SFD_CLOEXEC | SFD_NONBLOCK)) }
}

pub(crate) fn hard_limit(pid: c_int, resource: c_uint) -> io::Result<u64> {
    let mut limits = rlimit { rlim_cur: 0, rlim_max: 0 };
    check(abi::prlimit(pid, resource, None, Some(&mut limits)))?;
    Ok(limits.rlim_max)
}

/// Sets both the soft and the hard limit of this process.
pub(crate) fn set_limit(resource: c_uint, value: u64) -> io::Result<()> {
    let limits = rlimit { rlim_cur: value, rlim_max: value };
    check(abi::prlimit(SELF, resource, Some(&limits), None)).map(drop)
}

pub(crate) fn set_affinity(processors: &[u32]) -> io::Result<()> {
    let mask = bit_set(processors)?;
    // SAFETY: the call reads the mask, whose size it is given.
    check(unsafe { abi::sched_setaffinity(SELF, size_of_val(&mask), &raw const mask) }).map(drop)
}

fn bit_set(bits: &[u32]) -> io::Result<BitSet> {
    let mut set = BitSet::default();
    for &bit in bits {
        let word = set.get_mut((bit / u64::BITS) as usize).ok_or(io::ErrorKind::InvalidInput)?;
        *word |= 1 << (bit % u64::BITS);
    }
    Ok(set)
}
