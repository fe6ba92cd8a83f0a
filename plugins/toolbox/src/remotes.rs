//! Moving commits between the sandbox and a server, which the policy's `[network]` must allow.

use std::num::NonZeroU32;

use sandplug_guest::{Result, git::Transfer, json, tool};

use crate::{git::Repository, workspace::Key};

/// The name of a secret to log in with, as the user has set it up. Never a password itself.
#[json]
pub(crate) struct Secret(String);

fn transfer(branch: Option<String>, secret: Option<Secret>) -> Transfer {
    let transfer = branch.into_iter().fold(Transfer::new(), Transfer::branch);
    secret.into_iter().fold(transfer, |transfer, Secret(name)| transfer.secret(name))
}

/// Clones a repository into a folder of the sandbox that is missing or empty.
#[tool]
pub(crate) fn git_clone(
    /// With no user or password in it.
    url: String,
    path: Repository,
    /// The branch to check out. Default: the server's own.
    branch: Option<String>,
    /// Fetches only this many of the newest commits. Default: all.
    depth: Option<NonZeroU32>,
    secret: Option<Secret>,
    workspace: Option<Key>,
) -> Result<()> {
    let depth = depth.map(NonZeroU32::get);
    let transfer = depth.into_iter().fold(transfer(branch, secret), Transfer::depth);
    path.with(workspace, |git| git.clone_from(&url, &transfer))
}

/// Fetches commits and merges them. After a conflict, `git_status` names the files.
#[tool]
pub(crate) fn git_pull(
    path: Repository,
    /// A branch of `origin`. Default: the one that the current branch follows.
    branch: Option<String>,
    secret: Option<Secret>,
    workspace: Option<Key>,
) -> Result<()> {
    path.with(workspace, |git| git.pull(&transfer(branch, secret)))
}

/// Sends a branch's commits, and never by force.
#[tool]
pub(crate) fn git_push(
    path: Repository,
    /// Sends this branch to `origin`, and has it follow there. Default: the current one, to the
    /// branch that it follows.
    branch: Option<String>,
    secret: Option<Secret>,
    workspace: Option<Key>,
) -> Result<()> {
    let is_named = branch.is_some();
    let transfer = transfer(branch, secret);
    let transfer = if is_named { transfer.set_upstream() } else { transfer };
    path.with(workspace, |git| git.push(&transfer))
}
