//! The user's own terminal.

use std::{
    env,
    io::{self, IsTerminal},
};

use crossterm::terminal;
use sandplug::sandbox::{Command, Process, Terminal, TerminalSize};

use crate::exit::{Result, Stop};

/// An interactive shell on a terminal like this one.
pub(super) fn shell() -> Result<Command> {
    if !io::stdin().is_terminal() {
        return Err(Stop::usage(
            "a shell needs a terminal; for a script, use `sandbox exec -- bash`",
        ));
    }
    let TerminalSize { rows, cols } = size();
    let kind = env::var("TERM").unwrap_or_else(|_| "xterm-256color".into());
    Ok(Command::new(["bash"]).env("TERM", kind).terminal(Terminal::new(rows, cols)))
}

fn size() -> TerminalSize {
    let known = terminal::size().ok().filter(|&(cols, rows)| cols > 0 && rows > 0);
    let (cols, rows) = known.unwrap_or((80, 24));
    TerminalSize { rows, cols }
}

/// Keeps the process's terminal the size of this one.
pub(super) async fn follow_size(process: &Process) -> Result {
    #[cfg(unix)]
    let mut changes = {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::window_change()).map_err(|error| unusable(&error))?
    };
    let mut sent = None;
    loop {
        let size = size();
        if sent.replace(size) != Some(size) {
            // It fails once the process has ended, which is reported with its output.
            let _ = process.resize(size).await;
        }
        #[cfg(unix)]
        changes.recv().await;
        #[cfg(not(unix))]
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
    }
}

/// Passes every key on, Ctrl-C included, until it is dropped.
pub(super) struct RawMode(());

impl RawMode {
    pub(super) fn enter() -> Result<Self> {
        terminal::enable_raw_mode().map(Self).map_err(|error| unusable(&error))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = terminal::disable_raw_mode();
    }
}

fn unusable(error: &io::Error) -> Stop {
    Stop::failed(format!("cannot use this terminal: {error}"))
}
