//! The system calls that commands and the network's carrier may not make, as seccomp programs.
//!
//! It is assembled here because it needs several different errors, and must
//! refuse whole ranges of numbers, in the one filter that each command installs.

mod numbers;

use self::numbers::{ENOSYS, EPERM};
use super::protocol::MARK_LIMIT;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;

/// Calls from this number on are newer than this list, or belong to the x32 ABI.
const FIRST_UNKNOWN: u32 = 467;
/// Every `CLONE_NEW*` flag that `clone` takes.
const NEW_NAMESPACE: u32 = 0x7E02_0000;
const INIT: u32 = 1;

/// Ways out of the namespaces, and parts of the kernel that no namespace covers.
const FORBIDDEN: &[i64] = &[
    numbers::SYS_add_key,
    numbers::SYS_bpf,
    numbers::SYS_fanotify_init,
    numbers::SYS_fsconfig,
    numbers::SYS_fsmount,
    numbers::SYS_fsopen,
    numbers::SYS_fspick,
    numbers::SYS_io_uring_enter,
    numbers::SYS_io_uring_register,
    numbers::SYS_io_uring_setup,
    numbers::SYS_keyctl,
    numbers::SYS_mount,
    numbers::SYS_mount_setattr,
    numbers::SYS_move_mount,
    numbers::SYS_open_by_handle_at,
    numbers::SYS_open_tree,
    numbers::SYS_perf_event_open,
    numbers::SYS_pivot_root,
    numbers::SYS_quotactl,
    numbers::SYS_request_key,
    numbers::SYS_setns,
    numbers::SYS_syslog,
    numbers::SYS_umount2,
    numbers::SYS_userfaultfd,
];

/// With one uid there is nobody to give a file to. These succeed and do nothing, as `tar` needs.
const CHOWN: &[i64] = &[
    numbers::SYS_fchown,
    numbers::SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    numbers::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    numbers::SYS_lchown,
];

/// Starting programs, reaching other processes, and the changes to files that Landlock allows.
const NOT_FOR_CARRIER: &[i64] = &[
    numbers::SYS_execve,
    numbers::SYS_execveat,
    numbers::SYS_fchmod,
    numbers::SYS_fchmodat,
    FCHMODAT2,
    numbers::SYS_fremovexattr,
    numbers::SYS_fsetxattr,
    numbers::SYS_kill,
    numbers::SYS_lremovexattr,
    numbers::SYS_lsetxattr,
    numbers::SYS_pidfd_getfd,
    numbers::SYS_pidfd_send_signal,
    numbers::SYS_prlimit64,
    numbers::SYS_process_vm_readv,
    numbers::SYS_process_vm_writev,
    numbers::SYS_ptrace,
    numbers::SYS_removexattr,
    numbers::SYS_rt_sigqueueinfo,
    numbers::SYS_rt_tgsigqueueinfo,
    numbers::SYS_setxattr,
    numbers::SYS_tgkill,
    numbers::SYS_tkill,
    numbers::SYS_truncate,
    numbers::SYS_unshare,
    numbers::SYS_utimensat,
    #[cfg(target_arch = "x86_64")]
    numbers::SYS_chmod,
];
/// The `libc` crate lacks it on arm64, where it has the same number.
const FCHMODAT2: i64 = 452;

// Classic BPF.
const LOAD: u16 = 0x20;
const IF_EQUAL: u16 = 0x15;
const IF_AT_LEAST: u16 = 0x35;
const IF_ANY_BIT: u16 = 0x45;
const RETURN: u16 = 0x06;
const KILL: u32 = 0x8000_0000;
const FAIL_WITH: u32 = 0x0005_0000;
const ALLOW: u32 = 0x7FFF_0000;

/// Where `seccomp_data` keeps one half of an argument.
#[derive(Clone, Copy)]
struct Word(u32);

const fn low(argument: u32) -> Word {
    Word(16 + 8 * argument)
}

const fn high(argument: u32) -> Word {
    Word(20 + 8 * argument)
}

#[derive(Clone, Copy)]
enum Test {
    Is(Word, u32),
    IsNot(Word, u32),
    HasAny(Word, u32),
}

