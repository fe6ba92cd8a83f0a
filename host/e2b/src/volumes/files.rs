//! A volume's content as [`Files`].

use std::{
    io::ErrorKind,
    iter::successors,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, stream};
use reqwest::{Body, Method, RequestBuilder, Response, header::CONTENT_TYPE};
use sandplug_sandbox::{
    ByteStream, Bytes, Entry, EntryKind, Failure, FailureKind, Files, MAX_ENTRIES, Result,
    SandboxPath, async_trait,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::Content;
use crate::{
    api::wire::rfc3339,
    files::failures::{check_depth, check_mode, failure, refuse_root, too_many},
    http::{self, E2B, malformed},
};

/// The most levels that E2B lists at once.
const MAX_DEPTH: u32 = 10;
const MAX_ANSWER_BYTES: usize = 64 << 20;
/// How far up a path to look for the cause of a failure.
const MAX_ANCESTORS: usize = 32;
const NEW_FILE_MODE: u32 = 0o644;

#[derive(Deserialize)]
struct Stat {
    path: String,
    #[serde(rename = "type")]
    kind: String,
    size: u64,
    mode: u32,
    uid: u32,
    gid: u32,
    #[serde(deserialize_with = "rfc3339")]
    mtime: SystemTime,
    target: Option<String>,
}

impl Stat {
    fn kind(&self) -> EntryKind {
        match self.kind.as_str() {
            "file" => EntryKind::File,
            "directory" => EntryKind::Dir,
            "symlink" => EntryKind::Symlink,
            _ => EntryKind::Other,
        }
    }

    fn into_entry(self, path: SandboxPath) -> Entry {
        let mut entry = Entry::new(path, self.kind(), self.size, self.mode, self.mtime);
        entry.target = self.target.filter(|_| entry.kind == EntryKind::Symlink);
        entry
    }
}

pub(super) struct VolumeFiles {
    content: Arc<Content>,
}

#[async_trait]
impl Files for VolumeFiles {
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream> {
        let request = self.content.request(Method::GET, "file", path);
        let response = self.with_deadline(path, request).await;
        let response = self.explained(path, Some(ErrorKind::IsADirectory), response).await?;
        Ok(chunks(response, self.content.timeout()))
    }

    async fn write_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        let request = self.upload(path).await?;
        let send = |body| async {
            self.content.send(path, request.body(Body::wrap_stream(body))).await.map(drop)
        };
        let size = E2B.upload(content, self.content.timeout(), send).await;
        self.explained(path, None, size).await
    }

    async fn write(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        let time_limit = sandplug_remote::time_limit_for(&content, self.content.timeout());
        let request = self.upload(path).await?.body(content);
        let written = E2B.within(time_limit, self.content.send(path, request)).await?;
        self.explained(path, None, written).await.map(drop)
    }

    async fn stat(&self, path: &SandboxPath) -> Result<Entry> {
        let stat = self.describe(path).await;
        Ok(self.explained(path, None, stat).await?.into_entry(path.clone()))
    }

    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        check_depth(path, depth)?;
        let (mut entries, mut folders) = (Vec::new(), vec![(path.clone(), depth)]);
        while let Some((folder, depth)) = folders.pop() {
            for entry in self.list_once(&folder, depth.min(MAX_DEPTH)).await? {
                let levels = entry.path.relative_to(&folder).map(|rest| rest.split('/').count());
                if entry.kind == EntryKind::Dir
                    && depth > MAX_DEPTH
                    && levels == Some(MAX_DEPTH as usize)
                {
                    folders.push((entry.path.clone(), depth - MAX_DEPTH));
                }
                entries.push(entry);
            }
            if entries.len() > MAX_ENTRIES {
                return Err(too_many(path));
            }
        }
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    async fn make_dir(&self, path: &SandboxPath) -> Result<()> {
        let request = self.content.request(Method::POST, "dir", path).query(&[("force", true)]);
        let made = self.with_deadline(path, request).await;
        self.explained(path, Some(ErrorKind::AlreadyExists), made).await.map(drop)
    }

    async fn rename(&self, _: &SandboxPath, _: &SandboxPath) -> Result<()> {
        Err(Failure::unsupported(
            "volumes.rename",
            "mount the volume in a sandbox, and move the file there",
        ))
    }

    async fn remove(&self, path: &SandboxPath, recursive: bool) -> Result<()> {
        refuse_root(path)?;
        // E2B's call always takes a whole tree.
        let is_folder = self.stat(path).await?.kind == EntryKind::Dir;
        if is_folder && !recursive && !self.list_once(path, 1).await?.is_empty() {
            return Err(failure(path, ErrorKind::DirectoryNotEmpty, "directory not empty"));
        }
        match self.with_deadline(path, self.content.request(Method::DELETE, "path", path)).await {
            // It was there, so this is the answer to a retry.
            Err(failure) if failure.kind() == FailureKind::NotFound => Ok(()),
            removed => removed.map(drop),
        }
    }

    async fn chmod(&self, path: &SandboxPath, mode: u32) -> Result<()> {
        check_mode(path, mode)?;
        if mode > 0o777 {
            let advice =
                "mount the volume in a sandbox, and set the setuid, setgid or sticky bit there";
            return Err(Failure::unsupported("volumes.special-modes", advice));
        }
        let request = self.content.request(Method::PATCH, "path", path);
        let changed = self.with_deadline(path, request.json(&json!({ "mode": mode }))).await;
        self.explained(path, None, changed).await.map(drop)
    }

    async fn symlink(&self, _: &SandboxPath, _: &str) -> Result<()> {
        Err(Failure::unsupported(
            "volumes.symlink",
            "mount the volume in a sandbox, and create the link there",
        ))
    }
}

