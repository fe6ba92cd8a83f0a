//! Running a command, and saying how it went.

use std::io::{self, Write};

use sandplug_guest::{Command, ExitStatus, Failure, Process, ProcessEvent, Sandbox, json};

use crate::{Excerpt, render_all};

/// A model can't leave a pager or an editor, and a crash would lose what Python has held back.
const VARIABLES: [(&str, &str); 8] = [
    ("EDITOR", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("PAGER", "cat"),
    ("PYTHONUNBUFFERED", "1"),
    ("SYSTEMD_PAGER", "cat"),
    ("VISUAL", "true"),
];
/// Linux's, from 1.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
                       STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// A model's script or, with none, an interactive bash.
pub fn shell(sandbox: &Sandbox, script: impl Into<Option<String>>) -> Command {
    let mut command = script.into().map_or_else(|| sandbox.command("bash"), |it| sandbox.shell(it));
    command.envs(VARIABLES);
    command
}

/// Runs a command to its end, and keeps enough of its output to fill `room`.
pub fn run(command: &Command, room: usize) -> Result<Finished, Failure> {
    finish(&command.spawn()?, room)
}

/// Like [`run`], for one that has started.
pub fn finish(process: &Process, room: usize) -> Result<Finished, Failure> {
    follow(process, room, |_| {})
}

/// Like [`run`], and shows all of the output as it comes.
pub fn run_live(command: &Command, room: usize) -> Result<Finished, Failure> {
    // An embedder that has stopped watching still gets its result.
    let show =
        |screen: &mut dyn Write, bytes: &[u8]| drop(screen.write_all(bytes).and(screen.flush()));
    follow(&command.spawn()?, room, |event| match event {
        ProcessEvent::Stdout(bytes) => show(&mut io::stdout(), bytes),
        ProcessEvent::Stderr(bytes) => show(&mut io::stderr(), bytes),
        _ => {}
    })
}

fn follow(
    process: &Process,
    room: usize,
    observe: impl Fn(&ProcessEvent),
) -> Result<Finished, Failure> {
    let mut output = Capture::new(room);
    loop {
        let event = process.next_event()?;
        observe(&event);
        if let Some(status) = output.record(event) {
            return Ok(Finished { status, output });
        }
    }
}

/// What a process has written so far.
#[derive(Debug)]
pub struct Capture {
    stdout: Excerpt,
    stderr: Excerpt,
    /// What the host had no room for.
    lost_bytes: u64,
    interrupted: bool,
}

impl Capture {
    /// Keeps enough to fill `room`.
    pub fn new(room: usize) -> Self {
        let [stdout, stderr] = [room; 2].map(Excerpt::new);
        Self { stdout, stderr, lost_bytes: 0, interrupted: false }
    }

    /// Returns how the process ended, if that is the event.
    pub fn record(&mut self, event: ProcessEvent) -> Option<ExitStatus> {
        match event {
            ProcessEvent::Stdout(bytes) => self.stdout.push(&bytes),
            ProcessEvent::Stderr(bytes) => self.stderr.push(&bytes),
            ProcessEvent::Dropped(bytes) => self.lost_bytes += bytes,
            ProcessEvent::Interrupted => self.interrupted = true,
            ProcessEvent::Exited(status) => return Some(status),
        }
        None
    }
}

/// A process that has ended.
#[derive(Debug)]
pub struct Finished {
    /// How.
    pub status: ExitStatus,
    /// What it wrote.
    pub output: Capture,
}

/// How a command went.
#[json]
#[derive(Debug)]
pub struct Outcome {
    /// Null if the command was killed.
    pub exit_code: Option<i32>,
    /// Present if a signal killed it before its timeout, such as `SIGSEGV`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// Whether `timeout_ms` killed it.
    pub timed_out: bool,
    /// If it is too long, its start and its end.
    pub stdout: String,
    /// Likewise.
    pub stderr: String,
    /// How much output is left out. With `interrupted`, it is at least this much.
    pub dropped_bytes: u64,
    /// Present if the connection to the sandbox broke, so that output may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

impl Finished {
    /// Its outcome, whose two streams share `room`.
    pub fn outcome(&self, room: usize) -> Outcome {
        self.outcome_with(&mut render_all(&self.streams(), room).into_iter())
    }

    /// The outcomes of several, whose streams all share `room`.
    pub fn outcomes(all: &[&Self], room: usize) -> Vec<Outcome> {
        let streams: Vec<_> = all.iter().flat_map(|it| it.streams()).collect();
        let mut texts = render_all(&streams, room).into_iter();
        all.iter().map(|it| it.outcome_with(&mut texts)).collect()
    }

    fn streams(&self) -> [&Excerpt; 2] {
        [&self.output.stdout, &self.output.stderr]
    }

    fn outcome_with(&self, texts: &mut impl Iterator<Item = (String, u64)>) -> Outcome {
        let [(stdout, cut_stdout), (stderr, cut_stderr)] =
            [(); 2].map(|()| texts.next().unwrap_or_default());
        Outcome {
            exit_code: self.status.code,
            signal: signal_name(self.status),
            timed_out: self.status.timed_out,
            stdout,
            stderr,
            dropped_bytes: self.output.lost_bytes + cut_stdout + cut_stderr,
            interrupted: self.output.interrupted,
        }
    }
}

impl Outcome {
    /// How it ended, in a few words.
    pub fn ending(&self) -> String {
        match (self.exit_code, &self.signal) {
            (Some(code), _) => format!("exit code {code}"),
            (None, Some(signal)) => format!("killed by {signal}"),
            (None, None) => if self.timed_out { "timed out" } else { "killed" }.into(),
        }
    }
}

/// The signal that killed a process, unless its timeout did.
pub fn signal_name(status: ExitStatus) -> Option<String> {
    let number = status.signal.filter(|_| !status.timed_out)?;
    let name = (1..).zip(SIGNALS.split(' ')).find(|&(known, _)| known == number);
    Some(name.map_or_else(|| format!("SIG{number}"), |(_, name)| format!("SIG{name}")))
}
