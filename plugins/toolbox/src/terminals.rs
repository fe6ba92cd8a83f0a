//! Interactive programs, on terminals that last between calls.

use std::{
    collections::BTreeMap,
    io::Write,
    mem,
    num::NonZeroU16,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use sandplug_guest::{
    ExitStatus, Failure, FailureKind, Process, ProcessEvent, Result, TerminalOptions, json, tool,
};

use crate::{text::split_unfinished, workspace};

const MAX_TERMINALS: usize = 32;
const MAX_OUTPUT_BYTES: u32 = 256 << 10;
const DEFAULT_WAIT_MS: u32 = 500;

#[json]
pub(crate) struct Opened {
    /// What `terminal_send` and `terminal_close` take.
    id: String,
}

/// Starts an interactive program on a new terminal in the sandbox: a shell, a REPL, a server.
///
/// Type into it and read from it with `terminal_send`. For a command that just runs and ends,
/// `exec` is simpler.
#[tool]
pub(crate) fn terminal_open(
    /// Its height in characters, such as 24.
    rows: NonZeroU16,
    /// Its width in characters, such as 80.
    cols: NonZeroU16,
    /// A bash command to run. Default: an interactive bash.
    command: Option<String>,
) -> Result<Opened> {
    // Outlives a reset, so that an old id never names a new terminal.
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);

    workspace::with(|workspace| {
        workspace.terminals.make_room()?;
        let command = match command {
            Some(script) => workspace.sandbox.shell(script),
            None => workspace.sandbox.command("bash"),
        };
        let process = command.spawn_terminal(TerminalOptions::new(rows.get(), cols.get()))?;
        let id = format!("t{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let terminal = Terminal { process, rows, cols, unread: Unread::default(), exit: None };
        workspace.terminals.0.insert(id.clone(), terminal);
        Ok(Opened { id })
    })
}

#[json]
pub(crate) struct Screen {
    /// What it wrote since the last call, with echoed input and escape sequences.
    output: String,
    /// Null while it runs, or if it was killed.
    exit_code: Option<i32>,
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

/// Types into a terminal or resizes it, waits, and returns what it has written since the last call.
///
/// With only `id`, it just reads.
#[tool]
pub(crate) fn terminal_send(
    /// From `terminal_open`.
    id: String,
    /// The keys to type. End with `\n` to press Enter; `\u0003` is Ctrl-C and `\u0004` is Ctrl-D.
    text: Option<String>,
    /// A new height.
    rows: Option<NonZeroU16>,
    /// A new width.
    cols: Option<NonZeroU16>,
    /// How many milliseconds to collect output for, unless the program ends first. Default: 500.
    wait_ms: Option<u32>,
) -> Result<Screen> {
    workspace::with(|workspace| {
        let terminal = workspace.terminals.get(&id)?;
        if let Err(error) = terminal.resize(rows, cols).and_then(|()| terminal.type_in(text)) {
            // A program that has ended takes nothing more, but its last words still matter.
            terminal.process.wait_timeout(Duration::from_secs(1))?.ok_or(error)?;
        }
        terminal.collect(Duration::from_millis(wait_ms.unwrap_or(DEFAULT_WAIT_MS).into()))?;
        Ok(terminal.take_screen())
    })
}

/// Closes a terminal, and kills its program with all of its children.
#[tool]
pub(crate) fn terminal_close(
    /// From `terminal_open`.
    id: String,
) -> Result<()> {
    workspace::with(|workspace| {
        workspace.terminals.get(&id)?.process.kill()?;
        workspace.terminals.0.remove(&id);
        Ok(())
    })
}

#[derive(Default)]
pub(crate) struct Terminals(BTreeMap<String, Terminal>);

impl Terminals {
    fn get(&mut self, id: &str) -> Result<&mut Terminal, Failure> {
        self.0.get_mut(id).ok_or_else(|| {
            let message = format!("there is no terminal `{id:.64}`; `terminal_open` starts one");
            Failure::new(FailureKind::NotFound, "terminal.not-found", message)
        })
    }

    fn make_room(&mut self) -> Result<(), Failure> {
        if self.0.len() >= MAX_TERMINALS {
            self.0.retain(|_, terminal| terminal.exit.is_none());
        }
        if self.0.len() >= MAX_TERMINALS {
            let open = self.0.keys().cloned().collect::<Vec<_>>().join(", ");
            let message = format!("too many terminals are open ({open}); use `terminal_close`");
            return Err(Failure::new(FailureKind::Limit, "terminal.too-many", message));
        }
        Ok(())
    }
}

struct Terminal {
    process: Process,
    rows: NonZeroU16,
    cols: NonZeroU16,
    unread: Unread,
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
        MAX_OUTPUT_BYTES.saturating_sub(self.unread.bytes.len().try_into().unwrap_or(u32::MAX))
    }

    fn collect(&mut self, wait: Duration) -> Result<(), Failure> {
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

    fn take_screen(&mut self) -> Screen {
        let truncated = self.room() == 0;
        let Unread { mut bytes, dropped_bytes, interrupted } = mem::take(&mut self.unread);
        if self.exit.is_none() {
            self.unread.bytes = bytes.split_off(split_unfinished(&bytes).0.len());
        }
        Screen {
            output: String::from_utf8_lossy(&bytes).into_owned(),
            exit_code: self.exit.and_then(|status| status.code),
            exited: self.exit.is_some(),
            truncated,
            dropped_bytes,
            interrupted,
        }
    }
}
