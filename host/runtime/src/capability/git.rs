//! `git`: repositories in a sandbox.

use sandplug_sandbox::git::{
    Branches, CommitSpec, DiffSpec, LogSpec, ResetMode, RestoreSpec, Transfer, check_url,
};
use serde_json::{Value, json};
use wasmtime::component::Resource;

use super::{HostResult, InstanceState, git_values::TransferDraft, wit::git as wit};
use crate::gate::{Repository, SandboxHandle};

type Sandbox = Resource<SandboxHandle>;
type Options = Resource<TransferDraft>;

impl InstanceState {
    fn repository(
        &self,
        action: &'static str,
        sandbox: &Sandbox,
        path: &str,
        arguments: Value,
    ) -> impl Future<Output = HostResult<Repository<'_>>> {
        let (gate, sandbox) = (&*self.gate, self.table.get(sandbox));
        async move { Ok(gate.git().repository(action, sandbox?, path, arguments).await?) }
    }

    async fn transfer(
        &mut self,
        action: &'static str,
        sandbox: &Sandbox,
        path: &str,
        options: Options,
        url: Option<&str>,
    ) -> HostResult<(Repository<'_>, Transfer)> {
        let (mut transfer, secret) = self.take(options)?;
        let arguments = json!({ "url": url, "remote": transfer.remote, "branch": transfer.branch });
        let sandbox = self.table.get(sandbox)?;
        let repository = self.gate.git().repository(action, sandbox, path, arguments).await?;
        if let Some(name) = secret {
            transfer.credential =
                Some(self.gate.secrets().git_credential(sandbox, &name, false).await?);
        }
        Ok((repository, transfer))
    }
}

impl wit::Host for InstanceState {
    async fn init(
        &mut self,
        sandbox: Sandbox,
        path: String,
        branch: Option<String>,
        bare: bool,
    ) -> HostResult<()> {
        let repository = self
            .repository("git.init", &sandbox, &path, json!({ "branch": branch, "bare": bare }))
            .await?;
        Ok(repository.git().init(branch.as_deref(), bare).await?)
    }

    async fn clone(
        &mut self,
        sandbox: Sandbox,
        path: String,
        url: String,
        options: Options,
    ) -> HostResult<()> {
        // First, so that a password in it reaches no trail.
        check_url(&url)?;
        let (repository, transfer) =
            self.transfer("git.clone", &sandbox, &path, options, Some(&url)).await?;
        Ok(repository.git().clone_from(&url, &transfer).await?)
    }

    async fn fetch(&mut self, sandbox: Sandbox, path: String, options: Options) -> HostResult<()> {
        let (repository, transfer) =
            self.transfer("git.fetch", &sandbox, &path, options, None).await?;
        Ok(repository.git().fetch(&transfer).await?)
    }

    async fn pull(&mut self, sandbox: Sandbox, path: String, options: Options) -> HostResult<()> {
        let (repository, transfer) =
            self.transfer("git.pull", &sandbox, &path, options, None).await?;
        Ok(repository.git().pull(&transfer).await?)
    }

    async fn push(&mut self, sandbox: Sandbox, path: String, options: Options) -> HostResult<()> {
        let (repository, transfer) =
            self.transfer("git.push", &sandbox, &path, options, None).await?;
        Ok(repository.git().push(&transfer).await?)
    }

    async fn list_remotes(
        &mut self,
        sandbox: Sandbox,
        path: String,
    ) -> HostResult<Vec<wit::Remote>> {
        let repository = self.repository("git.remotes", &sandbox, &path, json!({})).await?;
        Ok(repository.git().remotes().await?.into_iter().map(Into::into).collect())
    }

    async fn add_remote(
        &mut self,
        sandbox: Sandbox,
        path: String,
        name: String,
        url: String,
        overwrite: bool,
    ) -> HostResult<()> {
        check_url(&url)?;
        let repository = self
            .repository(
                "git.add-remote",
                &sandbox,
                &path,
                json!({ "remote": name, "url": url, "overwrite": overwrite }),
            )
            .await?;
        Ok(repository.git().add_remote(&name, &url, overwrite).await?)
    }

    async fn status(&mut self, sandbox: Sandbox, path: String) -> HostResult<wit::GitStatus> {
        let repository = self.repository("git.status", &sandbox, &path, json!({})).await?;
        Ok(repository.git().status().await?.into())
    }

    async fn list_branches(&mut self, sandbox: Sandbox, path: String) -> HostResult<wit::Branches> {
        let repository = self.repository("git.branches", &sandbox, &path, json!({})).await?;
        let Branches { names, current, .. } = repository.git().branches().await?;
        Ok(wit::Branches { names, current })
    }

    async fn create_branch(
        &mut self,
        sandbox: Sandbox,
        path: String,
        name: String,
        start: Option<String>,
    ) -> HostResult<()> {
        let repository = self
            .repository(
                "git.create-branch",
                &sandbox,
                &path,
                json!({ "branch": name, "start": start }),
            )
            .await?;
        Ok(repository.git().create_branch(&name, start.as_deref()).await?)
    }

