//! Moving commits between the sandbox and a server, which the policy's `[network]` must allow.

use std::num::NonZeroU32;

use sandplug_guest::{Result, git::Transfer, json, tool};

use crate::{git::Repository, workspace::Key};

/// A secret's name, never its value.
#[json]
#[schemars(extend("minLength" = 1))]
pub(crate) struct Secret(String);

fn transfer(branch: Option<String>, secret: Option<Secret>) -> Transfer {
    let transfer = branch.into_iter().fold(Transfer::new(), Transfer::branch);
    secret.into_iter().fold(transfer, |transfer, Secret(name)| transfer.secret(name))
}

/// Clones a repository into a missing or empty folder.
#[tool(read_only = false, destructive = false, needs(Processes))]
pub(crate) fn git_clone(
    /// With no login.
    url: String,
    path: Repository,
    /// Its name.
    #[schemars(length(min = 1))]
    branch: Option<String>,
    /// Newest commits.
    depth: Option<NonZeroU32>,
    secret: Option<Secret>,
    workspace: Option<Key>,
) -> Result<()> {
    let depth = depth.map(NonZeroU32::get);
    let transfer = depth.into_iter().fold(transfer(branch, secret), Transfer::depth);
    path.with(workspace, |git| git.clone_from(&url, &transfer))
}

/// Fetches and merges a branch of `origin`, by default the upstream.
#[tool(read_only = false, needs(Processes))]
pub(crate) fn git_pull(
    path: Repository,
    /// Its name.
    #[schemars(length(min = 1))]
    branch: Option<String>,
    secret: Option<Secret>,
    workspace: Option<Key>,
) -> Result<()> {
    path.with(workspace, |git| git.pull(&transfer(branch, secret)))
}

/// Pushes a branch to `origin`, by default the current one. Never by force.
#[tool(read_only = false, destructive = false, needs(Processes))]
pub(crate) fn git_push(
    path: Repository,
    /// Its name.
    #[schemars(length(min = 1))]
    branch: Option<String>,
    secret: Option<Secret>,
    workspace: Option<Key>,
) -> Result<()> {
    let is_named = branch.is_some();
    let transfer = transfer(branch, secret);
    let transfer = if is_named { transfer.set_upstream() } else { transfer };
    path.with(workspace, |git| git.push(&transfer))
}
