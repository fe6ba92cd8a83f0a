//! Staging, committing and undoing.

use super::{Git, arguments, text};
use crate::{Failure, FailureKind, Result, Stdin};

/// Settings for a commit.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CommitSpec {
    /// The name and email address of its author and committer. Default: the configured user.
    pub author: Option<(String, String)>,
    /// Whether it may change nothing.
    pub allow_empty: bool,
}

/// What a reset changes besides the branch. The WIT mirrors this list, so it never grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetMode {
    /// Nothing.
    Soft,
    /// The index.
    Mixed,
    /// The index and the files, whose changes are lost.
    Hard,
    /// Both, but it keeps unstaged changes.
    Merge,
    /// Both, but it refuses to touch a changed file.
    Keep,
}

/// What a restore overwrites, and from where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RestoreSpec {
    /// The index. Default: no.
    pub staged: bool,
    /// The files. Default: yes.
    pub worktree: bool,
    /// A revision. Default: `HEAD` if the index is restored, else the index.
    pub source: Option<String>,
}

impl Default for RestoreSpec {
    fn default() -> Self {
        Self { staged: false, worktree: true, source: None }
    }
}

impl Git<'_> {
    /// Stages these files and folders, removals included. `.` is everything, and none is nothing.
    pub async fn add(&self, paths: &[String]) -> Result<()> {
        self.run_on(&["add"], paths).await.map(drop)
    }

    /// Commits what is staged, and returns the commit's id.
    ///
    /// It may be `git.nothing-to-commit`, `git.no-identity` or `git.conflict`.
    pub async fn commit(&self, message: &str, spec: &CommitSpec) -> Result<String> {
        let mut words = vec!["commit", "--quiet", "--cleanup=whitespace", "--file=-"];
        words.extend(spec.allow_empty.then_some("--allow-empty"));
        let mut command = self.inside(&words).stdin(Stdin::Bytes(message.to_owned().into()));
        if let Some((name, email)) = &spec.author {
            for role in ["AUTHOR", "COMMITTER"] {
                command = command.env(format!("GIT_{role}_NAME"), name);
                command = command.env(format!("GIT_{role}_EMAIL"), email);
            }
        }
        match self.conclude(self.attempt(&command).await?).await {
            Ok(_) => Ok(text(&self.run(&["rev-parse", "HEAD"]).await?).trim_end().into()),
            Err(failure) => Err(self.why_no_commit(spec).await?.unwrap_or(failure)),
        }
    }

    /// Moves the current branch to `target`, by default `HEAD`.
    pub async fn reset(&self, mode: ResetMode, target: Option<&str>) -> Result<()> {
        let mode = match mode {
            ResetMode::Soft => "--soft",
            ResetMode::Mixed => "--mixed",
            ResetMode::Hard => "--hard",
            ResetMode::Merge => "--merge",
            ResetMode::Keep => "--keep",
        };
        let mut words = vec!["reset", "--quiet", mode];
        words.extend(target.map(arguments::revision).transpose()?);
        self.run_on(&words, &[]).await.map(drop)
    }

    /// Discards the changes to these files and folders, or unstages them.
    pub async fn restore(&self, paths: &[String], spec: &RestoreSpec) -> Result<()> {
        if !spec.staged && !spec.worktree {
            let message = "there is nothing to restore; choose the index, the files or both";
            return Err(Failure::invalid("git.option", message));
        }
        let source = spec.source.as_deref().map(arguments::revision).transpose()?;
        let mut words = vec!["restore", "--quiet"];
        words.extend(spec.staged.then_some("--staged"));
        words.extend(spec.worktree.then_some("--worktree"));
        words.extend(source.into_iter().flat_map(|source| ["--source", source]));
        self.run_on(&words, paths).await.map(drop)
    }

    /// Why a commit failed, which git says only in words.
    async fn why_no_commit(&self, spec: &CommitSpec) -> Result<Option<Failure>> {
        self.refuse_conflicts().await?;
        if spec.author.is_none() && !self.says_yes(&["var", "GIT_COMMITTER_IDENT"]).await? {
            let message = "a commit needs an author; give one, or set the user first";
            return Ok(Some(Failure::invalid("git.no-identity", message)));
        }
        let is_empty = !spec.allow_empty && self.says_yes(&["diff", "--cached", "--quiet"]).await?;
        let message = "nothing is staged; add some files, or allow an empty commit";
        Ok(is_empty.then(|| Failure::new(FailureKind::Conflict, "git.nothing-to-commit", message)))
    }
}
