//! Reaching a web server in the sandbox.

use std::{collections::BTreeMap, num::NonZeroU16, time::Duration};

use sandplug_guest::{Failure, FailureKind, Result, json, tool};

use crate::workspace::{self, Key};

const DEFAULT_WAIT_MS: u32 = 30_000;

#[json]
pub(crate) struct Preview {
    /// Where HTTP and WebSocket requests reach the server, with no slash at the end.
    url: String,
    /// What every request must carry. They hold a secret: whoever has them can reach the server.
    headers: BTreeMap<String, String>,
}

/// Waits for a server that `exec` left in the background, and returns a URL for it.
#[tool(read_only = false, destructive = false, idempotent, open_world = false, needs(Ports))]
pub(crate) fn preview(
    /// Its TCP port.
    port: NonZeroU16,
    /// Default: 30000.
    wait_ms: Option<u32>,
    workspace: Option<Key>,
) -> Result<Preview> {
    let wait = Duration::from_millis(wait_ms.unwrap_or(DEFAULT_WAIT_MS).into());
    workspace::with(workspace, |sandbox| {
        let ports = sandbox.ports();
        // First, so that a port that is reserved fails at once.
        let way = ports.url(port.get())?;
        if !ports.wait(port.get(), wait)? {
            let message = format!(
                "nothing listens on port {port} (ports in use: {:?}); \
                 read the server's output, or raise `wait_ms`",
                ports.list()?
            );
            return Err(Failure::new(FailureKind::Timeout, "port.not-listening", message).into());
        }
        Ok(Preview { url: way.url, headers: way.headers.into_iter().collect() })
    })
}
