//! A container's files. Each call runs the init's program there, as a command of the wanted user.

mod contents;
mod listing;
mod program;
mod watch;

use std::{io, sync::Arc};

use futures::stream;
use sandplug_init::{files::Call, protocol::FILES_COMMAND};
use sandplug_sandbox::{
    ByteStream, ChangeStream, Command, Entry, Failure, Files, NewFile, Processes, Result,
    SandboxPath, Stdin, TextMatch, async_trait,
};

use self::program::{Answers, Input, senseless};

/// Linux refuses a longer target for a link.
const MAX_TARGET_BYTES: usize = 4095;

pub(crate) struct DockerFiles {
    processes: Arc<dyn Processes>,
    command: Command,
}

impl DockerFiles {
    pub(crate) fn new(processes: Arc<dyn Processes>, user: Option<&str>) -> Self {
        let mut command = Command::new(FILES_COMMAND).cwd(SandboxPath::root()).stdin(Stdin::Open);
        command.user = user.map(Into::into);
        Self { processes, command }
    }

    async fn start(&self) -> Result<(Input, Answers)> {
        self.processes.start(&self.command).await.map(program::split)
    }

    async fn call(&self, call: Call) -> Result<Answers> {
        let (input, answers) = self.start().await?;
        input.send(call, stream::empty()).await.map(|()| answers)
    }

    /// Makes a call that returns nothing.
    async fn change(&self, path: &SandboxPath, call: Call) -> Result<()> {
        let mut answers = self.call(call).await?;
        let outcome = answers.done(path).await;
        answers.finish().await;
        outcome
    }
}

#[async_trait]
impl Files for DockerFiles {
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream> {
        self.open(path).await
    }

    async fn read(&self, path: &SandboxPath, max_bytes: usize) -> Result<Vec<u8>> {
        self.read_many(std::slice::from_ref(path), max_bytes).await.pop().ok_or_else(senseless)?
    }

    async fn read_many(&self, paths: &[SandboxPath], max_bytes: usize) -> Vec<Result<Vec<u8>>> {
        let mut results = Vec::with_capacity(paths.len());
        if let Err(failure) = self.read_all(paths, max_bytes, &mut results).await {
            results.resize(paths.len(), Err(failure));
        }
        results
    }

    async fn write_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        self.write_one(path, content).await
    }

    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        let mut results = Vec::with_capacity(files.len());
        if let Err(failure) = self.write_all(&files, &mut results).await {
            results.resize(files.len(), Err(failure));
        }
        results
    }

    async fn stat(&self, path: &SandboxPath) -> Result<Entry> {
        self.describe(path).await
    }

    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        self.entries(path, depth).await
    }

    async fn find_names(&self, folder: &SandboxPath, pattern: &str) -> Result<Vec<SandboxPath>> {
        self.names(folder, pattern).await
    }

    async fn find_text(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        self.lines(folder, text, max_matches).await
    }

    async fn make_dir(&self, path: &SandboxPath) -> Result<()> {
        self.change(path, Call::MakeDir { path: path.to_string() }).await
    }

    async fn rename(&self, source: &SandboxPath, destination: &SandboxPath) -> Result<()> {
        let call =
            Call::Rename { source: source.to_string(), destination: destination.to_string() };
        self.change(source, call).await
    }

    async fn remove(&self, path: &SandboxPath, recursive: bool) -> Result<()> {
        self.change(path, Call::Remove { path: path.to_string(), recursive }).await
    }

    async fn chmod(&self, path: &SandboxPath, mode: u32) -> Result<()> {
        self.change(path, Call::Chmod { path: path.to_string(), mode }).await
    }

    async fn symlink(&self, path: &SandboxPath, target: &str) -> Result<()> {
        if target.len() > MAX_TARGET_BYTES {
            let reason = "a link's target cannot be longer than 4,095 bytes";
            return Err(Failure::file(path, &io::Error::new(io::ErrorKind::InvalidInput, reason)));
        }
        self.change(path, Call::Symlink { path: path.to_string(), target: target.into() }).await
    }

    async fn watch(&self, path: &SandboxPath, recursive: bool) -> Result<ChangeStream> {
        let mut answers = self.call(Call::Watch { path: path.to_string(), recursive }).await?;
        answers.done(path).await?;
        Ok(watch::changes(answers, path.clone()))
    }
}
