//! Listing, creating, switching and deleting branches.

use super::{Git, arguments, text};
use crate::Result;

/// A repository's own branches.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branches {
    /// Those that have a commit, in order.
    pub names: Vec<String>,
    /// The one that is checked out. None on a detached `HEAD`.
    pub current: Option<String>,
}

impl Git<'_> {
    /// Lists its branches.
    pub async fn branches(&self) -> Result<Branches> {
        let listed = self.run(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"]);
        let names = text(&listed.await?).lines().map(Into::into).collect();
        Ok(Branches { names, current: self.current_branch().await? })
    }

    /// Creates a branch at `start`, by default `HEAD`, and checks it out.
    pub async fn create_branch(&self, name: &str, start: Option<&str>) -> Result<()> {
        let mut words = vec!["switch", "--quiet", "--create", arguments::name(name)?];
        words.extend(start.map(arguments::revision).transpose()?);
        self.run(&words).await.map(drop)
    }

    /// Checks out a branch of its own, or of a remote. It never overwrites a change.
    pub async fn checkout(&self, branch: &str) -> Result<()> {
        // `git checkout` would take a file of that name, and discard its changes.
        self.run(&["switch", "--quiet", arguments::name(branch)?]).await.map(drop)
    }

    /// Deletes a branch. One that is not merged needs `force`.
    pub async fn delete_branch(&self, name: &str, force: bool) -> Result<()> {
        let how = if force { "-D" } else { "-d" };
        self.run(&["branch", "--quiet", how, arguments::name(name)?]).await.map(drop)
    }

    pub(super) async fn current_branch(&self) -> Result<Option<String>> {
        Ok(text(&self.run(&["branch", "--show-current"]).await?).lines().next().map(Into::into))
    }
}
