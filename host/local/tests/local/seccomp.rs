//! The system calls that are refused, tried by a copy of this binary inside a sandbox.

use std::{env, fs, io};

use libc::{EAFNOSUPPORT, ENOSYS, EPERM, c_long};
use sandplug_sandbox::{Command, NewFile};

use crate::fixture::{self, Machine, path};

#[tokio::test]
async fn dangerous_system_calls_are_refused() {
    let machine = Machine::new().await;
    let probe = NewFile::new(path("probe"), fs::read("/proc/self/exe").unwrap()).mode(0o755);
    assert!(machine.fs().write_many(vec![probe]).await.iter().all(Result::is_ok));
    let argv = ["./probe"].into_iter().chain(fixture::role("seccomp::probe"));
    let command = Command::new(argv).env("INSIDE_SANDBOX", "1");
    for user in ["user", "root"] {
        let output = machine.run(command.clone().user(user)).await;
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("1 passed"), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
#[ignore = "a part of dangerous_system_calls_are_refused"]
fn probe() {
    if env::var_os("INSIDE_SANDBOX").is_none() {
        return;
    }
    // Each call is malformed, so without the filter it would fail in another way.
    let (new_user, bad_address) = (c_long::from(libc::CLONE_NEWUSER), 8);
    let calls = [
        ("unshare", libc::SYS_unshare, [new_user | 1, 0, 0], EPERM),
        ("clone", libc::SYS_clone, [new_user | c_long::from(libc::CLONE_FS), 0, 0], EPERM),
        ("clone3", libc::SYS_clone3, [0, 0, 0], ENOSYS),
        ("setns", libc::SYS_setns, [-1, 0, 0], EPERM),
        ("mount", libc::SYS_mount, [0, 0, 0], EPERM),
        ("keyctl", libc::SYS_keyctl, [-1, 0, 0], EPERM),
        ("bpf", libc::SYS_bpf, [-1, 0, 0], EPERM),
        ("io_uring", libc::SYS_io_uring_setup, [0, 0, 0], EPERM),
        ("vsock", libc::SYS_socket, [libc::AF_VSOCK.into(), -1, 0], EAFNOSUPPORT),
        ("unix socket", libc::SYS_socket, [libc::AF_UNIX.into(), -1, 0], libc::EINVAL),
        ("TIOCSTI", libc::SYS_ioctl, [-1, 0x5412, 0], EPERM),
        ("TIOCSTI with high bits", libc::SYS_ioctl, [-1, 0x1_0000_5412, 0], EPERM),
        ("another ioctl", libc::SYS_ioctl, [-1, 0x5413, 0], libc::EBADF),
        ("shedding the mark", libc::SYS_setrlimit, [10, bad_address, 0], EPERM),
        ("likewise", libc::SYS_prlimit64, [0, 10, 1 << 62], EPERM),
        ("another limit", libc::SYS_prlimit64, [0, 7, bad_address], libc::EFAULT),
        ("the init's limits", libc::SYS_prlimit64, [1, 7, bad_address], EPERM),
        // This one is well formed: the kernel itself must refuse it.
        ("tracing the init", libc::SYS_ptrace, [0x4206, 1, 0], EPERM),
    ];
    for (name, number, [a, b, c], expected) in calls {
        #[expect(unsafe_code)]
        // SAFETY: no call is given the address of any memory of this process.
        let result = unsafe { libc::syscall(number, a, b, c, 0_i64, 0_i64) };
        let errno = io::Error::last_os_error().raw_os_error();
        assert_eq!((result, errno), (-1, Some(expected)), "{name}");
    }

    let mut one = rustix::thread::CpuSet::new();
    one.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &one).unwrap();
    // With separate users, only root may.
    let has_one_uid = fs::read_to_string("/proc/self/uid_map").unwrap().lines().count() == 1;
    let given = std::os::unix::fs::chown("probe", Some(1234), Some(1234));
    assert_eq!(given.is_ok(), has_one_uid || rustix::process::geteuid().is_root());
}
