//! Putting a workspace to rest, and starting it afresh.

use sandplug_guest::{Result, tool};

use crate::{
    checkpoints,
    workspace::{self, Key, Workspace},
};

/// Freezes the sandbox and its processes. Any tool resumes it.
#[tool(read_only = false, destructive = false, idempotent, open_world = false, needs(Sandboxes))]
pub(crate) fn pause(workspace: Option<Key>) -> Result<()> {
    workspace::manage(workspace, Workspace::pause)
}

/// Runs a paused sandbox again.
#[tool(read_only = false, destructive = false, idempotent, open_world = false, needs(Sandboxes))]
pub(crate) fn resume(workspace: Option<Key>) -> Result<()> {
    workspace::manage(workspace, |workspace| {
        workspace.refuse_if_lent("resume")?;
        workspace.resume().map(drop)
    })
}

/// Destroys the sandbox and its checkpoints for good. The next tool starts an empty one.
#[tool(read_only = false, destructive, idempotent, open_world = false, needs(Sandboxes))]
pub(crate) fn reset(workspace: Option<Key>) -> Result<()> {
    workspace::manage(workspace, |workspace| {
        // In this order, since some providers hold on to a snapshot that a sandbox started from.
        workspace.empty()?;
        checkpoints::delete_all(workspace)
    })
}
