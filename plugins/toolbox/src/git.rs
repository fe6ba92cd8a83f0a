//! Looking at a repository, and recording changes in it.

use std::num::NonZeroU16;

use model_tools::{ResultSize, fitting_items, shorten};
use sandplug_guest::{
    Failure, Result,
    git::{FileChange, Git, Person},
    json, tool,
};

use crate::workspace::{self, Key};

const MAX_FILES: usize = 2000;
const DEFAULT_COMMITS: u16 = 20;

/// The repository.
#[json]
pub(crate) struct Repository(pub(crate) String);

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
    /// Whether there are more files than these.
    truncated: bool,
}

#[json]
#[derive(Clone)]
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

/// Returns the branch, and each changed, new or conflicted file.
#[tool(read_only, open_world = false, needs(Processes))]
pub(crate) fn git_status(path: Repository, workspace: Option<Key>) -> Result<Status> {
    let status = path.with(workspace, Git::status)?;
    let word = |change: Option<FileChange>| change.map(|it| it.as_str().into());
    let (has_conflicts, count) = (status.has_conflicts(), status.files.len());
    let files = status.files.into_iter().take(MAX_FILES).map(|file| Changed {
        path: file.path,
        original_path: file.original_path,
        staged: word(file.staged),
        unstaged: word(file.unstaged),
    });
    let files: Vec<_> = files.collect();
    Ok(ResultSize::as_set()?.fill(|room| {
        let files = fitting_items(&files, room);
        Status {
            detached: status.branch.is_none(),
            branch: status.branch.clone(),
            upstream: status.upstream.clone(),
            ahead: status.ahead,
            behind: status.behind,
            has_conflicts,
            truncated: files.len() < count,
            files,
        }
    }))
}

#[json]
pub(crate) struct Log {
    /// Newest first.
    commits: Vec<Logged>,
    /// Present if there was no room for the older ones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

#[json]
#[derive(Clone)]
struct Logged {
    id: String,
    author: String,
    message: String,
}

/// Lists the latest commits.
#[tool(read_only, open_world = false, needs(Processes))]
pub(crate) fn git_log(
    path: Repository,
    /// Or a range.
    #[schemars(length(min = 1))]
    revision: Option<String>,
    /// Default: 20.
    limit: Option<NonZeroU16>,
    /// Only these.
    #[serde(default)]
    files: Vec<String>,
    workspace: Option<Key>,
) -> Result<Log> {
    let limit = limit.map_or(DEFAULT_COMMITS, NonZeroU16::get).into();
    let log = path.with(workspace, |git| git.log(revision.as_deref(), limit, &borrowed(&files)))?;
    let size = ResultSize::as_set()?;
    let commits = log.into_iter().map(|it| Logged {
        id: it.id,
        author: format!("{} <{}>", it.author.name, it.author.email),
        message: shorten(&it.message, size.bytes() / 2),
    });
    let all: Vec<_> = commits.collect();
    Ok(size.fill(|room| {
        let commits = fitting_items(&all, room);
        Log { truncated: commits.len() < all.len(), commits }
    }))
}

#[json]
pub(crate) struct BranchList {
    branches: Vec<String>,
    /// Null if no branch is checked out.
    current: Option<String>,
    /// Present if there are more than these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

/// Lists the local branches.
#[tool(read_only, open_world = false, needs(Processes))]
pub(crate) fn git_branches(path: Repository, workspace: Option<Key>) -> Result<BranchList> {
    let found = path.with(workspace, Git::branches)?;
    Ok(ResultSize::as_set()?.fill(|room| {
        let branches = fitting_items(&found.names, room);
        let truncated = branches.len() < found.names.len();
        BranchList { branches, current: found.current.clone(), truncated }
    }))
}

/// Switches to a branch. It never overwrites a change.
#[tool(read_only = false, destructive = false, open_world = false, needs(Processes))]
pub(crate) fn git_checkout(
    path: Repository,
    /// Its name.
    branch: String,
    /// Creates it first.
    create: Option<bool>,
    workspace: Option<Key>,
) -> Result<()> {
    path.with(workspace, |git| match create {
        Some(true) => git.create_branch(&branch, None),
        _ => git.checkout(&branch),
    })
}

/// Stages files and folders, which are not patterns. `.` is everything.
#[tool(read_only = false, destructive = false, idempotent, open_world = false, needs(Processes))]
pub(crate) fn git_add(
    path: Repository,
    /// Paths in it.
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

/// Commits what is staged. A new sandbox needs an `author`.
#[tool(read_only = false, destructive = false, open_world = false, needs(Processes))]
pub(crate) fn git_commit(
    path: Repository,
    /// Its message.
    message: String,
    /// Who made it.
    author: Option<Author>,
    workspace: Option<Key>,
) -> Result<Committed> {
    let author = author.map(|it| Person::new(it.name, it.email));
    Ok(Committed { id: path.with(workspace, |git| git.commit(&message, author.as_ref()))? })
}

pub(crate) fn borrowed(files: &[String]) -> Vec<&str> {
    files.iter().map(String::as_str).collect()
}
