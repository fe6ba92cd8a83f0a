//! The system calls that `std` lacks, behind safe functions. All of the init's `unsafe` is here.
//!
//! Numbers and layouts are those of x86-64 and arm64, which agree unless they are told apart.

#![expect(unsafe_code, reason = "the init cannot depend on a crate that wraps these")]

use std::{
    ffi::{CStr, CString, OsStr, c_int, c_long, c_ulong},
    fs::File,
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    ptr,
};

pub(crate) const SIGKILL: i32 = 9;
pub(crate) const SIGCHLD: i32 = 17;
pub(crate) const SIGCONT: i32 = 18;
pub(crate) const SIGSTOP: i32 = 19;
pub(crate) const NEW_USER: usize = 0x1000_0000;
pub(crate) const READABLE: i16 = 1;
pub(crate) const WRITABLE: i16 = 4;

const CLOEXEC: usize = 0x8_0000;
const NONBLOCK: usize = 0x800;
const CWD: isize = -100;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn fork() -> c_int;
    fn signal(number: c_int, handler: usize) -> usize;
    fn poll(fds: *mut PollFd, count: c_ulong, millis: c_int) -> c_int;
    pub(crate) safe fn geteuid() -> u32;
    pub(crate) safe fn getegid() -> u32;
    pub(crate) safe fn getpagesize() -> u32;
    pub(crate) safe fn umask(mask: u32) -> u32;
}

/// Makes the system call with these numbers on x86-64 and arm64. Missing arguments are zero.
macro_rules! call {
    ($x86:literal / $arm:literal $(, $argument:expr)*) => {{
        let number = if cfg!(target_arch = "x86_64") { $x86 } else { $arm };
        #[allow(clippy::cast_sign_loss, clippy::cast_possible_truncation, clippy::ref_as_ptr)]
        let given = [$($argument as usize,)* 0];
        let [a, b, c, d, e] = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
        // SAFETY: each use below passes plain numbers, or pointers to values that
        // outlive the call and have the size and layout that the kernel expects.
        let result = unsafe { syscall(number, a, b, c, d, e) };
        check(i32::try_from(result).unwrap_or(i32::MAX))
    }};
}

// After the macro, which it uses.
pub(crate) mod files;

fn check(result: c_int) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Takes a descriptor that a system call has just returned.
fn own(fd: RawFd) -> File {
    // SAFETY: it is new, so nothing else owns it.
    unsafe { OwnedFd::from_raw_fd(fd) }.into()
}

// Processes

/// Sheds the descriptors, ignored signals and session that came from the host.
pub(crate) fn forget_parent() -> io::Result<()> {
    const SIGPIPE: c_int = 13;
    call!(436 / 436, 3, u32::MAX)?; // close_range
    for number in (1..=64).filter(|&number| number != SIGPIPE) {
        // SAFETY: 0 is the default action, which runs no code of ours.
        unsafe { signal(number, 0) };
    }
    new_session()
}

pub(crate) fn end_with_parent() -> io::Result<()> {
    call!(157 / 167, 1, SIGKILL).map(drop) // prctl(PR_SET_PDEATHSIG)
}

pub(crate) fn new_session() -> io::Result<()> {
    call!(112 / 157).map(drop) // setsid
}

/// The child's pid, or none in the child.
pub(crate) fn split() -> io::Result<Option<i32>> {
    // SAFETY: the init has one thread, so the child finds no lock held.
    check(unsafe { fork() }).map(|pid| (pid != 0).then_some(pid))
}

/// Starts a child that does nothing in a new user namespace, until it is killed.
pub(crate) fn idle_in_user_namespace() -> io::Result<i32> {
    let pid = call!(56 / 220, NEW_USER | SIGCHLD as usize)?; // clone
    if pid != 0 {
        return Ok(pid);
    }
    loop {
        let _ = wait_for(&mut [], -1);
    }
}

/// The pid and status of a child that has ended.
pub(crate) fn reap(block: bool) -> Option<(i32, i32)> {
    const ANY_KIND: usize = 0x4000_0000;
    let mut status = 0;
    let pid = call!(61 / 260, -1_isize, &raw mut status, ANY_KIND | usize::from(!block)); // wait4
    pid.ok().filter(|&pid| pid > 0).map(|pid| (pid, status))
}

pub(crate) fn kill(pid: i32, signal: i32) {
    // It fails only for a process that has already gone.
    let _ = call!(62 / 129, pid, signal);
}

pub(crate) fn own_pidfd() -> io::Result<File> {
    call!(434 / 434, std::process::id()).map(own) // pidfd_open
}

fn block_signals(mask: u64) -> io::Result<()> {
    call!(14 / 135, 2, &raw const mask, 0, 8).map(drop) // rt_sigprocmask
}

pub(crate) fn unblock_signals() -> io::Result<()> {
    block_signals(0)
}

/// A file that can be read when a child has ended.
pub(crate) fn child_signals() -> io::Result<File> {
    let mask = 1_u64 << (SIGCHLD - 1);
    block_signals(mask)?;
    call!(289 / 74, -1_isize, &raw const mask, 8, CLOEXEC | NONBLOCK).map(own) // signalfd4
}

