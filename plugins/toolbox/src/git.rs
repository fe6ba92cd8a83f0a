//! Looking at a repository, and recording changes in it.

use std::num::NonZeroU16;

use sandplug_guest::{
    Failure, Result,
    git::{FileChange, Git, Person},
    json, tool,
};

use crate::workspace::{self, Key};

const MAX_FILES: usize = 2000;
const MAX_PATCH_BYTES: usize = 256 << 10;
const DEFAULT_COMMITS: u16 = 20;

/// The repository's folder: absolute, or relative to `/home/user`.
#[json]
pub(crate) struct Repository(String);

impl Repository {
    pub(crate) fn with<T>(
        self,
        workspace: Option<Key>,
        job: impl FnOnce(&Git) -> Result<T, Failure>,
    ) -> Result<T> {
        workspace::with(workspace, |sandbox| Ok(job(&sandbox.git(self.0))?))
    }
}

#[json]
pub(crate) struct Status {
    /// Null if `detached`.
    branch: Option<String>,
    detached: bool,
    /// The remote's branch that it follows.
    upstream: Option<String>,
    /// Commits that it has and the upstream lacks.
    ahead: u32,
    behind: u32,
    has_conflicts: bool,
    /// Empty if the tree is clean.
    files: Vec<Changed>,
    /// Whether there are more than these 2,000 files.
    truncated: bool,
}

#[json]
struct Changed {
    /// From the top of the repository, as the other git tools take it.
    path: String,
    /// What it was renamed or copied from.
    #[serde(skip_serializing_if = "Option::is_none")]
    original_path: Option<String>,
    /// Such as `added`, `modified`, `deleted` or `renamed`.
    staged: Option<String>,
    /// The same, `untracked` or `conflicted`.
    unstaged: Option<String>,
}

/// Returns a repository's branch, and each file that is changed, new or in conflict.
#[tool]
pub(crate) fn git_status(path: Repository, workspace: Option<Key>) -> Result<Status> {
    let status = path.with(workspace, Git::status)?;
    let word = |change: Option<FileChange>| change.map(|it| it.as_str().into());
    let (has_conflicts, truncated) = (status.has_conflicts(), status.files.len() > MAX_FILES);
    let files = status.files.into_iter().take(MAX_FILES).map(|file| Changed {
        path: file.path,
        original_path: file.original_path,
        staged: word(file.staged),
        unstaged: word(file.unstaged),
    });
    Ok(Status {
        detached: status.branch.is_none(),
        branch: status.branch,
        upstream: status.upstream,
        ahead: status.ahead,
        behind: status.behind,
        has_conflicts,
        files: files.collect(),
        truncated,
    })
}

#[json]
pub(crate) struct Diff {
    patch: String,
    /// Whether it was cut at 256 KiB. Ask for fewer `files`.
    truncated: bool,
}

/// Returns the changes to a repository's tracked files, as a patch.
#[tool]
pub(crate) fn git_diff(
    path: Repository,
    /// Shows what is staged, and not what is unstaged. Default: false.
    staged: Option<bool>,
    /// A revision to compare with, such as `HEAD` or `main`, or a range.
    base: Option<String>,
    /// Only these files and folders. Default: all.
    #[serde(default)]
    files: Vec<String>,
    workspace: Option<Key>,
) -> Result<Diff> {
    let diff = if staged.unwrap_or_default() { Git::diff_staged } else { Git::diff };
    let bytes = path.with(workspace, |git| diff(git, base.as_deref(), &borrowed(&files)))?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    let truncated = text.len() > MAX_PATCH_BYTES;
    text.truncate(text.floor_char_boundary(MAX_PATCH_BYTES));
    Ok(Diff { patch: text, truncated })
}

#[json]
pub(crate) struct Log {
    /// Newest first.
    commits: Vec<Logged>,
}

#[json]
struct Logged {
    id: String,
    author: String,
    message: String,
}

/// Lists a repository's latest commits.
#[tool]
pub(crate) fn git_log(
    path: Repository,
    /// Where to start, or a range such as `main..topic`. Default: `HEAD`.
    revision: Option<String>,
    /// The most to list. Default: 20.
    limit: Option<NonZeroU16>,
    /// Only those that change these files and folders. Default: all.
    #[serde(default)]
    files: Vec<String>,
    workspace: Option<Key>,
) -> Result<Log> {
    let limit = limit.map_or(DEFAULT_COMMITS, NonZeroU16::get).into();
    let log = path.with(workspace, |git| git.log(revision.as_deref(), limit, &borrowed(&files)))?;
    let commits = log.into_iter().map(|it| Logged {
        id: it.id,
        author: format!("{} <{}>", it.author.name, it.author.email),
        message: it.message,
    });
    Ok(Log { commits: commits.collect() })
}

#[json]
pub(crate) struct Branches {
    branches: Vec<String>,
    /// Null if no branch is checked out.
    current: Option<String>,
}

/// Lists a repository's own branches.
#[tool]
pub(crate) fn git_branches(path: Repository, workspace: Option<Key>) -> Result<Branches> {
    let found = path.with(workspace, Git::branches)?;
    Ok(Branches { branches: found.names, current: found.current })
}

/// Switches to a branch. It fails rather than overwrite a change, and never touches a file by name.
#[tool]
pub(crate) fn git_checkout(
    path: Repository,
    /// The branch's name.
    branch: String,
    /// Creates it first, at the current commit. Default: false.
    create: Option<bool>,
    workspace: Option<Key>,
) -> Result<()> {
    path.with(workspace, |git| match create {
        Some(true) => git.create_branch(&branch, None),
        _ => git.checkout(&branch),
    })
}

/// Stages files for the next commit, removals included.
#[tool]
pub(crate) fn git_add(
    path: Repository,
    /// Files and folders, from the top of the repository. Not patterns; `.` is everything.
    files: Vec<String>,
    workspace: Option<Key>,
) -> Result<()> {
    path.with(workspace, |git| git.add(&borrowed(&files)))
}

#[json]
#[serde(deny_unknown_fields)]
pub(crate) struct Author {
    name: String,
    email: String,
}

#[json]
pub(crate) struct Committed {
    id: String,
}

/// Commits what `git_add` has staged.
#[tool]
pub(crate) fn git_commit(
    path: Repository,
    /// The commit's message.
    message: String,
    /// Default: git's configured user. A new sandbox has none.
    author: Option<Author>,
    workspace: Option<Key>,
) -> Result<Committed> {
    let author = author.map(|it| Person::new(it.name, it.email));
    Ok(Committed { id: path.with(workspace, |git| git.commit(&message, author.as_ref()))? })
}

fn borrowed(files: &[String]) -> Vec<&str> {
    files.iter().map(String::as_str).collect()
}