    async fn checkout(&mut self, sandbox: Sandbox, path: String, branch: String) -> HostResult<()> {
        let repository =
            self.repository("git.checkout", &sandbox, &path, json!({ "branch": branch })).await?;
        Ok(repository.git().checkout(&branch).await?)
    }

    async fn delete_branch(
        &mut self,
        sandbox: Sandbox,
        path: String,
        name: String,
        force: bool,
    ) -> HostResult<()> {
        let repository = self
            .repository(
                "git.delete-branch",
                &sandbox,
                &path,
                json!({ "branch": name, "force": force }),
            )
            .await?;
        Ok(repository.git().delete_branch(&name, force).await?)
    }

    async fn add(&mut self, sandbox: Sandbox, path: String, files: Vec<String>) -> HostResult<()> {
        let repository =
            self.repository("git.add", &sandbox, &path, json!({ "files": files })).await?;
        Ok(repository.git().add(&files).await?)
    }

    async fn create_commit(
        &mut self,
        sandbox: Sandbox,
        path: String,
        message: String,
        author: Option<wit::Person>,
        allow_empty: bool,
    ) -> HostResult<String> {
        let repository =
            self.repository("git.commit", &sandbox, &path, json!({ "message": message })).await?;
        let mut spec = CommitSpec::default();
        (spec.author, spec.allow_empty) = (author.map(|it| (it.name, it.email)), allow_empty);
        Ok(repository.git().commit(&message, &spec).await?)
    }

    async fn reset(
        &mut self,
        sandbox: Sandbox,
        path: String,
        mode: wit::ResetMode,
        target: Option<String>,
    ) -> HostResult<()> {
        let mode = ResetMode::from(mode);
        let word = format!("{mode:?}").to_lowercase();
        let repository = self
            .repository("git.reset", &sandbox, &path, json!({ "mode": word, "target": target }))
            .await?;
        Ok(repository.git().reset(mode, target.as_deref()).await?)
    }

    async fn restore(
        &mut self,
        sandbox: Sandbox,
        path: String,
        files: Vec<String>,
        staged: bool,
        worktree: bool,
        source: Option<String>,
    ) -> HostResult<()> {
        let repository = self
            .repository(
                "git.restore",
                &sandbox,
                &path,
                json!({ "files": files, "worktree": worktree }),
            )
            .await?;
        let mut spec = RestoreSpec::default();
        (spec.staged, spec.worktree, spec.source) = (staged, worktree, source);
        Ok(repository.git().restore(&files, &spec).await?)
    }

    async fn diff(
        &mut self,
        sandbox: Sandbox,
        path: String,
        staged: bool,
        base: Option<String>,
        files: Vec<String>,
    ) -> HostResult<Vec<u8>> {
        let repository = self.repository("git.diff", &sandbox, &path, json!({})).await?;
        let mut spec = DiffSpec::default();
        (spec.staged, spec.base, spec.paths) = (staged, base, files);
        Ok(repository.git().diff(&spec).await?)
    }

    async fn log(
        &mut self,
        sandbox: Sandbox,
        path: String,
        revision: Option<String>,
        limit: u32,
        files: Vec<String>,
    ) -> HostResult<Vec<wit::Commit>> {
        let repository = self.repository("git.log", &sandbox, &path, json!({})).await?;
        let mut spec = LogSpec::default();
        (spec.revision, spec.limit, spec.paths) = (revision, limit, files);
        Ok(repository.git().log(&spec).await?.into_iter().map(Into::into).collect())
    }

    async fn get_config(
        &mut self,
        sandbox: Sandbox,
        path: String,
        key: String,
        scope: Option<wit::ConfigScope>,
    ) -> HostResult<Option<String>> {
        let repository =
            self.repository("git.config", &sandbox, &path, json!({ "key": key })).await?;
        Ok(repository.git().config(&key, scope.map(Into::into)).await?)
    }

    async fn set_config(
        &mut self,
        sandbox: Sandbox,
        path: String,
        key: String,
        value: String,
        scope: wit::ConfigScope,
    ) -> HostResult<()> {
        let repository = self
            .repository("git.set-config", &sandbox, &path, json!({ "key": key, "value": value }))
            .await?;
        Ok(repository.git().set_config(&key, &value, scope.into()).await?)
    }

    async fn set_user(
        &mut self,
        sandbox: Sandbox,
        path: String,
        user: wit::Person,
        scope: wit::ConfigScope,
    ) -> HostResult<()> {
        let repository = self
            .repository(
                "git.set-user",
                &sandbox,
                &path,
                json!({ "name": user.name, "email": user.email }),
            )
            .await?;
        Ok(repository.git().set_user(&user.name, &user.email, scope.into()).await?)
    }

    async fn store_credential(&mut self, sandbox: Sandbox, secret: String) -> HostResult<()> {
        let repository = self.repository("git.store-credential", &sandbox, "/", json!({})).await?;
        let credential =
            self.gate.secrets().git_credential(self.table.get(&sandbox)?, &secret, true).await?;
        Ok(repository.git().store_credential(&credential).await?)
    }
}
