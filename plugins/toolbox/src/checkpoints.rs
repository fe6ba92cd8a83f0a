//! Saving a workspace's files, and going back to them.

use std::time::UNIX_EPOCH;

use sandplug_guest::{
    Failure, FailureKind, Result, Sandbox, SnapshotOptions, json, snapshots, tool,
};

use crate::workspace::{self, Key, Workspace};

#[json]
pub(crate) struct Saved {
    /// What `rollback` and `delete_checkpoint` take.
    checkpoint: String,
}

/// Saves all of the sandbox's files as they are now, for `rollback`. Processes are not saved.
#[tool]
pub(crate) fn checkpoint(workspace: Option<Key>) -> Result<Saved> {
    workspace::manage(workspace, |workspace| {
        workspace.refuse_if_lent("take a checkpoint of")?;
        // From the clock, so that ids sort by age and an old one never names a new checkpoint.
        let id = format!("c{:x}", UNIX_EPOCH.elapsed()?.as_micros());
        let options = SnapshotOptions::new().name(snapshot_name(workspace, &id)).memory(false);
        let options = options.kept(workspace.key().is_some());
        workspace.running()?.snapshot(&options).map_err(advise)?;
        Ok(Saved { checkpoint: id })
    })
}

/// Puts all of the sandbox's files back as they were at a checkpoint.
///
/// Its processes and terminals end, and changes that no checkpoint holds are lost. Every
/// checkpoint stays, so you can come back again, or go forward to a later one.
#[tool]
pub(crate) fn rollback(
    /// From `checkpoint` or `list_checkpoints`.
    checkpoint: String,
    workspace: Option<Key>,
) -> Result<()> {
    workspace::manage(workspace, |workspace| {
        workspace.refuse_if_lent("roll back")?;
        workspace.replace(Sandbox::options().snapshot(find(workspace, &checkpoint)?)).map(drop)
    })
}

#[json]
pub(crate) struct Checkpoints {
    /// Oldest first.
    checkpoints: Vec<String>,
}

/// Lists the workspace's checkpoints.
#[tool]
pub(crate) fn list_checkpoints(workspace: Option<Key>) -> Result<Checkpoints> {
    workspace::manage(workspace, |workspace| Ok(Checkpoints { checkpoints: ids(workspace)? }))
}

/// Deletes a checkpoint, which makes room for another. The sandbox's files do not change.
#[tool]
pub(crate) fn delete_checkpoint(
    /// From `checkpoint` or `list_checkpoints`.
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
