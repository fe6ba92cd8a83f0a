//! Interactive programs, on terminals that last between calls.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    num::NonZeroU16,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use sandplug_guest::{Failure, FailureKind, Result, Sandbox, json, tool};

use crate::{
    terminal::{Screen, Terminal},
    workspace::{self, Key},
};

const MAX_TERMINALS: usize = 32;
const DEFAULT_WAIT_MS: u32 = 500;

thread_local! {
    /// Those of every workspace, by id.
    static TERMINALS: RefCell<BTreeMap<String, Terminal>> = const { RefCell::new(BTreeMap::new()) };
}

#[json]
pub(crate) struct Opened {
    /// What `terminal_send` and `terminal_close` take.
    id: String,
}

/// Starts an interactive program on a terminal, for `terminal_send`.
#[tool(read_only = false, needs(Terminals))]
pub(crate) fn terminal_open(
    /// Its height.
    rows: NonZeroU16,
    /// Its width.
    cols: NonZeroU16,
    /// Default: bash.
    #[schemars(length(min = 1))]
    command: Option<String>,
    workspace: Option<Key>,
) -> Result<Opened> {
    // Never starts again, so that an old id never names a new terminal.
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);

    workspace::with(workspace, |sandbox| {
        TERMINALS.with_borrow_mut(|terminals| make_room(terminals, sandbox))?;
        let terminal = Terminal::open(sandbox, command, rows, cols)?;
        let id = format!("t{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
        TERMINALS.with_borrow_mut(|terminals| terminals.insert(id.clone(), terminal));
        Ok(Opened { id })
    })
}

/// Types into a terminal or resizes it, waits, and returns its new output.
#[tool(read_only = false, needs(Terminals))]
pub(crate) fn terminal_send(
    /// The terminal.
    id: String,
    /// `\n` is Enter, and `\u0003` is Ctrl-C.
    text: Option<String>,
    /// Its height.
    rows: Option<NonZeroU16>,
    /// Its width.
    cols: Option<NonZeroU16>,
    /// Default: 500.
    wait_ms: Option<u32>,
    /// Strips escape sequences.
    plain: Option<bool>,
    workspace: Option<Key>,
) -> Result<Screen> {
    with(workspace, &id, |terminal| {
        terminal.send(rows, cols, text)?;
        terminal.collect(Duration::from_millis(wait_ms.unwrap_or(DEFAULT_WAIT_MS).into()))?;
        Ok(terminal.take_screen(plain.unwrap_or_default()))
    })
}

/// Closes a terminal, and kills its programs.
#[tool(read_only = false, destructive, open_world = false, needs(Terminals))]
pub(crate) fn terminal_close(
    /// The terminal.
    id: String,
    workspace: Option<Key>,
) -> Result<()> {
    with(workspace, &id, Terminal::kill)?;
    TERMINALS.with_borrow_mut(|terminals| terminals.remove(&id));
    Ok(())
}

/// Runs a job on a terminal of a workspace's present sandbox, so not on one from before a rollback.
fn with<T>(key: Option<Key>, id: &str, job: impl FnOnce(&mut Terminal) -> Result<T>) -> Result<T> {
    workspace::with(key, |sandbox| {
        TERMINALS.with_borrow_mut(|terminals| {
            let terminal = terminals.get_mut(id).filter(|terminal| terminal.is_in(sandbox));
            job(terminal.ok_or_else(|| {
                let message = format!(
                    "this workspace has no terminal `{id:.64}`; `terminal_open` starts one"
                );
                Failure::new(FailureKind::NotFound, "terminal.not-found", message)
            })?)
        })
    })
}

fn make_room(terminals: &mut BTreeMap<String, Terminal>, sandbox: &Sandbox) -> Result<(), Failure> {
    terminals.retain(|_, terminal| terminal.is_in(sandbox) || !terminal.has_lost_its_sandbox());
    if terminals.len() >= MAX_TERMINALS {
        terminals.retain(|_, terminal| !terminal.has_exited());
    }
    if terminals.len() >= MAX_TERMINALS {
        let open = terminals.keys().cloned().collect::<Vec<_>>().join(", ");
        let message = format!("too many terminals are open ({open}); use `terminal_close`");
        return Err(Failure::new(FailureKind::Limit, "terminal.too-many", message));
    }
    Ok(())
}
