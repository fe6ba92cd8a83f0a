//! The Filesystem service.

mod entry;
mod watch;

use std::{
    io::{self, ErrorKind::NotFound},
    sync::Arc,
};

use rustix::io::Errno;
use serde::Deserialize;
use serde_json::{Value, json};

pub(in crate::e2b) use self::watch::Watchers;
use super::{
    connect::{Code, RpcError, server_stream, unary},
    go,
};
use crate::{
    e2b::envd::Envd,
    server::{Answer, Call},
};

/// Any request of this service. Each method reads its own fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    path: String,
    source: String,
    destination: String,
    depth: u32,
    recursive: bool,
    #[serde(alias = "include_entry")]
    include_entry: bool,
    #[serde(alias = "watcher_id")]
    watcher_id: String,
}

/// One call's view of the files.
struct Filesystem<'a> {
    envd: &'a Arc<Envd>,
    call: &'a Call,
}

pub(super) async fn serve(envd: &Arc<Envd>, method: &str, call: &Call) -> Option<Answer> {
    let (files, watchers) = (&Filesystem { envd, call }, &envd.watchers);
    Some(match method {
        "Stat" => unary(call, |request| files.stat(request)).await,
        "MakeDir" => unary(call, |request| files.make_dir(request)).await,
        "Move" => unary(call, |request| files.rename(request)).await,
        "Remove" => unary(call, |request| files.remove(request)).await,
        "ListDir" => unary(call, |request| files.list_dir(request)).await,
        "WatchDir" => {
            let watch = async |request| files.watch(request).await.map(watch::messages);
            server_stream(call, r#"{"keepalive":{}}"#, watch).await
        }
        "CreateWatcher" => {
            let create = async |request| Ok(watchers.add(envd, files.watch(request).await?));
            unary(call, create).await
        }
        "GetWatcherEvents" => unary(call, async |it: Request| watchers.drain(&it.watcher_id)).await,
        "RemoveWatcher" => unary(call, async |it: Request| watchers.remove(&it.watcher_id)).await,
        _ => return None,
    })
}

impl Filesystem<'_> {
    async fn stat(&self, request: Request) -> Result<Value, RpcError> {
        self.entry(&self.resolve(&request.path)?).await
    }

    async fn make_dir(&self, request: Request) -> Result<Value, RpcError> {
        let path = self.resolve(&request.path)?;
        match self.envd.guest.agent.is_folder(&path).await {
            Ok(true) => {
                Err(Code::AlreadyExists.because(format!("directory already exists: {path}")))
            }
            Ok(false) => Err(Code::InvalidArgument
                .because(format!("path already exists but it is not a directory: {path}"))),
            Err(error) if error.kind() == NotFound => {
                self.make_folders(&path).await?;
                self.entry(&path).await
            }
            Err(error) => Err(failed(&format!("stat {path}"), &error)),
        }
    }

    async fn rename(&self, request: Request) -> Result<Value, RpcError> {
        let (from, to) = (self.resolve(&request.source)?, self.resolve(&request.destination)?);
        self.make_folders(&go::parent(&to)).await?;
        let renamed = self.envd.guest.agent.call(&["rename", &from, &to]).await;
        renamed.map_err(|error| failed(&format!("rename {from} {to}"), &error))?;
        self.entry(&to).await
    }

    async fn remove(&self, request: Request) -> Result<Value, RpcError> {
        let path = self.resolve(&request.path)?;
        let removed = self.envd.guest.agent.call(&["remove", &path]).await;
        removed.map(|_| json!({})).map_err(|error| failed(&format!("unlinkat {path}"), &error))
    }

    async fn list_dir(&self, request: Request) -> Result<Value, RpcError> {
        let folder = self.folder(&request.path).await?;
        let entries = entry::list(self.envd, &folder, request.depth).await;
        Ok(
            json!({ "entries": entries.map_err(|error| failed(&format!("open {folder}"), &error))? }),
        )
    }

    async fn watch(&self, request: Request) -> Result<watch::Events, RpcError> {
        watch::start(self.envd, self.folder(&request.path).await?, &request).await
    }

    fn resolve(&self, path: &str) -> Result<String, RpcError> {
        let resolved = super::resolve(path, super::user(self.envd, self.call)?);
        resolved.map_err(|reason| Code::InvalidArgument.because(reason))
    }

    /// Resolves a path that must lead to a folder.
    async fn folder(&self, path: &str) -> Result<String, RpcError> {
        let path = self.resolve(path)?;
        match self.envd.guest.agent.is_folder(&path).await {
            Ok(true) => Ok(go::join(&path, "")),
            Ok(false) => {
                Err(Code::InvalidArgument.because(format!("path is not a directory: {path}")))
            }
            Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => {
                Err(Code::FailedPrecondition.because(format!("cyclic symlink at {path}")))
            }
            Err(error) => Err(failed(&format!("lstat {path}"), &error)),
        }
    }

    async fn entry(&self, path: &str) -> Result<Value, RpcError> {
        let entry = entry::describe(self.envd, path).await;
        Ok(json!({ "entry": entry.map_err(|error| failed(&format!("lstat {path}"), &error))? }))
    }

    async fn make_folders(&self, path: &str) -> Result<(), RpcError> {
        let made = self.envd.guest.agent.call(&["make-folders", path]).await;
        made.map(drop).map_err(|error| Code::Internal.during(&format!("mkdir {path}"), &error))
    }
}

/// Only a missing file has a code of its own. Other causes show in the text alone.
fn failed(action: &str, error: &io::Error) -> RpcError {
    match error.kind() {
        NotFound => Code::NotFound.during(action, error),
        io::ErrorKind::Other => Code::Internal.because(format!("marshal message: proto: {error}")),
        _ => Code::Internal.during(action, error),
    }
}