/// The filter for commands. `pinned` keeps them on the processors that they start with.
pub fn filter(pinned: bool, has_owners: bool) -> Vec<u64> {
    use Test::{HasAny, Is, IsNot};

    let mut program = Program::new();
    for &call in FORBIDDEN {
        program.answer(call, &[], EPERM);
    }
    for &call in CHOWN.iter().filter(|_| !has_owners) {
        program.answer(call, &[], 0);
    }

    let new_time = numbers::CLONE_NEWTIME.cast_unsigned();
    program.answer(numbers::SYS_unshare, &[HasAny(low(0), NEW_NAMESPACE | new_time)], EPERM);
    program.answer(numbers::SYS_clone, &[HasAny(low(0), NEW_NAMESPACE)], EPERM);
    // Its flags are behind a pointer, out of a filter's sight. Programs fall back to `clone`.
    program.answer(numbers::SYS_clone3, &[], ENOSYS);

    // Others, such as vsock, are not confined by the network namespace.
    let families = [numbers::AF_UNIX, numbers::AF_INET, numbers::AF_INET6, numbers::AF_NETLINK];
    let other_family = families.map(|family| IsNot(low(0), family.cast_unsigned()));
    for call in [numbers::SYS_socket, numbers::SYS_socketpair] {
        program.answer(call, &other_family, numbers::EAFNOSUPPORT);
    }

    let (fake_input, console) = (0x5412, 0x541C); // TIOCSTI, TIOCLINUX
    for request in [fake_input, console] {
        program.answer(numbers::SYS_ioctl, &[Is(low(1), request)], EPERM);
    }

    // A command can neither shed its mark, nor starve the init, which shares its uid.
    program.answer(numbers::SYS_setrlimit, &[Is(low(0), MARK_LIMIT)], EPERM);
    for sets in [IsNot(low(2), 0), IsNot(high(2), 0)] {
        program.answer(numbers::SYS_prlimit64, &[sets, Is(low(1), MARK_LIMIT)], EPERM);
        program.answer(numbers::SYS_prlimit64, &[sets, Is(low(0), INIT)], EPERM);
    }
    for call in [numbers::SYS_sched_setscheduler, numbers::SYS_sched_setattr] {
        program.answer(call, &[Is(low(0), INIT)], EPERM);
    }
    let whole_user = 2; // PRIO_USER
    for target in [Is(low(0), whole_user), Is(low(1), INIT)] {
        program.answer(numbers::SYS_setpriority, &[target], EPERM);
    }
    let when: &[Test] = if pinned { &[] } else { &[Is(low(0), INIT)] };
    program.answer(numbers::SYS_sched_setaffinity, when, EPERM);
    program.finish()
}

pub fn carrier_filter() -> Vec<u64> {
    let mut program = Program::new();
    for &call in FORBIDDEN.iter().chain(NOT_FOR_CARRIER).chain(CHOWN) {
        program.answer(call, &[], EPERM);
    }
    program.answer(numbers::SYS_clone, &[Test::HasAny(low(0), NEW_NAMESPACE)], EPERM);
    program.answer(numbers::SYS_clone3, &[], ENOSYS);
    program.finish()
}

/// Between rules, the accumulator holds the call's number.
struct Program(Vec<u64>);

impl Program {
    fn new() -> Self {
        Self(vec![
            statement(LOAD, 4),
            jump(IF_EQUAL, ARCHITECTURE, 1, 0),
            statement(RETURN, KILL),
            statement(LOAD, 0),
            jump(IF_AT_LEAST, FIRST_UNKNOWN, 0, 1),
            statement(RETURN, FAIL_WITH | ENOSYS.cast_unsigned()),
        ])
    }

    /// Makes `call` return `errno` without running, if all of `tests` hold.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "small constants")]
    fn answer(&mut self, call: i64, tests: &[Test], errno: i32) {
        // Built backwards, so that each jump knows how much it has to skip.
        let mut rule = vec![statement(RETURN, FAIL_WITH | errno.cast_unsigned())];
        for &test in tests {
            let skip = rule.len() as u8;
            let (Word(offset), jump) = match test {
                Test::Is(word, value) => (word, jump(IF_EQUAL, value, 0, skip)),
                Test::IsNot(word, value) => (word, jump(IF_EQUAL, value, skip, 0)),
                Test::HasAny(word, bits) => (word, jump(IF_ANY_BIT, bits, 0, skip)),
            };
            rule.extend([jump, statement(LOAD, offset)]);
        }
        rule.reverse();
        if !tests.is_empty() {
            rule.push(statement(LOAD, 0));
        }
        self.0.push(jump(IF_EQUAL, call as u32, 0, rule.len() as u8));
        self.0.extend(rule);
    }

    fn finish(mut self) -> Vec<u64> {
        self.0.push(statement(RETURN, ALLOW));
        self.0
    }
}

fn statement(code: u16, value: u32) -> u64 {
    jump(code, value, 0, 0)
}

/// A little-endian `struct sock_filter`.
fn jump(code: u16, value: u32, if_so: u8, if_not: u8) -> u64 {
    u64::from(code) | u64::from(if_so) << 16 | u64::from(if_not) << 24 | u64::from(value) << 32
}
