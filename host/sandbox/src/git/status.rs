//! What has changed, from `git status --porcelain=v2`.

use super::{Git, malformed, text};
use crate::{Failure, FailureKind, Result};

const DETACHED: &str = "(detached)";

/// A repository's branch and changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The branch that is checked out. None on a detached `HEAD`.
    pub branch: Option<String>,
    /// The id of `HEAD`. None before the first commit.
    pub commit: Option<String>,
    /// The branch that it follows, such as `origin/main`.
    pub upstream: Option<String>,
    /// How many commits it has that the upstream lacks.
    pub ahead: u32,
    /// And the other way round.
    pub behind: u32,
    /// Each changed, conflicted or untracked file.
    pub files: Vec<FileStatus>,
}

/// One file that differs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileStatus {
    /// From the top of the repository. Bytes that are not UTF-8 are replaced.
    pub path: String,
    /// What it was renamed or copied from.
    pub original_path: Option<String>,
    /// How the index differs from `HEAD`.
    pub staged: Option<FileChange>,
    /// How the file differs from the index.
    pub unstaged: Option<FileChange>,
}

/// How a file differs. The WIT mirrors this list, so it never grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    /// It is new.
    Added,
    /// Its content or mode has changed.
    Modified,
    /// It has gone.
    Deleted,
    /// It has another name.
    Renamed,
    /// It is a copy.
    Copied,
    /// It has become a link, a file or a submodule.
    TypeChanged,
    /// Git does not know it.
    Untracked,
    /// A merge left it unresolved.
    Conflicted,
}

impl Status {
    /// Whether a merge has left any file unresolved.
    pub fn has_conflicts(&self) -> bool {
        self.files.iter().any(|file| file.unstaged == Some(FileChange::Conflicted))
    }

    /// Reads the output of `git status --porcelain=v2 --branch -z`.
    #[doc(hidden)]
    pub fn parse(listing: &str) -> Option<Self> {
        let mut status = Self::default();
        let mut records = listing.split_terminator('\0');
        while let Some(record) = records.next() {
            let (kind, rest) = record.split_once(' ')?;
            let (staged, unstaged, fields) = match (kind, rest.as_bytes()) {
                ("#", _) => {
                    status.take_header(rest)?;
                    continue;
                }
                ("?", _) => (None, Some(FileChange::Untracked), 0),
                ("u", _) => (None, Some(FileChange::Conflicted), 9),
                ("1", &[x, y, ..]) => (change(x), change(y), 7),
                ("2", &[x, y, ..]) => (change(x), change(y), 8),
                _ => return None,
            };
            let path = rest.splitn(fields + 1, ' ').nth(fields)?.into();
            let original_path = if kind == "2" { Some(records.next()?.into()) } else { None };
            status.files.push(FileStatus { path, original_path, staged, unstaged });
        }
        Some(status)
    }

    fn take_header(&mut self, header: &str) -> Option<()> {
        match header.split_once(' ') {
            Some(("branch.oid", id)) => self.commit = (id != "(initial)").then(|| id.into()),
            Some(("branch.head", name)) => self.branch = Some(name.into()),
            Some(("branch.upstream", name)) => self.upstream = Some(name.into()),
            Some(("branch.ab", counts)) => {
                let (ahead, behind) = counts.split_once(" -")?;
                (self.ahead, self.behind) = (ahead.parse().ok()?, behind.parse().ok()?);
            }
            _ => {}
        }
        Some(())
    }
}

fn change(letter: u8) -> Option<FileChange> {
    Some(match letter {
        b'.' => return None,
        b'A' => FileChange::Added,
        b'D' => FileChange::Deleted,
        b'R' => FileChange::Renamed,
        b'C' => FileChange::Copied,
        b'T' => FileChange::TypeChanged,
        _ => FileChange::Modified,
    })
}

impl Git<'_> {
    /// Describes its branch and every change, whatever the user's settings would hide.
    pub async fn status(&self) -> Result<Status> {
        let everything = ["--untracked-files=all", "--ignore-submodules=none", "--ahead-behind"];
        let words = [&["status", "--porcelain=v2", "--branch", "-z"][..], &everything].concat();
        let listing = text(&self.run(&words).await?);
        let mut status = Status::parse(&listing).ok_or_else(|| malformed("the status"))?;
        // A branch can have that very name.
        if status.branch.as_deref() == Some(DETACHED) {
            status.branch = self.current_branch().await?;
        }
        Ok(status)
    }

    pub(super) async fn refuse_conflicts(&self) -> Result<()> {
        if self.status().await?.has_conflicts() {
            let message = "some files are in conflict; resolve and add those that the status names";
            return Err(Failure::new(FailureKind::Conflict, "git.conflict", message));
        }
        Ok(())
    }
}
