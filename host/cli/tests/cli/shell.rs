use std::{
    io::{Read, Write},
    process::Child,
};

use pty_process::{
    Size,
    blocking::{Command, Pty, open},
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::Signal,
    termios::{LocalModes, tcgetattr},
};

use crate::user::{SANDPLUG, User, eventually, send};

/// `sandplug sandbox shell` on a real terminal.
struct Shell {
    pty: Pty,
    child: Child,
}

impl Shell {
    fn open(user: &User) -> Self {
        let (pty, pts) = open().unwrap();
        pty.resize(Size::new(30, 100)).unwrap();
        let command = Command::new(SANDPLUG).args(["sandbox", "shell"]);
        let child = command.env("SANDPLUG_HOME", user.path("home")).spawn(pts).unwrap();
        let mut shell = Self { pty, child };
        eventually(|| shell.is_raw());
        shell.enter("stty size");
        shell.expect("30 100");
        shell
    }

    fn is_raw(&self) -> bool {
        let cooked = LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        !tcgetattr(&self.pty).unwrap().local_modes.intersects(cooked)
    }

    fn enter(&mut self, line: &str) {
        write!(self.pty, "{line}\r").unwrap();
    }

    fn expect(&mut self, wanted: &str) {
        let patience = Timespec { tv_sec: 120, tv_nsec: 0 };
        let mut seen = String::new();
        while !seen.contains(wanted) {
            let ready = poll(&mut [PollFd::new(&self.pty, PollFlags::IN)], Some(&patience));
            let mut byte = [0];
            let came = ready == Ok(1) && self.pty.read_exact(&mut byte).is_ok();
            assert!(came, "wanted {wanted:?}, but saw {seen:?}");
            seen.push(byte[0].into());
        }
    }
}

#[test]
fn the_shell_follows_resizes_takes_ctrl_c_and_restores_the_terminal() {
    let user = User::new();
    let mut shell = Shell::open(&user);

    shell.pty.resize(Size::new(50, 132)).unwrap();
    shell.enter(r#"until [ "$(stty size)" = "50 132" ]; do sleep 0.1; done; echo size$((1 + 1))"#);
    shell.expect("size2");

    shell.enter(&user.sleeper());
    eventually(|| user.sleeper_runs());
    shell.pty.write_all(b"\x03").unwrap();
    eventually(|| !user.sleeper_runs());
    shell.enter("echo status$?");
    shell.expect("status130");

    shell.enter("exit 5");
    assert_eq!(shell.child.wait().unwrap().code(), Some(5));
    assert!(!shell.is_raw());
    user.assert_nothing_is_left();
}

#[test]
fn a_signal_restores_the_terminal_and_leaves_nothing() {
    let user = User::new();
    let mut shell = Shell::open(&user);
    send(Signal::TERM, &shell.child);
    assert_eq!(shell.child.wait().unwrap().code(), Some(143));
    assert!(!shell.is_raw());
    user.assert_nothing_is_left();
}

#[test]
fn closing_the_terminal_leaves_nothing() {
    let user = User::new();
    let Shell { pty, mut child } = Shell::open(&user);
    drop(pty);
    assert!(!child.wait().unwrap().success());
    user.assert_nothing_is_left();
}

#[test]
fn a_shell_without_a_terminal_is_refused() {
    User::new().run(&["sandbox", "shell"]).assert_refused(2, &["sandbox exec"]);
}
