//! The volume content API, which has its own tokens and its own shape of error.

use std::io;

use futures::{StreamExt, TryStreamExt};
use sandplug_sandbox::{Entry, EntryKind, Failure, SandboxPath};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Volume, Volumes};
use crate::{
    e2b::{routes, timestamp, without},
    server::{Answer, Body, Call, lock},
};

const DEFAULT_OWNER: (u32, u32) = (9090, 9090);
const MAX_DEPTH: u32 = 10;

/// The status, the code, which is a string here, and the message.
struct Problem(u16, &'static str, String);

#[derive(Deserialize)]
struct Attributes {
    uid: Option<u32>,
    gid: Option<u32>,
    mode: Option<u32>,
}

pub(in crate::e2b) async fn serve(volumes: &Volumes, call: &Call) -> Answer {
    route(volumes, call).await.unwrap_or_else(|Problem(status, code, message)| {
        Answer::json(status, &json!({ "code": code, "message": message }))
    })
}

async fn route(volumes: &Volumes, call: &Call) -> Result<Answer, Problem> {
    let missing = |what: &str| Problem(404, "not_found", format!("{what} not found"));
    let (id, kind) = match *call.path().split('/').collect::<Vec<_>>() {
        [_, _, id, kind] if routes::has(call.method(), call.path()) => (id, kind),
        _ => return Err(missing("route")),
    };
    let token = call.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
    if !token.is_some_and(|token| volumes.opens(token, id)) {
        return Err(Problem(401, "unauthorized", "the token is invalid or has expired".into()));
    }
    let volume = volumes.find(id).ok_or_else(|| missing("volume"))?;
    let path = &SandboxPath::root().join(&call.query("path").unwrap_or_default()).map_err(bad)?;

    let status = match (call.method(), kind) {
        ("GET", "dir") => return volume.list(path, call).await,
        ("GET", "file") => return volume.download(path).await,
        ("DELETE", _) => return volume.remove(path).await,
        ("POST", _) => volume.make_dir(path, call).await.map(|()| 201)?,
        ("PUT", _) => volume.upload(path, call).await.map(|()| 201)?,
        ("PATCH", _) => {
            let changes = serde_json::from_slice(&call.read_body().await.map_err(bad)?);
            volume.change(path, &changes.map_err(bad)?).await.map(|()| 200)?
        }
        _ => 200,
    };
    Ok(Answer::json(status, &volume.view(&volume.files.stat(path).await?)))
}

impl Volume {
    async fn list(&self, path: &SandboxPath, call: &Call) -> Result<Answer, Problem> {
        let depth = call.parsed("depth").map_err(bad)?.unwrap_or(1).max(1);
        if depth > MAX_DEPTH {
            return Err(bad("depth must be between 1 and 10"));
        }
        let entries = self.files.list(path, depth).await?;
        Ok(Answer::json(200, &entries.iter().map(|entry| self.view(entry)).collect()))
    }

    async fn download(&self, path: &SandboxPath) -> Result<Answer, Problem> {
        let chunks = self.files.read_stream(path).await?.map_err(io::Error::other);
        let answer = Answer::new(200, Body::Frames(chunks.boxed()));
        Ok(answer.header("content-type", "application/octet-stream"))
    }

    async fn remove(&self, path: &SandboxPath) -> Result<Answer, Problem> {
        self.files.remove(path, true).await?;
        lock(&self.owners).retain(|owned, _| owned.relative_to(path).is_none());
        Ok(Answer::empty(204))
    }

    async fn make_dir(&self, path: &SandboxPath, call: &Call) -> Result<(), Problem> {
        let attributes = self.prepare(path, call, 0o777).await?;
        let is_new = !self.files.exists(path).await?;
        self.files.make_dir(path).await?;
        if is_new { self.change(path, &attributes).await } else { Ok(()) }
    }

    /// A file that is replaced loses its mode and its owner too.
    async fn upload(&self, path: &SandboxPath, call: &Call) -> Result<(), Problem> {
        let attributes = self.prepare(path, call, 0o666).await?;
        let chunks = call.take_body().map_err(|error| Failure::file("the request", &error));
        self.files.write_stream(path, chunks.boxed()).await?;
        self.change(path, &attributes).await
    }

    /// What a new path is to have. Without `force` it must be free, and its parent must exist.
    async fn prepare(
        &self,
        path: &SandboxPath,
        call: &Call,
        default_mode: u32,
    ) -> Result<Attributes, Problem> {
        let number = |name, default| call.parsed(name).map(|it| it.or(Some(default))).map_err(bad);
        let attributes = Attributes {
            uid: number("uid", DEFAULT_OWNER.0)?,
            gid: number("gid", DEFAULT_OWNER.1)?,
            mode: number("mode", default_mode)?,
        };
        if call.parsed("force").map_err(bad)? != Some(true) {
            self.files.stat(&path.parent().unwrap_or_else(SandboxPath::root)).await?;
            if self.files.exists(path).await? {
                return Err(Failure::file(path, &io::ErrorKind::AlreadyExists.into()).into());
            }
        }
        Ok(attributes)
    }

    async fn change(&self, path: &SandboxPath, changes: &Attributes) -> Result<(), Problem> {
        self.files.stat(path).await?;
        if let Some(mode) = changes.mode {
            self.files.chmod(path, mode & 0o777).await?;
        }
        let mut owners = lock(&self.owners);
        let (uid, gid) = owners.entry(path.clone()).or_insert(DEFAULT_OWNER);
        (*uid, *gid) = (changes.uid.unwrap_or(*uid), changes.gid.unwrap_or(*gid));
        Ok(())
    }

    fn view(&self, entry: &Entry) -> Value {
        let kind = match entry.kind {
            EntryKind::File => "file",
            EntryKind::Dir => "directory",
            EntryKind::Symlink => "symlink",
            EntryKind::Other => "unknown",
        };
        let (uid, gid) = lock(&self.owners).get(&entry.path).copied().unwrap_or(DEFAULT_OWNER);
        let time = timestamp(entry.modified_at);
        let view = json!({
            "name": entry.path.name(),
            "path": entry.path.as_str(),
            "type": kind,
            "size": entry.size,
            "mode": entry.mode,
            "uid": uid,
            "gid": gid,
            "atime": time,
            "mtime": time,
            "ctime": time,
            "target": entry.target,
        });
        without(view, Value::is_null)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure.code() {
            "file.not-found" => Self(404, "path_not_found", failure.to_string()),
            "file.exists" => Self(409, "path_already_exists", failure.to_string()),
            "file.invalid" => bad(failure),
            _ => Self(500, "internal", failure.to_string()),
        }
    }
}

fn bad(reason: impl std::fmt::Display) -> Problem {
    Problem(400, "invalid_request", reason.to_string())
}
