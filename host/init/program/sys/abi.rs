//! The constants, structures and functions of Linux and its C library, on x86-64 and arm64.
//!
//! When cargo compiles this file, as `cargo test` and clippy do, each constant and the size of each
//! structure is checked against the `libc` crate. A few that it lacks name their kernel header.

#![allow(non_camel_case_types, non_upper_case_globals, reason = "these are the C names")]

use std::ffi::{c_char, c_int, c_long, c_short, c_uint, c_ulong, c_void};

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {$(
        pub(crate) const $name: $type = $value;
        #[cfg(not(standalone))]
        const _: () = assert!($name as i128 == libc::$name as i128, stringify!($name));
    )*};
}

macro_rules! structures {
    ($(struct $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        #[repr(C)]
        #[derive(Clone, Copy)]
        #[allow(clippy::struct_field_names, reason = "these are the C names")]
        pub(crate) struct $name { $(pub(crate) $field: $type,)* }
        #[cfg(not(standalone))]
        const _: () = {
            assert!(size_of::<$name>() == size_of::<libc::$name>(), stringify!($name));
            $(assert!(
                std::mem::offset_of!($name, $field) == std::mem::offset_of!(libc::$name, $field),
                stringify!($field),
            );)*
        };
    )*};
}

const IS_X86_64: bool = cfg!(target_arch = "x86_64");

// The calls that not every C library has a function for.
constants! {
    SYS_capset: c_long = if IS_X86_64 { 126 } else { 91 };
    SYS_clone: c_long = if IS_X86_64 { 56 } else { 220 };
    SYS_close_range: c_long = 436;
    SYS_mount_setattr: c_long = 442;
    SYS_move_mount: c_long = 429;
    SYS_open_tree: c_long = 428;
    SYS_openat2: c_long = 437;
    SYS_pidfd_open: c_long = 434;
    SYS_pivot_root: c_long = if IS_X86_64 { 155 } else { 41 };
    SYS_seccomp: c_long = if IS_X86_64 { 317 } else { 277 };
}

// Errors
constants! {
    EACCES: c_int = 13;
    EISDIR: c_int = 21;
    EOPNOTSUPP: c_int = 95;
    EINVAL: c_int = 22;
    ELOOP: c_int = 40;
    ENODATA: c_int = 61;
    ENOSPC: c_int = 28;
    ENOSYS: c_int = 38;
    ENXIO: c_int = 6;
    EPERM: c_int = 1;
}

// Processes and signals
constants! {
    SIGKILL: c_int = 9;
    SIGPIPE: c_int = 13;
    SIGCHLD: c_int = 17;
    SIGCONT: c_int = 18;
    SIGSTOP: c_int = 19;
    SIGIO: c_int = 29;
    SIG_DFL: usize = 0;
    SIG_IGN: usize = 1;
    SIG_SETMASK: c_int = 2;
    SFD_CLOEXEC: c_int = O_CLOEXEC;
    SFD_NONBLOCK: c_int = O_NONBLOCK;
    WNOHANG: c_int = 1;
    __WALL: c_int = 0x4000_0000;
    RLIMIT_FSIZE: c_uint = 1;
    RLIMIT_CORE: c_uint = 4;
    RLIMIT_RSS: c_uint = 5;
    RLIMIT_NPROC: c_uint = 6;
    RLIMIT_NOFILE: c_uint = 7;
}

/// The highest signal number: `_NSIG` in `asm-generic/signal.h`.
pub(crate) const NSIG: c_int = 64;

// Namespaces and privileges
constants! {
    CLONE_NEWNS: c_int = 0x2_0000;
    CLONE_NEWCGROUP: c_int = 0x200_0000;
    CLONE_NEWUTS: c_int = 0x400_0000;
    CLONE_NEWIPC: c_int = 0x800_0000;
    CLONE_NEWUSER: c_int = 0x1000_0000;
    CLONE_NEWPID: c_int = 0x2000_0000;
    CLONE_NEWNET: c_int = 0x4000_0000;
    PR_SET_PDEATHSIG: c_int = 1;
    PR_SET_DUMPABLE: c_int = 4;
    PR_CAPBSET_DROP: c_int = 24;
    PR_SET_SECUREBITS: c_int = 28;
    PR_SET_NO_NEW_PRIVS: c_int = 38;
    SECBIT_NO_SETUID_FIXUP: c_int = 4;
    SECCOMP_SET_MODE_FILTER: c_ulong = 1;
}

