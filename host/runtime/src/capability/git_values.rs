//! The options and the results of `git`.

use sandplug_sandbox::git::{
    Commit, ConfigScope, FileChange, FileStatus, Remote, ResetMode, Status, Transfer,
};
use wasmtime::component::Resource;

use super::{Draft, InstanceState, failures::mirror, millis, unix_millis, wit::git as wit};

/// With the name of the secret that is to become its credential.
pub type TransferDraft = Draft<(Transfer, Option<String>)>;

mirror!(ResetMode, wit::ResetMode, [Soft, Mixed, Hard, Merge, Keep]);
mirror!(ConfigScope, wit::ConfigScope, [Local, Global, System]);
mirror!(
    FileChange,
    wit::FileChange,
    [Added, Modified, Deleted, Renamed, Copied, TypeChanged, Untracked, Conflicted]
);

impl wit::HostTransferOptions for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<TransferDraft>> {
        self.draft((Transfer::default(), None), 0)
    }

    async fn set_remote(
        &mut self,
        options: Resource<TransferDraft>,
        name: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len(), |(transfer, _)| transfer.remote = Some(name))
    }

    async fn set_branch(
        &mut self,
        options: Resource<TransferDraft>,
        name: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len(), |(transfer, _)| transfer.branch = Some(name))
    }

    async fn set_depth(
        &mut self,
        options: Resource<TransferDraft>,
        commits: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |(transfer, _)| transfer.depth = Some(commits))
    }

    async fn set_upstream(
        &mut self,
        options: Resource<TransferDraft>,
        follow: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |(transfer, _)| transfer.set_upstream = follow)
    }

    async fn set_secret(
        &mut self,
        options: Resource<TransferDraft>,
        name: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len(), |(_, secret)| *secret = Some(name))
    }

    async fn set_timeout_millis(
        &mut self,
        options: Resource<TransferDraft>,
        count: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |(transfer, _)| transfer.timeout = Some(millis(count)))
    }

    async fn drop(&mut self, options: Resource<TransferDraft>) -> wasmtime::Result<()> {
        self.release(options)
    }
}

impl From<Status> for wit::GitStatus {
    fn from(Status { branch, commit, upstream, ahead, behind, files, .. }: Status) -> Self {
        let files = files.into_iter().map(Into::into).collect();
        Self { branch, commit, upstream, ahead, behind, files }
    }
}

impl From<FileStatus> for wit::FileStatus {
    fn from(FileStatus { path, original_path, staged, unstaged, .. }: FileStatus) -> Self {
        let [staged, unstaged] = [staged, unstaged].map(|change| change.map(Into::into));
        Self { path, original_path, staged, unstaged }
    }
}

impl From<Remote> for wit::Remote {
    fn from(Remote { name, url, .. }: Remote) -> Self {
        Self { name, url }
    }
}

impl From<Commit> for wit::Commit {
    fn from(commit: Commit) -> Self {
        Self {
            id: commit.id,
            parents: commit.parents,
            author: wit::Person { name: commit.author_name, email: commit.author_email },
            authored_at_millis: unix_millis(commit.authored_at),
            message: commit.message,
        }
    }
}
