//! One terminal, and the output that it has yet to return.

use std::{
    io::Write,
    mem,
    num::NonZeroU16,
    time::{Duration, Instant},
};

use anstream::adapter::StripBytes;
use model_tools::{ResultSize, fitting_start, signal_name};
use sandplug_guest::{
    ExitStatus, Failure, FailureKind, Process, ProcessEvent, Result, Sandbox, TerminalOptions, json,
};

use crate::text::split_unfinished;

#[json]
#[derive(Default)]
pub(crate) struct Screen {
    /// What it wrote since the last call, with echoed input.
    output: String,
    /// Null while it runs, or if it was killed.
    exit_code: Option<i32>,
    /// Present if a signal killed it, such as `SIGSEGV`.
    #[serde(skip_serializing_if = "Option::is_none")]
    signal: Option<String>,
    /// Whether it has ended, and all of its output has been returned.
    exited: bool,
    /// Whether `output` reached its limit. Call again for the rest.
    truncated: bool,
    /// How much output was lost because it went unread for too long.
    dropped_bytes: u64,
    /// Present if the connection to the sandbox broke, so that output may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
}

pub(crate) struct Terminal {
    sandbox: Sandbox,
    process: Process,
    rows: NonZeroU16,
    cols: NonZeroU16,
    /// The most output in one result.
    capacity: usize,
    unread: Unread,
    /// It sees all output, since a sequence may lie across two calls.
    escapes: StripBytes,
    exit: Option<ExitStatus>,
}

/// Kept with the terminal, so that a cancelled call or a split character loses nothing.
#[derive(Default)]
struct Unread {
    bytes: Vec<u8>,
    dropped_bytes: u64,
    interrupted: bool,
}

impl Terminal {
    pub(crate) fn open(
        sandbox: &Sandbox,
        script: Option<String>,
        rows: NonZeroU16,
        cols: NonZeroU16,
    ) -> Result<Self, Failure> {
        let command = model_tools::shell(sandbox, script);
        let fullest =
            Screen { signal: Some(String::new()), interrupted: true, ..Screen::default() };
        let capacity = ResultSize::as_set()?.room_beside(&fullest);
        let process = command.spawn_terminal(TerminalOptions::new(rows.get(), cols.get()))?;
        let (sandbox, unread, escapes) = (sandbox.clone(), Unread::default(), StripBytes::new());
        Ok(Self { sandbox, process, rows, cols, capacity, unread, escapes, exit: None })
    }

    pub(crate) fn is_in(&self, sandbox: &Sandbox) -> bool {
        self.sandbox.id() == sandbox.id()
    }

    pub(crate) fn has_lost_its_sandbox(&self) -> bool {
        self.sandbox.info().is_err_and(|failure| failure.kind() == FailureKind::Gone)
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    pub(crate) fn kill(&mut self) -> Result<()> {
        self.reconnect()?;
        if !self.has_exited() {
            self.process.kill()?;
        }
        Ok(())
    }

    pub(crate) fn send(
        &mut self,
        rows: Option<NonZeroU16>,
        cols: Option<NonZeroU16>,
        text: Option<String>,
    ) -> Result<()> {
        self.reconnect()?;
        if !self.has_exited()
            && let Err(error) = self.resize(rows, cols).and_then(|()| self.type_in(text))
        {
            // A program that has ended takes nothing more, but its last words still matter.
            self.process.wait_timeout(Duration::from_secs(1))?.ok_or(error)?;
        }
        Ok(())
    }

    /// Attaches again if the connection has ended, as a pause or a checkpoint can make it.
    fn reconnect(&mut self) -> Result<(), Failure> {
        match self.collect(Duration::ZERO) {
            Err(failure) if failure.kind() != FailureKind::Cancelled => {}
            connected => return connected,
        }
        self.unread.interrupted = true;
        match self.sandbox.attach_terminal(&self.process.id()) {
            Err(failure) if failure.kind() == FailureKind::NotFound => {
                self.exit = Some(ExitStatus { code: None, signal: None, timed_out: false });
            }
            process => self.process = process?,
        }
        Ok(())
    }

    fn resize(&mut self, rows: Option<NonZeroU16>, cols: Option<NonZeroU16>) -> Result<()> {
        if rows.is_some() || cols.is_some() {
            (self.rows, self.cols) = (rows.unwrap_or(self.rows), cols.unwrap_or(self.cols));
            self.process.resize(self.rows.get(), self.cols.get())?;
        }
        Ok(())
    }

    fn type_in(&mut self, text: Option<String>) -> Result<()> {
        Ok(self.process.write_all(text.unwrap_or_default().as_bytes())?)
    }

    fn room(&self) -> u32 {
        self.capacity.saturating_sub(self.unread.bytes.len()).try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn collect(&mut self, wait: Duration) -> Result<(), Failure> {
        let start = Instant::now();
        while self.exit.is_none() && self.room() > 0 {
            let left = wait.saturating_sub(start.elapsed());
            match self.process.next_event_timeout(self.room(), left)? {
                None => break,
                Some(ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes)) => {
                    self.unread.bytes.extend(bytes);
                }
                Some(ProcessEvent::Dropped(bytes)) => self.unread.dropped_bytes += bytes,
                Some(ProcessEvent::Interrupted) => self.unread.interrupted = true,
                Some(ProcessEvent::Exited(status)) => self.exit = Some(status),
            }
        }
        Ok(())
    }

    pub(crate) fn take_screen(&mut self, is_plain: bool) -> Screen {
        let is_full = self.room() == 0;
        let Unread { mut bytes, dropped_bytes, interrupted } = mem::take(&mut self.unread);
        let whole = if self.exit.is_none() { split_unfinished(&bytes).0 } else { &bytes };
        let count = fitting_start(whole, self.capacity);
        let truncated = is_full || count < whole.len();
        self.unread.bytes = bytes.split_off(count);

        let output = String::from_utf8_lossy(&bytes).into_owned();
        let stripped: Vec<_> =
            self.escapes.strip_next(output.as_bytes()).flatten().copied().collect();
        let exit = self.exit.filter(|_| !truncated);
        Screen {
            output: if is_plain { as_shown(&String::from_utf8_lossy(&stripped)) } else { output },
            exit_code: exit.and_then(|status| status.code),
            signal: exit.and_then(signal_name),
            exited: exit.is_some(),
            truncated,
            dropped_bytes,
            interrupted,
        }
    }
}

/// Of a line that was written over, as a progress bar is, keeps the last version.
fn as_shown(text: &str) -> String {
    let last_version = |line| str::rsplit(line, '\r').find(|it| !it.is_empty()).unwrap_or_default();
    text.split('\n').map(last_version).collect::<Vec<_>>().join("\n")
}
