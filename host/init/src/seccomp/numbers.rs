//! The numbers that the filters name, on x86-64 and arm64. Cargo checks each against `libc`.

#![allow(non_upper_case_globals, reason = "these are the C names")]

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {$(
        pub(super) const $name: $type = $value;
        #[cfg(not(standalone))]
        const _: () = assert!($name == libc::$name, stringify!($name));
    )*};
}

const IS_X86_64: bool = cfg!(target_arch = "x86_64");

constants! {
    AF_UNIX: i32 = 1;
    AF_INET: i32 = 2;
    AF_INET6: i32 = 10;
    AF_NETLINK: i32 = 16;
    CLONE_NEWTIME: i32 = 0x80;
    EAFNOSUPPORT: i32 = 97;
    ENOSYS: i32 = 38;
    EPERM: i32 = 1;
}

constants! {
    SYS_add_key: i64 = if IS_X86_64 { 248 } else { 217 };
    SYS_bpf: i64 = if IS_X86_64 { 321 } else { 280 };
    SYS_clone: i64 = if IS_X86_64 { 56 } else { 220 };
    SYS_clone3: i64 = 435;
    SYS_execve: i64 = if IS_X86_64 { 59 } else { 221 };
    SYS_execveat: i64 = if IS_X86_64 { 322 } else { 281 };
    SYS_fanotify_init: i64 = if IS_X86_64 { 300 } else { 262 };
    SYS_fchmod: i64 = if IS_X86_64 { 91 } else { 52 };
    SYS_fchmodat: i64 = if IS_X86_64 { 268 } else { 53 };
    SYS_fchown: i64 = if IS_X86_64 { 93 } else { 55 };
    SYS_fchownat: i64 = if IS_X86_64 { 260 } else { 54 };
    SYS_fremovexattr: i64 = if IS_X86_64 { 199 } else { 16 };
    SYS_fsconfig: i64 = 431;
    SYS_fsetxattr: i64 = if IS_X86_64 { 190 } else { 7 };
    SYS_fsmount: i64 = 432;
    SYS_fsopen: i64 = 430;
    SYS_fspick: i64 = 433;
    SYS_io_uring_enter: i64 = 426;
    SYS_io_uring_register: i64 = 427;
    SYS_io_uring_setup: i64 = 425;
    SYS_ioctl: i64 = if IS_X86_64 { 16 } else { 29 };
    SYS_keyctl: i64 = if IS_X86_64 { 250 } else { 219 };
    SYS_kill: i64 = if IS_X86_64 { 62 } else { 129 };
    SYS_lremovexattr: i64 = if IS_X86_64 { 198 } else { 15 };
    SYS_lsetxattr: i64 = if IS_X86_64 { 189 } else { 6 };
    SYS_mount: i64 = if IS_X86_64 { 165 } else { 40 };
    SYS_mount_setattr: i64 = 442;
    SYS_move_mount: i64 = 429;
    SYS_open_by_handle_at: i64 = if IS_X86_64 { 304 } else { 265 };
    SYS_open_tree: i64 = 428;
    SYS_perf_event_open: i64 = if IS_X86_64 { 298 } else { 241 };
    SYS_pidfd_getfd: i64 = 438;
    SYS_pidfd_send_signal: i64 = 424;
    SYS_pivot_root: i64 = if IS_X86_64 { 155 } else { 41 };
    SYS_prlimit64: i64 = if IS_X86_64 { 302 } else { 261 };
    SYS_process_vm_readv: i64 = if IS_X86_64 { 310 } else { 270 };
    SYS_process_vm_writev: i64 = if IS_X86_64 { 311 } else { 271 };
    SYS_ptrace: i64 = if IS_X86_64 { 101 } else { 117 };
    SYS_quotactl: i64 = if IS_X86_64 { 179 } else { 60 };
    SYS_removexattr: i64 = if IS_X86_64 { 197 } else { 14 };
    SYS_request_key: i64 = if IS_X86_64 { 249 } else { 218 };
    SYS_rt_sigqueueinfo: i64 = if IS_X86_64 { 129 } else { 138 };
    SYS_rt_tgsigqueueinfo: i64 = if IS_X86_64 { 297 } else { 240 };
    SYS_sched_setaffinity: i64 = if IS_X86_64 { 203 } else { 122 };
    SYS_sched_setattr: i64 = if IS_X86_64 { 314 } else { 274 };
    SYS_sched_setscheduler: i64 = if IS_X86_64 { 144 } else { 119 };
    SYS_setns: i64 = if IS_X86_64 { 308 } else { 268 };
    SYS_setpriority: i64 = if IS_X86_64 { 141 } else { 140 };
    SYS_setrlimit: i64 = if IS_X86_64 { 160 } else { 164 };
    SYS_setxattr: i64 = if IS_X86_64 { 188 } else { 5 };
    SYS_socket: i64 = if IS_X86_64 { 41 } else { 198 };
    SYS_socketpair: i64 = if IS_X86_64 { 53 } else { 199 };
    SYS_syslog: i64 = if IS_X86_64 { 103 } else { 116 };
    SYS_tgkill: i64 = if IS_X86_64 { 234 } else { 131 };
    SYS_tkill: i64 = if IS_X86_64 { 200 } else { 130 };
    SYS_truncate: i64 = if IS_X86_64 { 76 } else { 45 };
    SYS_umount2: i64 = if IS_X86_64 { 166 } else { 39 };
    SYS_unshare: i64 = if IS_X86_64 { 272 } else { 97 };
    SYS_userfaultfd: i64 = if IS_X86_64 { 323 } else { 282 };
    SYS_utimensat: i64 = if IS_X86_64 { 280 } else { 88 };
}

#[cfg(target_arch = "x86_64")]
constants! {
    SYS_chmod: i64 = 90;
    SYS_chown: i64 = 92;
    SYS_lchown: i64 = 94;
}
