//! Putting a workspace to rest, and starting it afresh.

use sandplug_guest::{Result, tool};

use crate::{
    checkpoints,
    workspace::{self, Key, Workspace},
};

/// Freezes the sandbox with its files, processes and terminals, so that it uses no processor.
///
/// Any tool that works in it resumes it.
#[tool]
pub(crate) fn pause(workspace: Option<Key>) -> Result<()> {
    workspace::manage(workspace, Workspace::pause)
}

/// Runs a paused sandbox again, from where it was. One that is running is left alone.
#[tool]
pub(crate) fn resume(workspace: Option<Key>) -> Result<()> {
    workspace::manage(workspace, |workspace| {
        workspace.refuse_if_lent("resume")?;
        workspace.resume().map(drop)
    })
}

/// Destroys the sandbox with all of its files, processes, terminals and checkpoints, for good.
///
/// The next tool starts in an empty one. Use this once a tool has said that the sandbox is lost,
/// or to give up a kept workspace.
#[tool]
pub(crate) fn reset(workspace: Option<Key>) -> Result<()> {
    workspace::manage(workspace, |workspace| {
        // In this order, since some providers hold on to a snapshot that a sandbox started from.
        workspace.empty()?;
        checkpoints::delete_all(workspace)
    })
}
