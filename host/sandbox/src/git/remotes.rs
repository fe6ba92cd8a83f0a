//! Remotes, and moving commits to and from them.

use std::time::Duration;

use super::{Credential, Git, arguments, check_url, command, reason, succeeded, text};
use crate::{Command, Failure, FailureKind, Output, Result};

const ORIGIN: &str = "origin";

/// Another repository, by name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remote {
    /// Its name.
    pub name: String,
    /// Where it is fetched from.
    pub url: String,
}

/// Settings for a clone, a fetch, a pull or a push.
///
/// If the server wants a credential, or refuses this one, the call is `git.authentication`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Transfer {
    /// The remote's name. Default: the branch's upstream if no branch is named, else `origin`.
    pub remote: Option<String>,
    /// The branch. Default: the remote's own for a clone, all for a fetch, else the current one.
    pub branch: Option<String>,
    /// Fetches only this many of the newest commits. Default: all. A push refuses it.
    pub depth: Option<u32>,
    /// Has the branch follow the remote's from now on, as it always does after a clone.
    pub set_upstream: bool,
    /// What to log in with. Default: what is stored in the sandbox, if anything.
    pub credential: Option<Credential>,
    /// When git is killed, as `git.timeout`. Default: never.
    pub timeout: Option<Duration>,
}

impl Transfer {
    fn options(&self) -> Vec<String> {
        let depth = self.depth.map(|depth| format!("--depth={depth}"));
        depth.into_iter().chain(self.set_upstream.then(|| "--set-upstream".into())).collect()
    }
}

impl Git<'_> {
    /// Clones into the folder, which must be missing or empty.
    pub async fn clone_from(&self, url: &str, transfer: &Transfer) -> Result<()> {
        check_url(url)?;
        let mut options = Vec::from_iter(transfer.depth.map(|depth| format!("--depth={depth}")));
        for (option, name) in [("--origin", &transfer.remote), ("--branch", &transfer.branch)] {
            let name = name.as_deref().map(arguments::name).transpose()?;
            options.extend(name.map(|name| format!("{option}={name}")));
        }
        let mut words = vec!["clone", "--quiet"];
        words.extend(options.iter().map(String::as_str).chain(["--", url, self.folder.as_str()]));
        // A relative path starts at home, like every other.
        let clone = command(&words).cwd(crate::SandboxPath::home());
        succeeded(self.transfer(clone, transfer).await?).map(drop)
    }

    /// Lists its remotes.
    pub async fn remotes(&self) -> Result<Vec<Remote>> {
        let words = ["config", "--local", "--null", "--get-regexp", r"^remote\..*\.url$"];
        let settings = self.settings(&words).await?;
        let remotes = settings.iter().filter_map(|setting| {
            let (key, url) = setting.split_once('\n')?;
            let name = key.strip_prefix("remote.")?.strip_suffix(".url")?;
            Some(Remote { name: name.into(), url: url.into() })
        });
        Ok(remotes.collect())
    }

    /// Adds a remote. If it exists, `overwrite` changes its URL, and else it is `git.remote-exists`.
    pub async fn add_remote(&self, name: &str, url: &str, overwrite: bool) -> Result<()> {
        let name = check_url(url).and(arguments::name(name))?;
        let exists = self.remotes().await?.iter().any(|remote| remote.name == name);
        if exists && !overwrite {
            let message =
                format!("there is a remote `{name}` already; overwrite it, or use another");
            return Err(Failure::new(FailureKind::Conflict, "git.remote-exists", message));
        }
        let verb = if exists { "set-url" } else { "add" };
        self.run(&["remote", verb, "--", name, url]).await.map(drop)
    }

    /// Brings in a remote's commits, and changes no file.
    pub async fn fetch(&self, transfer: &Transfer) -> Result<()> {
        let output =
            self.run_on_remote(&["fetch", "--quiet"], transfer, transfer.branch.as_deref()).await?;
        self.conclude(output).await.map(drop)
    }

    /// Fetches and merges, or rebases if `pull.rebase` says so.
    ///
    /// With no branch named, it needs an upstream: `git.no-upstream`. It may leave a `git.conflict`.
    pub async fn pull(&self, transfer: &Transfer) -> Result<()> {
        if transfer.branch.is_none() {
            self.require_upstream().await?;
        }
        let words = ["pull", "--quiet", "--ff", "--no-edit"];
        let output = self.run_on_remote(&words, transfer, transfer.branch.as_deref()).await?;
        if !output.status.success() {
            self.refuse_conflicts().await?;
        }
        succeeded(output).map(drop)
    }

    /// Sends a branch, and never by force: if the remote will not have it, it is `git.rejected`.
    ///
    /// With no remote or branch named and none to set, it needs an upstream: `git.no-upstream`.
    pub async fn push(&self, transfer: &Transfer) -> Result<()> {
        if transfer.depth.is_some() {
            return Err(Failure::invalid(
                "git.option",
                "`depth` does not apply to a push; leave it out",
            ));
        }
        let branch = match &transfer.branch {
            Some(branch) => Some(branch.clone()),
            None if transfer.remote.is_some() || transfer.set_upstream => {
                Some(self.require_branch().await?)
            }
            None => self.require_upstream().await.map(|()| None)?,
        };
        let output =
            self.run_on_remote(&["push", "--porcelain"], transfer, branch.as_deref()).await?;
        if text(&output.stdout).lines().any(|line| line.starts_with("!\t")) {
            let message = format!("the remote rejected the push: {}", reason(&output));
            return Err(Failure::new(FailureKind::Conflict, "git.rejected", message));
        }
        self.conclude(output).await.map(drop)
    }

    async fn run_on_remote(
        &self,
        words: &[&str],
        transfer: &Transfer,
        branch: Option<&str>,
    ) -> Result<Output> {
        let remote = transfer.remote.as_deref().or(branch.and(Some(ORIGIN)));
        let branch = branch.map(arguments::name).transpose()?;
        let (options, reference) =
            (transfer.options(), branch.map(|it| format!("refs/heads/{it}")));
        let mut words = words.to_vec();
        words.extend(options.iter().map(String::as_str));
        words.extend(remote.map(arguments::name).transpose()?);
        words.extend(reference.as_deref());
        self.transfer(self.inside(&words), transfer).await
    }

    async fn transfer(&self, mut command: Command, transfer: &Transfer) -> Result<Output> {
        command.timeout = transfer.timeout;
        self.exchange(command, transfer.credential.as_ref()).await
    }

    async fn require_branch(&self) -> Result<String> {
        let message = "no branch is checked out; name one, or check one out";
        let detached = || Failure::new(FailureKind::Conflict, "git.detached", message);
        self.current_branch().await?.ok_or_else(detached)
    }

    async fn require_upstream(&self) -> Result<()> {
        let branch = self.require_branch().await?;
        if self.config(&format!("branch.{branch}.merge"), None).await?.is_some() {
            return Ok(());
        }
        let message = format!(
            "the branch `{branch}` has no upstream; name the remote's branch, or push and set one"
        );
        Err(Failure::new(FailureKind::Conflict, "git.no-upstream", message))
    }
}