impl VolumeFiles {
    pub(super) fn new(content: Arc<Content>) -> Self {
        Self { content }
    }

    /// A request that lacks only its body. Looking first also renews the token, for a stream.
    async fn upload(&self, path: &SandboxPath) -> Result<RequestBuilder> {
        let request = self.content.request(Method::PUT, "file", path).query(&[("force", true)]);
        let request = request.header(CONTENT_TYPE, "application/octet-stream");
        let stat = self.describe(path).await;
        match self.explained(path, None, stat).await {
            Ok(old) if old.kind() == EntryKind::Dir => {
                Err(failure(path, ErrorKind::IsADirectory, "is a directory"))
            }
            // E2B would reset these.
            Ok(old) if old.kind() == EntryKind::File => {
                Ok(request.query(&[("mode", old.mode), ("uid", old.uid), ("gid", old.gid)]))
            }
            Err(failure) if failure.code() != "file.not-found" => Err(failure),
            _ => Ok(request.query(&[("mode", NEW_FILE_MODE)])),
        }
    }

    async fn describe(&self, path: &SandboxPath) -> Result<Stat> {
        self.json(path, self.content.request(Method::GET, "path", path)).await
    }

    async fn list_once(&self, folder: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        let request = self.content.request(Method::GET, "dir", folder).query(&[("depth", depth)]);
        let found = self.json::<Option<Vec<Stat>>>(folder, request).await;
        let found = self.explained(folder, Some(ErrorKind::NotADirectory), found).await?;
        let place = |stat: Stat| match SandboxPath::root().join(&stat.path) {
            Ok(path) if path.relative_to(folder).is_some_and(|rest| !rest.is_empty()) => {
                Ok(stat.into_entry(path))
            }
            _ => Err(malformed("a listing with a path from another folder")),
        };
        found.into_iter().flatten().map(place).collect()
    }

    /// E2B has no code for a path of the wrong kind, so this looks at what is there.
    ///
    /// `wrong_kind` is what it means for the call that `path` itself is a folder, or is not one.
    async fn explained<T>(
        &self,
        path: &SandboxPath,
        wrong_kind: Option<ErrorKind>,
        outcome: Result<T>,
    ) -> Result<T> {
        let vague = match outcome {
            Err(failure) if matches!(failure.code(), "file.io" | "file.invalid") => failure,
            outcome => return outcome,
        };
        let places = successors(Some(path.clone()), SandboxPath::parent).take(MAX_ANCESTORS);
        for place in places.skip(usize::from(wrong_kind.is_none())) {
            let is_folder = match self.describe(&place).await {
                Ok(stat) if stat.kind() != EntryKind::Symlink => stat.kind() == EntryKind::Dir,
                Err(failure) if failure.code() == vague.code() => continue,
                _ => break,
            };
            let cause = wrong_kind.filter(|_| place == *path).unwrap_or(ErrorKind::NotADirectory);
            if is_folder == (cause == ErrorKind::IsADirectory) {
                return Err(Failure::file(path, &cause.into()));
            }
            break;
        }
        Err(vague)
    }

    async fn with_deadline(&self, path: &SandboxPath, request: RequestBuilder) -> Result<Response> {
        E2B.within(self.content.timeout(), self.content.send(path, request)).await?
    }

    async fn json<T: DeserializeOwned>(
        &self,
        path: &SandboxPath,
        request: RequestBuilder,
    ) -> Result<T> {
        let body = http::read_body(self.with_deadline(path, request).await?, MAX_ANSWER_BYTES);
        let body = E2B.within(self.content.timeout(), body).await?;
        let body = body.map_err(|error| E2B.unreachable(&http::cause(&error)))?;
        serde_json::from_slice(&body.ok_or_else(|| too_many(path))?)
            .map_err(|_| malformed("a response in an unexpected format"))
    }
}

/// The clock runs only while a chunk is wanted, so a slow reader is never timed out.
fn chunks(response: Response, time_limit: Duration) -> ByteStream {
    let chunks = stream::try_unfold(Box::new(response), move |mut response| async move {
        let chunk = E2B.within(time_limit, response.chunk()).await?;
        let chunk = chunk.map_err(|error| E2B.unreachable(&http::cause(&error)))?;
        Ok(chunk.map(|chunk| (chunk, response)))
    });
    chunks.boxed()
}
