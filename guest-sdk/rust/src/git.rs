//! Git in a sandbox. Needs `Processes`.
//!
//! ```no_run
//! use sandplug_guest::{Sandbox, git::Transfer};
//!
//! # fn example(sandbox: Sandbox) -> sandplug_guest::Result<()> {
//! let git = sandbox.git("project");
//! git.clone_from("https://example.com/project.git", &Transfer::new().secret("git-token"))?;
//! git.create_branch("fix", None)?;
//! # Ok(()) }
//! ```

use std::time::{Duration, SystemTime};

pub use crate::host::git::{
    Branches, Commit, ConfigScope, FileChange, FileStatus, GitStatus as Status, Person, Remote,
    ResetMode,
};
use crate::{
    Failure, Sandbox,
    host::git,
    time::{millis, moment},
};

impl Sandbox {
    /// The repository at, or above, a folder. That need not exist yet.
    pub fn git(&self, path: impl Into<String>) -> Git {
        Git { sandbox: self.clone(), path: path.into() }
    }
}

/// A repository. Its files are named from its top, and no name is taken for an option or a pattern.
#[derive(Debug)]
pub struct Git {
    sandbox: Sandbox,
    path: String,
}

impl Git {
    /// Makes the folder a repository.
    pub fn init(&self, initial_branch: Option<&str>) -> Result<(), Failure> {
        Ok(git::init(&self.sandbox.0, &self.path, initial_branch, false)?)
    }

    /// Makes it one with no files of its own, to push to.
    pub fn init_bare(&self, initial_branch: Option<&str>) -> Result<(), Failure> {
        Ok(git::init(&self.sandbox.0, &self.path, initial_branch, true)?)
    }

    /// Clones into the folder, which must be missing or empty.
    pub fn clone_from(&self, url: &str, transfer: &Transfer) -> Result<(), Failure> {
        Ok(git::clone(&self.sandbox.0, &self.path, url, transfer.to_wit())?)
    }

    /// Brings in a remote's commits, and changes no file.
    pub fn fetch(&self, transfer: &Transfer) -> Result<(), Failure> {
        Ok(git::fetch(&self.sandbox.0, &self.path, transfer.to_wit())?)
    }

    /// Fetches and merges. It may fail as `git.no-upstream` or `git.conflict`.
    pub fn pull(&self, transfer: &Transfer) -> Result<(), Failure> {
        Ok(git::pull(&self.sandbox.0, &self.path, transfer.to_wit())?)
    }

    /// Sends a branch, never by force. It may fail as `git.no-upstream` or `git.rejected`.
    pub fn push(&self, transfer: &Transfer) -> Result<(), Failure> {
        Ok(git::push(&self.sandbox.0, &self.path, transfer.to_wit())?)
    }

    /// Lists its remotes.
    pub fn remotes(&self) -> Result<Vec<Remote>, Failure> {
        Ok(git::list_remotes(&self.sandbox.0, &self.path)?)
    }

    /// Adds a remote. One that exists fails as `git.remote-exists`.
    pub fn add_remote(&self, name: &str, url: &str) -> Result<(), Failure> {
        Ok(git::add_remote(&self.sandbox.0, &self.path, name, url, false)?)
    }

    /// Adds a remote, or changes its URL.
    pub fn set_remote(&self, name: &str, url: &str) -> Result<(), Failure> {
        Ok(git::add_remote(&self.sandbox.0, &self.path, name, url, true)?)
    }

    /// Describes its branch and every change.
    pub fn status(&self) -> Result<Status, Failure> {
        Ok(git::status(&self.sandbox.0, &self.path)?)
    }

    /// Lists its branches.
    pub fn branches(&self) -> Result<Branches, Failure> {
        Ok(git::list_branches(&self.sandbox.0, &self.path)?)
    }

    /// Creates a branch at `start`, by default `HEAD`, and checks it out.
    pub fn create_branch(&self, name: &str, start: Option<&str>) -> Result<(), Failure> {
        Ok(git::create_branch(&self.sandbox.0, &self.path, name, start)?)
    }

    /// Checks out a branch. It never overwrites a change.
    pub fn checkout(&self, branch: &str) -> Result<(), Failure> {
        Ok(git::checkout(&self.sandbox.0, &self.path, branch)?)
    }

    /// Deletes a branch. One that is not merged needs `force`.
    pub fn delete_branch(&self, name: &str, force: bool) -> Result<(), Failure> {
        Ok(git::delete_branch(&self.sandbox.0, &self.path, name, force)?)
    }

    /// Stages files and folders. `.` is everything.
    pub fn add(&self, files: &[&str]) -> Result<(), Failure> {
        Ok(git::add(&self.sandbox.0, &self.path, &owned(files))?)
    }

    /// Commits what is staged, as `author` or the configured user, and returns its id.
    pub fn commit(&self, message: &str, author: Option<&Person>) -> Result<String, Failure> {
        Ok(git::create_commit(&self.sandbox.0, &self.path, message, author, false)?)
    }

    /// The same, even if nothing is staged.
    pub fn commit_allowing_empty(
        &self,
        message: &str,
        author: Option<&Person>,
    ) -> Result<String, Failure> {
        Ok(git::create_commit(&self.sandbox.0, &self.path, message, author, true)?)
    }

