//! The calls of 64-bit Linux that `std` lacks.
#![expect(unsafe_code, reason = "the agent is built without dependencies")]

use std::{
    ffi::{CString, c_char, c_int, c_long, c_ulong, c_void},
    fs::File,
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::OpenOptionsExt, net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::Command,
    ptr,
};

const O_RDWR: c_int = 2;
const O_NOCTTY: c_int = 0o400;
const O_CLOEXEC: c_int = 0o2_000_000;
const TIOCSCTTY: c_ulong = 0x540E;
const TIOCSWINSZ: c_ulong = 0x5414;
const TIOCGPTPEER: c_ulong = 0x5441;
const RT_SIGACTION: c_long = if cfg!(target_arch = "x86_64") { 13 } else { 134 };
const SOL_SOCKET: c_int = 1;
const SCM_RIGHTS: c_int = 1;
/// All that end or stop a process and can be caught, except faults and SIGPIPE.
const SIGNALS: [c_int; 16] = [1, 2, 3, 10, 12, 14, 15, 16, 20, 21, 22, 24, 25, 26, 27, 29];
const MAX_ATTRIBUTE_BYTES: usize = 8192;

#[repr(C)]
struct Buffer(*const u8, usize);

#[repr(C)]
struct Rights {
    length: usize,
    level: c_int,
    kind: c_int,
    descriptors: [c_int; 4],
}

#[repr(C)]
struct Message {
    address: *const c_void,
    address_length: u32,
    buffers: *const Buffer,
    buffer_count: usize,
    control: *const Rights,
    control_length: usize,
    flags: c_int,
}