/// A hard limit of `pid`, where 0 is this process.
pub(crate) fn limit(pid: i32, resource: u32) -> io::Result<u64> {
    let mut limits = [0_u64; 2];
    call!(302 / 261, pid, resource, 0, &raw mut limits)?; // prlimit64
    Ok(limits[1])
}

pub(crate) fn set_limit(resource: u32, value: u64) -> io::Result<()> {
    let limits = [value; 2];
    call!(302 / 261, 0, resource, &raw const limits).map(drop) // prlimit64
}

pub(crate) fn stay_on(processors: &[u32]) -> io::Result<()> {
    let mut mask = [0_u64; 16];
    for &processor in processors {
        let word = mask.get_mut(processor as usize / 64).ok_or(io::ErrorKind::InvalidInput)?;
        *word |= 1 << (processor % 64);
    }
    call!(203 / 122, 0, size_of_val(&mask), &raw const mask).map(drop) // sched_setaffinity
}

// Privileges

pub(crate) fn become_user(id: u32) -> io::Result<()> {
    call!(116 / 159, 0, 0)?; // setgroups
    call!(119 / 149, id, id, id)?; // setresgid
    call!(117 / 147, id, id, id).map(drop) // setresuid
}

/// Whether processes of the same user may trace this one, and open its files in `/proc`.
pub(crate) fn set_traceable(traceable: bool) -> io::Result<()> {
    call!(157 / 167, 4, usize::from(traceable)).map(drop) // prctl(PR_SET_DUMPABLE)
}

/// Gives up every capability, so that no program can bring one back.
pub(crate) fn drop_privileges() -> io::Result<()> {
    let (header, sets) = ([0x2008_0522_u32, 0], [0_u32; 6]);
    call!(126 / 91, &raw const header, &raw const sets)?; // capset
    call!(157 / 167, 38, 1).map(drop) // prctl(PR_SET_NO_NEW_PRIVS)
}

pub(crate) fn install_filter(instructions: &[u64]) -> io::Result<()> {
    let program = [instructions.len(), instructions.as_ptr() as usize];
    call!(317 / 277, 1, 0, &raw const program).map(drop) // seccomp(SET_MODE_FILTER)
}

pub(crate) fn unshare(namespaces: usize) -> io::Result<()> {
    call!(272 / 97, namespaces).map(drop)
}

pub(crate) fn join_user_namespace(namespace: &File) -> io::Result<()> {
    call!(308 / 268, namespace.as_raw_fd(), NEW_USER).map(drop) // setns
}

pub(crate) fn set_hostname(name: &str) -> io::Result<()> {
    call!(170 / 161, name.as_ptr(), name.len()).map(drop)
}

pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = call!(41 / 198, 2, 2 | CLOEXEC).map(own)?; // socket(AF_INET, SOCK_DGRAM)
    let request = [u64::from(u16::from_ne_bytes(*b"lo")), 0, 1, 0, 0]; // ifreq with IFF_UP
    call!(16 / 29, socket.as_raw_fd(), 0x8914, &raw const request).map(drop) // SIOCSIFFLAGS
}

pub(crate) fn tcp_socket(ipv6: bool) -> io::Result<File> {
    const STREAM: usize = 1;
    let family = if ipv6 { 10 } else { 2 };
    call!(41 / 198, family, STREAM | CLOEXEC | NONBLOCK).map(own) // socket
}

// Mounts

pub(crate) fn mount(
    source: &str,
    target: &str,
    kind: &CStr,
    flags: usize,
    options: &str,
) -> io::Result<()> {
    let (source, target) = (CString::new(source)?, CString::new(target)?);
    let options = CString::new(options)?;
    call!(165 / 40, source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options.as_ptr())
        .map(drop)
}

/// A copy of the mounts at `path`: detached, private, without devices or setuid.
pub(crate) fn clone_tree(path: &[u8], read_only: bool) -> io::Result<File> {
    const CLONE: usize = 1;
    const EMPTY_PATH: usize = 0x1000;
    const RECURSIVE: usize = 0x8000;
    let path = CString::new(path)?;
    let tree = call!(428 / 428, CWD, path.as_ptr(), CLONE | RECURSIVE | CLOEXEC).map(own)?; // open_tree
    let attributes = [0b110 | u64::from(read_only), 0, 1 << 18, 0];
    let (fd, flags) = (tree.as_raw_fd(), EMPTY_PATH | RECURSIVE);
    call!(442 / 442, fd, c"".as_ptr(), flags, &raw const attributes, 32)?; // mount_setattr
    Ok(tree)
}

pub(crate) fn attach_tree(tree: &File, at: &File) -> io::Result<()> {
    const FROM_FD_TO_FD: usize = 0x44;
    let (tree, at, none) = (tree.as_raw_fd(), at.as_raw_fd(), c"".as_ptr());
    call!(429 / 429, tree, none, at, none, FROM_FD_TO_FD).map(drop) // move_mount
}

