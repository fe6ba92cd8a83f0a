//! Running processes, their output and their ends.

use bytes::Bytes;

use crate::{Command, session};

/// A signal for a process and its children, with its Linux number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// SIGHUP.
    Hangup = 1,
    /// SIGINT.
    Interrupt = 2,
    /// SIGQUIT.
    Quit = 3,
    /// SIGKILL.
    Kill = 9,
    /// SIGUSR1.
    User1 = 10,
    /// SIGUSR2.
    User2 = 12,
    /// SIGTERM.
    Terminate = 15,
}

/// A running process.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProcessInfo {
    /// An opaque id.
    pub id: String,
    /// Its [`Command::argv`].
    pub argv: Vec<String>,
    /// Whether it runs on a terminal.
    pub terminal: bool,
    /// The shell session that it runs in.
    pub session: Option<String>,
}

impl ProcessInfo {
    /// Describes a process.
    pub fn new(id: impl Into<String>, argv: Vec<String>, terminal: bool) -> Self {
        let (session, argv) = match session::recognise(&argv) {
            Some((session, script)) => {
                let argv = Command::shell(script).argv().into_iter().map(Into::into).collect();
                (Some(session.into()), argv)
            }
            None => (None, argv),
        };
        Self { id: id.into(), argv, terminal, session }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExitStatus {
    /// Absent if it was killed.
    pub code: Option<i32>,
    /// The Linux number of the signal that killed it, if known.
    pub signal: Option<i32>,
    /// Whether its timeout killed it.
    pub timed_out: bool,
}

impl ExitStatus {
    /// Whether it exited with 0.
    pub fn success(self) -> bool {
        self.code == Some(0)
    }
}

/// What a finished process wrote.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Standard output, or all of a terminal's output.
    pub stdout: Vec<u8>,
    /// Standard error.
    pub stderr: Vec<u8>,
    /// How much output there was no room to keep.
    pub dropped_bytes: u64,
    /// Whether the connection broke on the way, so that an unknown amount may be missing.
    pub interrupted: bool,
}

/// The next thing that a process did. Chunks can end in the middle of a character.
///
/// The WIT mirrors this list, so it never grows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProcessEvent {
    /// Bytes from standard output, or from a terminal.
    Stdout(Bytes),
    /// Bytes from standard error.
    Stderr(Bytes),
    /// This many bytes were dropped here, because nobody read for too long.
    Dropped(u64),
    /// The connection broke here and was restored. Output may be missing.
    Interrupted,
    /// It ended, and all of its output has been read.
    Exited(ExitStatus),
}