/// From `linux/capability.h`.
pub(crate) const LINUX_CAPABILITY_VERSION_3: u32 = 0x2008_0522;
/// Likewise.
pub(crate) const CAP_DAC_READ_SEARCH: u32 = 2;
/// Likewise: `CHOWN`, `DAC_OVERRIDE`, `FOWNER`, `FSETID`, `KILL`, `SETGID`, `SETUID`, `SETPCAP`,
/// `SYS_CHROOT` and `SETFCAP`. Docker gives these too.
pub(crate) const ROOTS_CAPABILITIES: [u32; 10] = [0, 1, 3, 4, 5, 6, 7, 8, 18, 31];
/// The first seven of those, which are what installing packages takes.
pub(crate) const APT_CAPABILITIES: &[u32] = ROOTS_CAPABILITIES.split_at(7).0;

// Mounts
constants! {
    MS_RDONLY: c_ulong = 1;
    MS_NOSUID: c_ulong = 2;
    MS_NODEV: c_ulong = 4;
    MS_NOEXEC: c_ulong = 8;
    MS_REMOUNT: c_ulong = 0x20;
    MS_BIND: c_ulong = 0x1000;
    MS_REC: c_ulong = 0x4000;
    MS_PRIVATE: c_ulong = 0x4_0000;
    MNT_DETACH: c_int = 2;
    MOUNT_ATTR_RDONLY: u64 = 1;
    MOUNT_ATTR_NOSUID: u64 = 2;
    MOUNT_ATTR_NODEV: u64 = 4;
    OPEN_TREE_CLONE: c_int = 1;
    OPEN_TREE_CLOEXEC: c_int = O_CLOEXEC;
    MOVE_MOUNT_F_EMPTY_PATH: c_uint = 4;
    MOVE_MOUNT_T_EMPTY_PATH: c_uint = 0x40;
}

// Files
constants! {
    O_RDONLY: c_int = 0;
    O_WRONLY: c_int = 1;
    O_RDWR: c_int = 2;
    O_CREAT: c_int = 0x40;
    O_EXCL: c_int = 0x80;
    O_DIRECTORY: c_int = if IS_X86_64 { 0x1_0000 } else { 0x4000 };
    O_NOFOLLOW: c_int = if IS_X86_64 { 0x2_0000 } else { 0x8000 };
    O_TMPFILE: c_int = 0x40_0000 | O_DIRECTORY;
    O_NOCTTY: c_int = 0x100;
    O_NONBLOCK: c_int = 0x800;
    O_CLOEXEC: c_int = 0x8_0000;
    O_PATH: c_int = 0x20_0000;
    AT_FDCWD: c_int = -100;
    AT_SYMLINK_NOFOLLOW: c_int = 0x100;
    AT_SYMLINK_FOLLOW: c_int = 0x400;
    AT_EMPTY_PATH: c_int = 0x1000;
    AT_RECURSIVE: c_int = 0x8000;
    RESOLVE_NO_MAGICLINKS: u64 = 2;
    RESOLVE_NO_SYMLINKS: u64 = 4;
    S_IFCHR: u32 = 0o20_000;
    S_IFIFO: u32 = 0o10_000;
    SEEK_DATA: c_int = 3;
    SEEK_HOLE: c_int = 4;
    W_OK: c_int = 2;
    FALLOC_FL_KEEP_SIZE: c_int = 1;
    F_RDLCK: c_int = 0;
    F_SETFL: c_int = 4;
    F_SETLEASE: c_int = 1024;
    F_GETPIPE_SZ: c_int = 1032;
    POLLIN: c_short = 1;
    POLLOUT: c_short = 4;
}

// Watching files
constants! {
    IN_MODIFY: u32 = 2;
    IN_ATTRIB: u32 = 4;
    IN_MOVED_FROM: u32 = 0x40;
    IN_MOVED_TO: u32 = 0x80;
    IN_CREATE: u32 = 0x100;
    IN_DELETE: u32 = 0x200;
    IN_Q_OVERFLOW: u32 = 0x4000;
    IN_IGNORED: u32 = 0x8000;
    IN_EXCL_UNLINK: u32 = 0x400_0000;
    IN_ISDIR: u32 = 0x4000_0000;
}

// Sockets
constants! {
    AF_INET: c_int = 2;
    AF_INET6: c_int = 10;
    SOCK_STREAM: c_int = 1;
    SOCK_DGRAM: c_int = 2;
    SOCK_CLOEXEC: c_int = O_CLOEXEC;
    SOCK_NONBLOCK: c_int = O_NONBLOCK;
    SOL_SOCKET: c_int = 1;
    SO_PEERCRED: c_int = 17;
    SCM_RIGHTS: c_int = 1;
    SIOCSIFFLAGS: c_ulong = 0x8914;
    IFF_UP: c_short = 1;
}

