//! Doing without snapshots of files alone, which some accounts lack.

use sandplug_guest::{Failure, Sandbox};

/// The code with which such a snapshot is refused.
pub const NEEDS_MEMORY: &str = "snapshots.without-memory";

/// Ends all that runs in a sandbox, daemons too, and keeps its files.
pub fn end_processes(sandbox: &Sandbox) -> Result<(), Failure> {
    sandbox.stop().and_then(|()| sandbox.resume())
}