    /// Moves the current branch to `target`, by default `HEAD`.
    pub fn reset(&self, mode: ResetMode, target: Option<&str>) -> Result<(), Failure> {
        Ok(git::reset(&self.sandbox.0, &self.path, mode, target)?)
    }

    /// Overwrites files from `source`, by default the index.
    pub fn restore(&self, files: &[&str], source: Option<&str>) -> Result<(), Failure> {
        Ok(git::restore(&self.sandbox.0, &self.path, &owned(files), false, true, source)?)
    }

    /// Overwrites them in the index, from `source`, by default `HEAD`.
    pub fn unstage(&self, files: &[&str], source: Option<&str>) -> Result<(), Failure> {
        Ok(git::restore(&self.sandbox.0, &self.path, &owned(files), true, false, source)?)
    }

    /// A patch of these files, or of all, against `base`, by default the index.
    pub fn diff(&self, base: Option<&str>, files: &[&str]) -> Result<Vec<u8>, Failure> {
        Ok(git::diff(&self.sandbox.0, &self.path, false, base, &owned(files))?)
    }

    /// A patch of what is staged, against `base`, by default `HEAD`.
    pub fn diff_staged(&self, base: Option<&str>, files: &[&str]) -> Result<Vec<u8>, Failure> {
        Ok(git::diff(&self.sandbox.0, &self.path, true, base, &owned(files))?)
    }

    /// The newest commits of a revision or a range that change these files, or any.
    pub fn log(
        &self,
        revision: Option<&str>,
        limit: u32,
        files: &[&str],
    ) -> Result<Vec<Commit>, Failure> {
        Ok(git::log(&self.sandbox.0, &self.path, revision, limit, &owned(files))?)
    }

    /// A setting in one scope or, with none, the one in force.
    pub fn config(&self, key: &str, scope: Option<ConfigScope>) -> Result<Option<String>, Failure> {
        Ok(git::get_config(&self.sandbox.0, &self.path, key, scope)?)
    }

    /// Changes a setting.
    pub fn set_config(&self, key: &str, value: &str, scope: ConfigScope) -> Result<(), Failure> {
        Ok(git::set_config(&self.sandbox.0, &self.path, key, value, scope)?)
    }

    /// Sets who commits.
    pub fn set_user(&self, user: &Person, scope: ConfigScope) -> Result<(), Failure> {
        Ok(git::set_user(&self.sandbox.0, &self.path, user, scope)?)
    }

    /// Writes a secret to the sandbox's disk, for every later git there. Needs its `git.store`.
    pub fn store_credential(&self, secret: &str) -> Result<(), Failure> {
        Ok(git::store_credential(&self.sandbox.0, secret)?)
    }
}

fn owned(files: &[&str]) -> Vec<String> {
    files.iter().map(|&file| file.into()).collect()
}

/// Settings for a clone, a fetch, a pull or a push.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Transfer {
    remote: Option<String>,
    branch: Option<String>,
    depth: Option<u32>,
    sets_upstream: bool,
    secret: Option<String>,
    timeout: Option<Duration>,
}

impl Transfer {
    /// Starts from the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The remote. Default: the branch's upstream if no branch is named, else `origin`.
    pub fn remote(self, name: impl Into<String>) -> Self {
        Self { remote: Some(name.into()), ..self }
    }

    /// The branch. Default: the remote's own for a clone, all for a fetch, else the current one.
    pub fn branch(self, name: impl Into<String>) -> Self {
        Self { branch: Some(name.into()), ..self }
    }

    /// Fetches only this many of the newest commits.
    pub fn depth(self, commits: u32) -> Self {
        Self { depth: Some(commits), ..self }
    }

    /// Has the branch follow the remote's from now on.
    pub fn set_upstream(self) -> Self {
        Self { sets_upstream: true, ..self }
    }

    /// Logs in with the secret of this name. A refusal is `git.authentication`.
    pub fn secret(self, name: impl Into<String>) -> Self {
        Self { secret: Some(name.into()), ..self }
    }

    /// Kills git after this long, as `git.timeout`.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    fn to_wit(&self) -> git::TransferOptions {
        let options = git::TransferOptions::new();
        self.remote.iter().for_each(|name| options.set_remote(name));
        self.branch.iter().for_each(|name| options.set_branch(name));
        self.secret.iter().for_each(|name| options.set_secret(name));
        self.depth.into_iter().for_each(|commits| options.set_depth(commits));
        self.timeout.into_iter().for_each(|time| options.set_timeout_millis(millis(time)));
        options.set_upstream(self.sets_upstream);
        options
    }
}

impl Person {
    /// Describes one.
    pub fn new(name: impl Into<String>, email: impl Into<String>) -> Self {
        Self { name: name.into(), email: email.into() }
    }
}

impl Status {
    /// Whether a merge has left any file unresolved.
    pub fn has_conflicts(&self) -> bool {
        self.files.iter().any(|file| file.unstaged == Some(FileChange::Conflicted))
    }
}

impl FileChange {
    /// Its name, such as `type-changed`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::Renamed => "renamed",
            Self::Copied => "copied",
            Self::TypeChanged => "type-changed",
            Self::Untracked => "untracked",
            Self::Conflicted => "conflicted",
        }
    }
}

impl Commit {
    /// When it was written.
    pub fn authored_at(&self) -> SystemTime {
        moment(self.authored_at_millis)
    }
}