// The network of a container
constants! {
    AF_NETLINK: c_int = 16;
    AF_PACKET: c_int = 17;
    EINPROGRESS: c_int = 115;
    ETH_P_IP: u16 = 0x0800;
    ETH_P_IPV6: u16 = 0x86DD;
    IPPROTO_IP: c_int = 0;
    IPPROTO_TCP: c_int = 6;
    IPPROTO_IPV6: c_int = 41;
    IPPROTO_RAW: c_int = 255;
    IP_TRANSPARENT: c_int = 19;
    IPV6_TRANSPARENT: c_int = 75;
    SOCK_RAW: c_int = 3;
    SO_REUSEADDR: c_int = 2;
    SO_KEEPALIVE: c_int = 9;
    SO_LINGER: c_int = 13;
    SO_ATTACH_FILTER: c_int = 26;
    SO_MARK: c_int = 36;
    TCP_KEEPIDLE: c_int = 4;
}

// Terminals
constants! {
    TCGETS: c_ulong = 0x5401;
    TCSETS: c_ulong = 0x5402;
    TIOCSCTTY: c_ulong = 0x540E;
    TIOCSWINSZ: c_ulong = 0x5414;
    TIOCGPTPEER: c_ulong = 0x5441;
    TIOCGPTN: c_ulong = 0x8004_5430;
    TIOCSPTLCK: c_ulong = 0x4004_5431;
    IUTF8: c_uint = 0x4000;
}

structures! {
    struct cmsghdr { cmsg_len: usize, cmsg_level: c_int, cmsg_type: c_int, }
    struct inotify_event { wd: c_int, mask: u32, cookie: u32, len: u32, }
    struct iovec { iov_base: *const c_void, iov_len: usize, }
    struct linger { l_onoff: c_int, l_linger: c_int, }
    struct mount_attr { attr_set: u64, attr_clr: u64, propagation: u64, userns_fd: u64, }
    struct msghdr {
        msg_name: *const c_void,
        msg_namelen: u32,
        msg_iov: *const iovec,
        msg_iovlen: usize,
        msg_control: *const c_void,
        msg_controllen: usize,
        msg_flags: c_int,
    }
    struct open_how { flags: u64, mode: u64, resolve: u64, }
    struct pollfd { fd: c_int, events: c_short, revents: c_short, }
    struct rlimit { rlim_cur: u64, rlim_max: u64, }
    struct sock_fprog { len: u16, filter: *const u64, }
    struct timespec { tv_sec: i64, tv_nsec: i64, }
    struct ucred { pid: c_int, uid: u32, gid: u32, }
    struct winsize { ws_row: u16, ws_col: u16, ws_xpixel: u16, ws_ypixel: u16, }
}

/// `struct statvfs`, as far as it is read.
#[repr(C)]
#[derive(Default)]
pub(crate) struct statvfs {
    f_bsize: u64,
    pub(crate) f_frsize: u64,
    pub(crate) f_blocks: u64,
    f_bfree: u64,
    pub(crate) f_bavail: u64,
    rest: [u64; 9],
}

/// A set of 1,024 bits, as `sigset_t` and `cpu_set_t` both are.
pub(crate) type BitSet = [u64; 16];

/// `struct ifreq` of `linux/if.h`, with `ifr_flags` in its union.
#[repr(C, align(8))]
pub(crate) struct ifreq {
    pub(crate) ifr_name: [u8; 16],
    pub(crate) ifr_flags: c_short,
    pub(crate) rest_of_union: [u8; 22],
}

/// The kernel's `struct termios`, of `asm-generic/termbits.h`. The C library's is larger.
#[repr(C)]
#[derive(Default)]
#[allow(clippy::struct_field_names, reason = "these are the C names")]
pub(crate) struct termios {
    pub(crate) c_iflag: c_uint,
    pub(crate) c_oflag: c_uint,
    pub(crate) c_cflag: c_uint,
    pub(crate) c_lflag: c_uint,
    pub(crate) c_line: u8,
    pub(crate) c_cc: [u8; 19],
}

/// From `linux/capability.h`.
#[repr(C)]
pub(crate) struct user_cap_header {
    pub(crate) version: u32,
    pub(crate) pid: c_int,
}

/// From `linux/capability.h`. Version 3 takes two, for 64 capabilities.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct user_cap_data {
    pub(crate) effective: u32,
    pub(crate) permitted: u32,
    pub(crate) inheritable: u32,
}

#[cfg(not(standalone))]
const _: () = {
    assert!(size_of::<BitSet>() == size_of::<libc::sigset_t>());
    assert!(size_of::<BitSet>() == size_of::<libc::cpu_set_t>());
    assert!(size_of::<statvfs>() == size_of::<libc::statvfs>());
    assert!(size_of::<ifreq>() == size_of::<libc::ifreq>());
};