/// Makes the working folder the root, and lets go of the old one.
pub(crate) fn pivot_here() -> io::Result<()> {
    call!(155 / 41, c".".as_ptr(), c".".as_ptr())?; // pivot_root
    call!(166 / 39, c".".as_ptr(), 2).map(drop) // umount2(MNT_DETACH)
}

// Descriptors

/// Finds a folder that can be entered, but not through the init's own links in `/proc`.
pub(crate) fn open_folder(path: impl AsRef<OsStr>) -> io::Result<File> {
    const PATH_ONLY: usize = 0x20_0000;
    const NO_MAGIC_LINKS: usize = 2;
    let path = CString::new([path.as_ref().as_bytes(), b"/."].concat())?;
    let how = [PATH_ONLY | CLOEXEC, 0, NO_MAGIC_LINKS];
    call!(437 / 437, CWD, path.as_ptr(), &raw const how, 24).map(own) // openat2
}

pub(crate) fn enter_folder(folder: &File) -> io::Result<()> {
    call!(81 / 50, folder.as_raw_fd()).map(drop) // fchdir
}

pub(crate) fn duplicate_to(file: &File, number: RawFd) -> io::Result<()> {
    call!(292 / 24, file.as_raw_fd(), number).map(drop) // dup3
}

pub(crate) fn set_nonblocking(file: &File) -> io::Result<()> {
    call!(72 / 25, file.as_raw_fd(), 4, NONBLOCK).map(drop) // fcntl(F_SETFL)
}

/// How many bytes a pipe can hold.
pub(crate) fn pipe_capacity(pipe: &File) -> Option<usize> {
    call!(72 / 25, pipe.as_raw_fd(), 1032).ok()?.try_into().ok() // fcntl(F_GETPIPE_SZ)
}

#[repr(C)]
pub(crate) struct PollFd {
    pub(crate) fd: RawFd,
    pub(crate) wanted: i16,
    pub(crate) happened: i16,
}

pub(crate) fn wait_for(fds: &mut [PollFd], millis: i32) -> io::Result<()> {
    // SAFETY: the pointer and the count describe one slice of `struct pollfd`.
    check(unsafe { poll(fds.as_mut_ptr(), fds.len() as c_ulong, millis) }).map(drop)
}

/// Sends a descriptor with the first of `bytes`, and returns how many went.
pub(crate) fn send_with(socket: &UnixStream, bytes: &[u8], file: &File) -> io::Result<usize> {
    let part = [bytes.as_ptr() as usize, bytes.len()];
    let control = [20, 0, 1, 1, file.as_raw_fd(), 0]; // cmsghdr: SOL_SOCKET, SCM_RIGHTS
    let message = [0, 0, ptr::from_ref(&part) as usize, 1, ptr::from_ref(&control) as usize, 24, 0];
    let sent = call!(46 / 211, socket.as_raw_fd(), &raw const message)?; // sendmsg
    Ok(sent.unsigned_abs() as usize)
}

/// The pid at the other end, which is 0 for a process outside the sandbox.
pub(crate) fn peer_pid(socket: &UnixStream) -> io::Result<i32> {
    let (mut peer, mut size) = ([0_i32; 3], 12_u32);
    call!(55 / 209, socket.as_raw_fd(), 1, 17, &raw mut peer, &raw mut size)?; // SO_PEERCRED
    Ok(peer[0])
}

// Terminals

/// The two ends of a new terminal: the init's, and the command's.
pub(crate) fn open_terminal(raw: bool) -> io::Result<(File, File)> {
    const READ_WRITE_NO_CONTROL: usize = 0x102;
    const UTF8: u32 = 0x4000;
    let (flags, unlocked) = (READ_WRITE_NO_CONTROL | CLOEXEC, 0_i32);
    let outer = call!(257 / 56, CWD, c"/dev/pts/ptmx".as_ptr(), flags | NONBLOCK).map(own)?; // openat
    call!(16 / 29, outer.as_raw_fd(), 0x4004_5431, &raw const unlocked)?; // TIOCSPTLCK
    let inner = call!(16 / 29, outer.as_raw_fd(), 0x5441, flags).map(own)?; // TIOCGPTPEER

    let mut settings = [0_u32; 9];
    call!(16 / 29, inner.as_raw_fd(), 0x5401, &raw mut settings)?; // TCGETS
    let [input, output, _, local, ..] = &mut settings;
    if raw {
        (*input, *output, *local) = (0, 0, 0);
    }
    *input |= UTF8;
    call!(16 / 29, inner.as_raw_fd(), 0x5402, &raw const settings)?; // TCSETS
    Ok((outer, inner))
}

pub(crate) fn resize_terminal(terminal: &File, (rows, cols): (u16, u16)) -> io::Result<()> {
    let size = [rows, cols, 0, 0];
    call!(16 / 29, terminal.as_raw_fd(), 0x5414, &raw const size).map(drop) // TIOCSWINSZ
}

/// Makes stdin the terminal of this session.
pub(crate) fn claim_terminal() -> io::Result<()> {
    call!(16 / 29, 0, 0x540E).map(drop) // TIOCSCTTY
}
