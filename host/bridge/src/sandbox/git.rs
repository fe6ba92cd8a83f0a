//! Git in a sandbox.

use std::time::Duration;

use sandplug::sandbox::{
    Result, Sandbox,
    git::{
        Commit, CommitSpec, ConfigScope, Credential, DiffSpec, FileChange, Git, LogSpec, ResetMode,
        RestoreSpec, Status, Transfer,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::unix_millis;
use crate::event::{Answer, Outcome};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Operation {
    Init {
        branch: Option<String>,
    },
    Clone {
        url: String,
        options: TransferOptions,
    },
    Fetch(TransferOptions),
    Pull(TransferOptions),
    Push(TransferOptions),
    AddRemote {
        name: String,
        url: String,
    },
    Status,
    Add {
        paths: Vec<String>,
    },
    /// Gives its id. The author is a name and an email address.
    Commit {
        message: String,
        author: Option<(String, String)>,
        allow_empty: Option<bool>,
    },
    Reset {
        mode: Mode,
        target: Option<String>,
    },
    Restore {
        paths: Vec<String>,
        staged: Option<bool>,
        source: Option<String>,
    },
    /// Gives the patch as its content.
    Diff {
        staged: Option<bool>,
        base: Option<String>,
        paths: Option<Vec<String>>,
    },
    Log {
        revision: Option<String>,
        limit: Option<u32>,
        paths: Option<Vec<String>>,
    },
    Branches,
    CreateBranch {
        name: String,
        start: Option<String>,
    },
    Checkout {
        branch: String,
    },
    DeleteBranch {
        name: String,
        force: Option<bool>,
    },
    /// In the repository's own settings.
    SetConfig {
        key: String,
        value: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct TransferOptions {
    remote: Option<String>,
    branch: Option<String>,
    depth: Option<u32>,
    set_upstream: bool,
    timeout_ms: Option<u64>,
    login: Option<Login>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Login {
    /// Such as `https://github.com`. No other server is offered it.
    origin: String,
    username: String,
    password: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Soft,
    Mixed,
    Hard,
}

pub(super) async fn perform(sandbox: &dyn Sandbox, folder: &str, operation: Operation) -> Outcome {
    use Operation as Op;
    let git = Git::new(sandbox.processes()?, folder.parse()?);
    Ok(match operation {
        Op::Init { branch } => git.init(branch.as_deref(), false).await?.into(),
        Op::Clone { url, options } => git.clone_from(&url, &options.try_into()?).await?.into(),
        Op::Fetch(options) => git.fetch(&options.try_into()?).await?.into(),
        Op::Pull(options) => git.pull(&options.try_into()?).await?.into(),
        Op::Push(options) => git.push(&options.try_into()?).await?.into(),
        Op::AddRemote { name, url } => git.add_remote(&name, &url, false).await?.into(),
        Op::Status => describe_status(&git.status().await?).into(),
        Op::Add { paths } => git.add(&paths).await?.into(),
        Op::Commit { message, author, allow_empty } => {
            let mut spec = CommitSpec::default();
            (spec.author, spec.allow_empty) = (author, allow_empty == Some(true));
            json!(git.commit(&message, &spec).await?).into()
        }
        Op::Reset { mode, target } => {
            let mode = match mode {
                Mode::Soft => ResetMode::Soft,
                Mode::Mixed => ResetMode::Mixed,
                Mode::Hard => ResetMode::Hard,
            };
            git.reset(mode, target.as_deref()).await?.into()
        }
        Op::Restore { paths, staged, source } => {
            let (mut spec, staged) = (RestoreSpec::default(), staged == Some(true));
            (spec.staged, spec.worktree, spec.source) = (staged, !staged, source);
            git.restore(&paths, &spec).await?.into()
        }
        Op::Diff { staged, base, paths } => {
            let mut spec = DiffSpec::default();
            (spec.staged, spec.base, spec.paths) =
                (staged == Some(true), base, paths.unwrap_or_default());
            Answer::with_contents(Value::Null, [git.diff(&spec).await?])
        }
        Op::Log { revision, limit, paths } => {
            let mut spec = LogSpec::default();
            (spec.revision, spec.paths) = (revision, paths.unwrap_or_default());
            spec.limit = limit.unwrap_or(spec.limit);
            git.log(&spec).await?.iter().map(describe_commit).collect::<Value>().into()
        }
        Op::Branches => json!(git.branches().await?.names).into(),
        Op::CreateBranch { name, start } => {
            git.create_branch(&name, start.as_deref()).await?.into()
        }
        Op::Checkout { branch } => git.checkout(&branch).await?.into(),
        Op::DeleteBranch { name, force } => {
            git.delete_branch(&name, force == Some(true)).await?.into()
        }
        Op::SetConfig { key, value } => {
            git.set_config(&key, &value, ConfigScope::Local).await?.into()
        }
    })
}

impl TryFrom<TransferOptions> for Transfer {
    type Error = sandplug::sandbox::Failure;

    fn try_from(options: TransferOptions) -> Result<Self> {
        let mut transfer = Self::default();
        (transfer.remote, transfer.branch) = (options.remote, options.branch);
        (transfer.depth, transfer.set_upstream) = (options.depth, options.set_upstream);
        transfer.timeout = options.timeout_ms.map(Duration::from_millis).or(transfer.timeout);
        if let Some(Login { origin, username, password }) = options.login {
            transfer.credential = Some(Credential::new(origin.parse()?, username, password)?);
        }
        Ok(transfer)
    }
}

fn describe_status(status: &Status) -> Value {
    let files = status.files.iter().map(|file| {
        json!({
            "path": file.path,
            "originalPath": file.original_path,
            "staged": file.staged.map(change_name),
            "unstaged": file.unstaged.map(change_name),
        })
    });
    json!({
        "branch": status.branch,
        "commit": status.commit,
        "upstream": status.upstream,
        "ahead": status.ahead,
        "behind": status.behind,
        "files": files.collect::<Value>(),
    })
}

fn change_name(change: FileChange) -> &'static str {
    match change {
        FileChange::Added => "added",
        FileChange::Modified => "modified",
        FileChange::Deleted => "deleted",
        FileChange::Renamed => "renamed",
        FileChange::Copied => "copied",
        FileChange::TypeChanged => "type-changed",
        FileChange::Untracked => "untracked",
        FileChange::Conflicted => "conflicted",
    }
}

fn describe_commit(commit: &Commit) -> Value {
    json!({
        "id": commit.id,
        "parents": commit.parents,
        "authorName": commit.author_name,
        "authorEmail": commit.author_email,
        "authoredAt": unix_millis(commit.authored_at),
        "message": commit.message,
    })
}