// A function is `safe` if no argument can make it touch memory, or a descriptor, that it should not.
unsafe extern "C" {
    pub(super) safe fn fallocate(fd: c_int, mode: c_int, offset: i64, length: i64) -> c_int;
    pub(super) safe fn fchdir(fd: c_int) -> c_int;
    pub(super) safe fn fstatvfs(fd: c_int, found: &mut statvfs) -> c_int;
    pub(crate) safe fn getegid() -> u32;
    pub(crate) safe fn geteuid() -> u32;
    pub(crate) safe fn getpagesize() -> u32;
    pub(super) safe fn inotify_init1(flags: c_int) -> c_int;
    pub(super) safe fn inotify_rm_watch(fd: c_int, watch: c_int) -> c_int;
    pub(super) safe fn kill(pid: c_int, signal: c_int) -> c_int;
    pub(super) safe fn listen(fd: c_int, backlog: c_int) -> c_int;
    pub(super) safe fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64;
    pub(super) safe fn prlimit(
        pid: c_int,
        resource: c_uint,
        new: Option<&rlimit>,
        old: Option<&mut rlimit>,
    ) -> c_int;
    pub(super) safe fn setfsuid(uid: u32) -> c_int;
    pub(super) safe fn setns(fd: c_int, kind: c_int) -> c_int;
    pub(super) safe fn setresgid(real: u32, effective: u32, saved: u32) -> c_int;
    pub(super) safe fn setresuid(real: u32, effective: u32, saved: u32) -> c_int;
    pub(super) safe fn setsid() -> c_int;
    pub(super) safe fn signalfd(fd: c_int, mask: &BitSet, flags: c_int) -> c_int;
    pub(super) safe fn sigprocmask(how: c_int, new: &BitSet, old: Option<&mut BitSet>) -> c_int;
    pub(super) safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    pub(crate) safe fn umask(mask: u32) -> u32;
    pub(super) safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;

    pub(super) fn access(path: *const c_char, mode: c_int) -> c_int;
    pub(super) fn bind(fd: c_int, address: *const u8, size: u32) -> c_int;
    pub(super) fn connect(fd: c_int, address: *const u8, size: u32) -> c_int;
    pub(super) fn dup3(old: c_int, new: c_int, flags: c_int) -> c_int;
    pub(super) fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    pub(super) fn fgetxattr(fd: c_int, name: *const c_char, value: *mut u8, size: usize) -> isize;
    pub(super) fn flistxattr(fd: c_int, names: *mut u8, size: usize) -> isize;
    pub(super) fn fork() -> c_int;
    pub(super) fn fsetxattr(
        fd: c_int,
        name: *const c_char,
        value: *const u8,
        size: usize,
        flags: c_int,
    ) -> c_int;
    pub(super) fn getsockopt(
        fd: c_int,
        level: c_int,
        name: c_int,
        value: *mut c_void,
        size: *mut u32,
    ) -> c_int;
    pub(super) fn inotify_add_watch(fd: c_int, path: *const c_char, mask: u32) -> c_int;
    pub(super) fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    pub(super) fn linkat(
        old_folder: c_int,
        old: *const c_char,
        new_folder: c_int,
        new: *const c_char,
        flags: c_int,
    ) -> c_int;
    pub(super) fn memmem(all: *const u8, size: usize, part: *const u8, length: usize) -> *const u8;
    pub(super) fn mknodat(folder: c_int, path: *const c_char, mode: u32, device: u64) -> c_int;
    pub(super) fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        options: *const c_char,
    ) -> c_int;
    pub(super) fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub(super) fn poll(fds: *mut pollfd, count: c_ulong, millis: c_int) -> c_int;
    pub(super) fn prctl(option: c_int, ...) -> c_int;
    pub(super) fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize;
    pub(super) fn sched_setaffinity(pid: c_int, size: usize, mask: *const BitSet) -> c_int;
    pub(super) fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize;
    pub(super) fn setgroups(count: usize, groups: *const u32) -> c_int;
    pub(super) fn sethostname(name: *const u8, length: usize) -> c_int;
    pub(super) fn setsockopt(
        fd: c_int,
        level: c_int,
        name: c_int,
        value: *const c_void,
        size: u32,
    ) -> c_int;
    pub(super) fn signal(number: c_int, handler: usize) -> usize;
    pub(super) fn syscall(number: c_long, ...) -> c_long;
    pub(super) fn umount2(target: *const c_char, flags: c_int) -> c_int;
    pub(super) fn unshare(flags: c_int) -> c_int;
    pub(super) fn utimensat(
        folder: c_int,
        path: *const c_char,
        times: *const [timespec; 2],
        flags: c_int,
    ) -> c_int;
}
