//! A sandbox's files: envd's own calls where they are exact, and small commands where they are not.

mod batch;
mod download;
mod entries;
pub(crate) mod failures;
mod gzip;
mod metadata;
mod signing;
mod tree_watch;
mod upload;
mod utilities;
mod watch;

use std::io::ErrorKind;

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use sandplug_remote::{finding, writing};
use sandplug_sandbox::{
    ByteStream, Bytes, ChangeStream, Entry, Failure, Files, NewFile, Result, SandboxPath,
    TextMatch, async_trait,
};
use serde::de::IgnoredAny;
use serde_json::json;

use self::failures::{explain, invalid, refuse_root};
use crate::{
    envd::{Code, DEFAULT_USER, Envd, EnvdError, Rpc},
    http::E2B,
    processes::E2bProcesses,
};

const ROUTE: &str = "/files";

/// The files of an E2B sandbox. Most of its methods come from [`Files`].
///
/// A clone is cheap, so a setting for one call is a setting on a clone:
///
/// ```no_run
/// # use sandplug_sandbox::{Files, Result};
/// # async fn save(files: sandplug_e2b::E2bFiles) -> Result<()> {
/// let path = "report.csv".parse()?;
/// let labelled = files.clone().with_gzip()?.with_metadata([("source", "nightly")])?;
/// labelled.write(&path, "a,b\n".into()).await?;
/// assert_eq!(files.metadata(&path).await?["source"], "nightly");
/// # Ok(()) }
/// ```
///
/// A streamed transfer may take any time in all. It fails once the sandbox has
/// kept it waiting for the request timeout.
#[derive(Clone)]
pub struct E2bFiles {
    envd: Envd,
    processes: E2bProcesses,
    user: Option<String>,
    gzip: bool,
    /// The headers that carry the metadata of each file written.
    metadata: HeaderMap,
}

impl E2bFiles {
    pub(crate) fn new(envd: Envd, processes: E2bProcesses) -> Self {
        Self { envd, processes, user: None, gzip: false, metadata: HeaderMap::new() }
    }

    /// Chooses who owns what is written. Default: `user`.
    ///
    /// This is no boundary: envd reads and writes with root's rights, whoever is named.
    #[must_use]
    pub fn as_user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    fn rpc(&self, method: &'static str) -> Rpc<'_> {
        Rpc::new(method).user(self.user.as_deref())
    }

    fn username(&self) -> Result<&str> {
        match self.user.as_deref().unwrap_or(DEFAULT_USER) {
            "" => Err(Failure::invalid("user.unknown", "a user's name cannot be empty")),
            user => Ok(user),
        }
    }

    /// The same files, for a program that stands in for envd, and so needs its rights.
    fn as_root(&self) -> Self {
        self.clone().as_user("root")
    }

    /// A request for content. Only an upload of several files has no `path`.
    fn transfer(&self, method: Method, path: Option<&SandboxPath>) -> Result<RequestBuilder> {
        let query = [("path", path.map(SandboxPath::as_str)), ("username", Some(self.username()?))];
        Ok(self.envd.request(method, ROUTE).query(&query))
    }

    /// Waits for one step, for as long as a request may take.
    async fn with_deadline<T>(&self, step: impl Future<Output = T>) -> Result<T> {
        E2B.within(self.envd.request_timeout(), step).await
    }
}

#[async_trait]
impl Files for E2bFiles {
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream> {
        self.download(path).await
    }

    async fn write_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        writing::write_stream(self, path, content).await
    }

    async fn write(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        writing::write(self, path, content).await
    }

    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        writing::write_many(self, &files).await
    }

    async fn stat(&self, path: &SandboxPath) -> Result<Entry> {
        let mut entry = self.entry(path).await?;
        self.read_links(std::slice::from_mut(&mut entry)).await?;
        Ok(entry)
    }

    async fn exists(&self, path: &SandboxPath) -> Result<bool> {
        match self.entry(path).await {
            Ok(_) => Ok(true),
            Err(failure) if matches!(failure.code(), "file.not-found" | "file.not-dir") => {
                Ok(false)
            }
            Err(failure) => Err(failure),
        }
    }

    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        let mut entries = self.list_dir(path, depth).await?;
        self.read_links(&mut entries).await?;
        Ok(entries)
    }

    async fn make_dir(&self, path: &SandboxPath) -> Result<()> {
        let rpc = self.rpc("filesystem.Filesystem/MakeDir").replayable();
        match self.envd.unary(rpc, &json!({ "path": path.as_str() })).await {
            Ok(IgnoredAny) | Err(EnvdError::Refused { code: Code::AlreadyExists, .. }) => Ok(()),
            Err(error) => Err(explain(path, error, ErrorKind::AlreadyExists)),
        }
    }

    async fn rename(&self, source: &SandboxPath, destination: &SandboxPath) -> Result<()> {
        refuse_root(source)?;
        refuse_root(destination)?;
        // envd creates the destination's parents first, and keeps them if the move then fails.
        self.entry(source).await?;
        match destination.relative_to(source) {
            Some("") => return Ok(()),
            Some(_) => return Err(invalid(source, "it cannot be moved into itself")),
            None => {}
        }
        let request = json!({ "source": source.as_str(), "destination": destination.as_str() });
        match self.envd.unary(self.rpc("filesystem.Filesystem/Move"), &request).await {
            Ok(IgnoredAny) => Ok(()),
            Err(error) => {
                let subject = format!("{source} to {destination}");
                Err(explain(subject, error, ErrorKind::InvalidInput))
            }
        }
    }

    async fn remove(&self, path: &SandboxPath, recursive: bool) -> Result<()> {
        refuse_root(path)?;
        // envd's own call always takes a whole tree, and does not mind a missing one.
        if !recursive {
            return self.remove_one(path).await;
        }
        self.entry(path).await?;
        let rpc = self.rpc("filesystem.Filesystem/Remove").replayable();
        match self.envd.unary(rpc, &json!({ "path": path.as_str() })).await {
            Ok(IgnoredAny) => Ok(()),
            Err(error) => Err(explain(path, error, ErrorKind::InvalidInput)),
        }
    }

    async fn chmod(&self, path: &SandboxPath, mode: u32) -> Result<()> {
        self.set_mode(path, &[], mode).await
    }

    async fn symlink(&self, path: &SandboxPath, target: &str) -> Result<()> {
        let parent = refuse_root(path)?;
        match self.link(path, target).await {
            Err(failure) if failure.code() == "file.not-found" => {
                self.make_dir(&parent).await?;
                self.link(path, target).await
            }
            linked => linked,
        }
    }

    async fn watch(&self, path: &SandboxPath, recursive: bool) -> Result<ChangeStream> {
        watch::start(self.clone(), path.clone(), recursive).await
    }

    async fn find_text(
        &self,
        folder: &SandboxPath,
        text: &str,
        max_matches: usize,
    ) -> Result<Vec<TextMatch>> {
        finding::find_text(self, folder, text, max_matches).await
    }

    async fn find_names(&self, folder: &SandboxPath, pattern: &str) -> Result<Vec<SandboxPath>> {
        finding::find_names(self, folder, pattern).await
    }
}