unsafe extern "C" {
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setsid() -> c_int;
    safe fn unlockpt(descriptor: c_int) -> c_int;
    safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
    fn signal(signal: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn syscall(number: c_long, ...) -> c_long;
    fn ioctl(descriptor: c_int, request: c_ulong, ...) -> c_int;
    fn sendmsg(socket: c_int, message: *const Message, flags: c_int) -> isize;
    fn listxattr(path: *const c_char, names: *mut u8, size: usize) -> isize;
    fn getxattr(path: *const c_char, name: *const c_char, value: *mut u8, size: usize) -> isize;
    fn removexattr(path: *const c_char, name: *const c_char) -> c_int;
    fn setxattr(
        path: *const c_char,
        name: *const c_char,
        value: *const u8,
        size: usize,
        flags: c_int,
    ) -> c_int;
}

fn check(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}

/// Commands share the agent's process group and uid, so `kill 0` reaches it too.
///
/// Unlike ignoring or blocking, a handler does not pass to the commands.
pub(crate) fn survive_signals() {
    extern "C" fn carry_on(_: c_int) {}
    for number in SIGNALS {
        // SAFETY: the handler does nothing.
        unsafe { signal(number, carry_on) };
    }
}

/// glibc's way to spawn leaves its own two signals ignored, and its `signal` refuses them.
pub(crate) fn reset_reserved_signals(command: &mut Command) {
    let reset = |number: usize| {
        let default = [0_usize; 4];
        // SAFETY: the call reads one `struct sigaction`, which is no larger, and writes nothing.
        check(unsafe { syscall(RT_SIGACTION, number, default.as_ptr(), 0_usize, 8_usize) })
    };
    // SAFETY: the hook makes two system calls, and does not allocate.
    unsafe { command.pre_exec(move || reset(32).and(reset(33)).map(drop)) };
}

pub(crate) fn signal_process(pid: c_int, number: c_int) -> io::Result<()> {
    check(kill(pid, number)).map(drop)
}

/// Waits for a child to end, and returns its raw status.
pub(crate) fn reap(pid: c_int) -> io::Result<c_int> {
    let mut status = 0;
    check(waitpid(pid, &mut status, 0)).map(|_| status)
}

/// Returns the outer end, and the command's.
pub(crate) fn open_terminal(rows: u16, cols: u16) -> io::Result<(File, OwnedFd)> {
    let outer = File::options().read(true).write(true).custom_flags(O_NOCTTY).open("/dev/ptmx")?;
    check(unlockpt(outer.as_raw_fd()))?;
    let size = [rows, cols, 0, 0];
    // SAFETY: the request reads four `u16`.
    check(unsafe { ioctl(outer.as_raw_fd(), TIOCSWINSZ, size.as_ptr()) })?;
    // SAFETY: the request takes flags.
    let inner = unsafe { ioctl(outer.as_raw_fd(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC) };
    check(inner)?;
    // SAFETY: the descriptor is new, and has no other owner.
    Ok((outer, unsafe { OwnedFd::from_raw_fd(inner) }))
}

pub(crate) fn lead_session(command: &mut Command) {
    // SAFETY: the hook makes one system call without pointers, and does not allocate.
    unsafe { command.pre_exec(|| check(setsid()).map(drop)) };
}

/// Gives the command a session of its own, with its stdin as the terminal.
pub(crate) fn lead_session_on_stdin(command: &mut Command) {
    // SAFETY: the hook makes two system calls without pointers, and does not allocate.
    unsafe { command.pre_exec(|| check(setsid()).and(check(ioctl(0, TIOCSCTTY, 0))).map(drop)) };
}

/// Sends one byte, with up to four descriptors.
pub(crate) fn send_descriptors(socket: &UnixStream, descriptors: &[OwnedFd]) -> io::Result<()> {
    let length = std::mem::offset_of!(Rights, descriptors);
    let mut rights = Rights { length, level: SOL_SOCKET, kind: SCM_RIGHTS, descriptors: [0; 4] };
    for (slot, descriptor) in rights.descriptors.iter_mut().zip(descriptors) {
        *slot = descriptor.as_raw_fd();
        rights.length += size_of::<c_int>();
    }
    let byte = Buffer(b"=".as_ptr(), 1);
    let message = Message {
        address: ptr::null(),
        address_length: 0,
        buffers: &raw const byte,
        buffer_count: 1,
        control: &raw const rights,
        control_length: rights.length,
        flags: 0,
    };
    // SAFETY: every pointer is to a live value of at least the stated length.
    check(unsafe { sendmsg(socket.as_raw_fd(), &raw const message, 0) }).map(drop)
}

/// Nothing, where they cannot be read.
pub(crate) fn attribute_names(path: &Path) -> Vec<String> {
    let names = c_path(path).and_then(|path| {
        // SAFETY: the path ends in NUL, and the buffer has the stated length.
        read_text(|buffer| unsafe { listxattr(path.as_ptr(), buffer.as_mut_ptr(), buffer.len()) })
    });
    names.unwrap_or_default().split_terminator('\0').map(String::from).collect()
}

pub(crate) fn attribute(path: &Path, name: &str) -> io::Result<String> {
    let (path, name) = (c_path(path)?, CString::new(name)?);
    // SAFETY: both strings end in NUL, and the buffer has the stated length.
    read_text(|to| unsafe { getxattr(path.as_ptr(), name.as_ptr(), to.as_mut_ptr(), to.len()) })
}

pub(crate) fn set_attribute(path: &Path, name: &str, value: &str) -> io::Result<()> {
    let (path, name) = (c_path(path)?, CString::new(name)?);
    // SAFETY: both strings end in NUL, and the value has the stated length.
    check(unsafe { setxattr(path.as_ptr(), name.as_ptr(), value.as_ptr(), value.len(), 0) })
        .map(drop)
}

pub(crate) fn remove_attribute(path: &Path, name: &str) -> io::Result<()> {
    let (path, name) = (c_path(path)?, CString::new(name)?);
    // SAFETY: both strings end in NUL.
    check(unsafe { removexattr(path.as_ptr(), name.as_ptr()) }).map(drop)
}

fn read_text(fill: impl FnOnce(&mut [u8]) -> isize) -> io::Result<String> {
    let mut buffer = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = check(fill(&mut buffer))?;
    buffer.truncate(length);
    Ok(String::from_utf8_lossy(&buffer).into_owned())
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}
