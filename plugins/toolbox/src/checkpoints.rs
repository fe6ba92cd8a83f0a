//! Saving a workspace's files, and going back to them.

use std::time::UNIX_EPOCH;

use model_tools::{NEEDS_MEMORY, ResultSize, end_processes, fitting_items};
use sandplug_guest::{
    Failure, FailureKind, Result, Sandbox, SnapshotOptions, json, snapshots, tool,
};

use crate::workspace::{self, Key, Workspace};

/// Ends the id of a checkpoint that holds processes too, since the provider would take no other.
const WITH_MEMORY: char = 'm';

#[json]
pub(crate) struct Saved {
    /// What `rollback` and `delete_checkpoint` take.
    checkpoint: String,
}

/// Saves all files for `rollback`, but no processes.
#[tool(read_only = false, destructive = false, open_world = false, needs(Snapshots))]
pub(crate) fn checkpoint(workspace: Option<Key>) -> Result<Saved> {
    workspace::manage(workspace, |workspace| {
        workspace.refuse_if_lent("take a checkpoint of")?;
        // From the clock, so that ids sort by age and an old one never names a new checkpoint.
        let mut id = format!("c{:x}", UNIX_EPOCH.elapsed()?.as_micros());
        let sandbox = workspace.running()?;
        let save = |id: &str| {
            let options = SnapshotOptions::new().name(snapshot_name(workspace, id));
            sandbox.snapshot(
                &options.memory(id.ends_with(WITH_MEMORY)).kept(workspace.key().is_some()),
            )
        };
        match save(&id) {
            Err(failure) if failure.code() == NEEDS_MEMORY => {
                id.push(WITH_MEMORY);
                save(&id)
            }
            saved => saved,
        }
        .map_err(advise)?;
        Ok(Saved { checkpoint: id })
    })
}

/// Puts all files back as at a checkpoint, and ends all processes. Checkpoints stay.
#[tool(read_only = false, destructive, idempotent, open_world = false, needs(Snapshots))]
pub(crate) fn rollback(
    /// Its id.
    checkpoint: String,
    workspace: Option<Key>,
) -> Result<()> {
    workspace::manage(workspace, |workspace| {
        workspace.refuse_if_lent("roll back")?;
        let options = Sandbox::options().snapshot(find(workspace, &checkpoint)?);
        let has_processes = checkpoint.ends_with(WITH_MEMORY);
        workspace
            .replace(options, |new| if has_processes { end_processes(new) } else { Ok(()) })
            .map(drop)
    })
}

#[json]
pub(crate) struct Checkpoints {
    /// Oldest first.
    checkpoints: Vec<String>,
    /// Present if there are older ones than these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

/// Lists the checkpoints, oldest first.
#[tool(read_only, open_world = false, needs(Snapshots))]
pub(crate) fn list_checkpoints(workspace: Option<Key>) -> Result<Checkpoints> {
    let mut newest_first = workspace::manage(workspace, |workspace| Ok(ids(workspace)?))?;
    newest_first.reverse();
    Ok(ResultSize::as_set()?.fill(|room| {
        let checkpoints: Vec<_> = fitting_items(&newest_first, room).into_iter().rev().collect();
        Checkpoints { truncated: checkpoints.len() < newest_first.len(), checkpoints }
    }))
}

/// Deletes a checkpoint, to make room for another.
#[tool(read_only = false, destructive, open_world = false, needs(Snapshots))]
pub(crate) fn delete_checkpoint(
    /// Its id.
    checkpoint: String,
    workspace: Option<Key>,
) -> Result<()> {
    workspace::manage(workspace, |workspace| {
        Ok(snapshots::delete(&find(workspace, &checkpoint)?).map_err(advise)?)
    })
}

pub(crate) fn delete_all(workspace: &Workspace) -> Result<()> {
    let ids = match ids(workspace) {
        // A policy that grants no snapshots has let none be taken.
        Err(failure) if failure.kind() == FailureKind::Denied => return Ok(()),
        ids => ids?,
    };
    Ok(ids.iter().try_for_each(|id| snapshots::delete(&snapshot_name(workspace, id)))?)
}

/// An id has no space in it and a key is never empty, so no two workspaces share a name.
fn snapshot_name(workspace: &Workspace, id: &str) -> String {
    format!("v1 {id} {}", workspace.key().unwrap_or_default())
}

fn ids(workspace: &Workspace) -> Result<Vec<String>, Failure> {
    let id_in = |name: &String| {
        let id = name.split(' ').nth(1)?;
        (*name == snapshot_name(workspace, id)).then(|| id.to_owned())
    };
    Ok(snapshots::list()?.iter().filter_map(id_in).collect())
}

/// The snapshot of a checkpoint that the caller named.
fn find(workspace: &Workspace, id: &str) -> Result<String, Failure> {
    if ids(workspace)?.iter().any(|known| known == id) {
        return Ok(snapshot_name(workspace, id));
    }
    let message = format!("this workspace has no checkpoint `{id:.64}`; see `list_checkpoints`");
    Err(Failure::new(FailureKind::NotFound, "checkpoint.not-found", message))
}

fn advise(failure: Failure) -> Failure {
    let message = match failure.code() {
        "policy.snapshots.max-live" | "policy.kept.snapshots" => {
            format!("cannot add a checkpoint; `delete_checkpoint` makes room: {failure}")
        }
        "snapshot.in-use" => "this provider needs the checkpoint that the workspace was last \
                              rolled back to; delete another"
            .into(),
        _ => return failure,
    };
    Failure::new(failure.kind(), failure.code(), message)
}
