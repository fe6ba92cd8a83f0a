//! The content of files, up and down.

use std::io::{self, ErrorKind};

use bytes::Bytes;
use futures::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use tokio::{fs::File, io::AsyncWriteExt};
use tokio_util::io::ReaderStream;

use super::ToolboxRequest;
use crate::{
    daytona::{
        Habit, Refusal,
        wire::{Outcome, body, ok},
    },
    server::{Answer, Body, Chunks, random_name},
};

const CHUNK_BYTES: usize = 256 << 10;
const KIND: u32 = 0o170_000;
const REGULAR: u32 = 0o100_000;

#[derive(Deserialize)]
struct Wanted {
    paths: Vec<String>,
}

pub(super) fn refusal(path: &str, error: &io::Error) -> Refusal {
    let message = format!("{path}: {error}");
    match error.kind() {
        ErrorKind::NotFound => Refusal::new(404, "FILE_NOT_FOUND", message),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            Refusal::new(403, "FILE_ACCESS_DENIED", message)
        }
        ErrorKind::NotADirectory => Refusal::new(400, "INVALID_FILE_PATH", message),
        _ => Refusal::internal(message),
    }
}

fn irregular(path: &str) -> Refusal {
    Refusal::new(400, "INVALID_FILE_PATH", format!("{path}: not a regular file"))
}

impl ToolboxRequest<'_> {
    /// The query's `path`.
    pub(super) fn path(&self) -> Outcome<String> {
        let path = self.call.query("path").filter(|path| path.starts_with('/'));
        path.ok_or_else(|| Refusal::new(400, "INVALID_FILE_PATH", "the path must be absolute"))
    }

    pub(super) async fn open(&self, path: &str) -> Outcome<File> {
        let agent = &self.daemon.guest.agent;
        match agent.describe(path).await.map_err(|error| refusal(path, &error))?.followed_mode
            & KIND
        {
            REGULAR | 0 => {}
            _ => return Err(irregular(path)),
        }
        let opened = async { agent.call(&["open", path]).await?.into_file() };
        opened.await.map_err(|error| refusal(path, &error))
    }

    pub(super) async fn create(&self, path: &str) -> Outcome<File> {
        let (agent, platform) = (&self.daemon.guest.agent, &self.sandbox.platform);
        if let Ok(entry) = agent.describe(path).await {
            let mode =
                if platform.has(Habit::RefusesLinks) { entry.mode } else { entry.followed_mode };
            if !matches!(mode & KIND, REGULAR | 0) {
                return Err(irregular(path));
            }
        } else if let Some((folder, _)) =
            path.rsplit_once('/').filter(|_| platform.has(Habit::MakesParents))
        {
            let _ = agent.call(&["make-folders", folder]).await;
        }
        let created = async { agent.call(&["create", path]).await?.into_file() };
        created.await.map_err(|error| refusal(path, &error))
    }

    async fn receive(&self, path: &str, mut part: multer::Field<'_>) -> Outcome<usize> {
        let (mut file, mut size) = (self.create(path).await?, 0);
        while let Some(chunk) = part.chunk().await.map_err(Refusal::bad)? {
            size += chunk.len();
            file.write_all(&chunk).await.map_err(|error| refusal(path, &error))?;
        }
        file.flush().await.map(|()| size).map_err(|error| refusal(path, &error))
    }

    fn form(&self) -> Outcome<multer::Multipart<'static>> {
        let boundary = multer::parse_boundary(self.call.header("content-type").unwrap_or_default());
        Ok(multer::Multipart::new(self.call.take_body(), boundary.map_err(Refusal::bad)?))
    }
}

fn chunks(file: File) -> Chunks {
    ReaderStream::with_capacity(file, CHUNK_BYTES).boxed()
}

pub(super) async fn download(visit: &ToolboxRequest<'_>) -> Outcome {
    let content = chunks(visit.open(&visit.path()?).await?);
    Ok(Answer::new(200, Body::Frames(content)).header("content-type", "application/octet-stream"))
}

pub(super) async fn upload(visit: &ToolboxRequest<'_>) -> Outcome {
    let (path, mut form) = (visit.path()?, visit.form()?);
    let part =
        form.next_field().await.map_err(Refusal::bad)?.filter(|it| it.name() == Some("file"));
    let bytes = visit.receive(&path, part.ok_or_else(|| Refusal::bad("no part `file`"))?).await?;
    ok(json!({ "path": path, "bytes": bytes }))
}

/// A success, whatever becomes of each file.
pub(super) async fn bulk_upload(visit: &ToolboxRequest<'_>) -> Outcome {
    let (mut form, mut path) = (visit.form()?, String::new());
    let (mut files, mut errors) = (Vec::new(), Vec::new());
    while let Some(part) = form.next_field().await.map_err(Refusal::bad)? {
        match part.name().and_then(|name| name.strip_prefix("files[")?.split_once("].")) {
            Some((_, "path")) => path = part.text().await.map_err(Refusal::bad)?,
            Some((_, "file")) => match visit.receive(&path, part).await {
                Ok(bytes) => files.push(json!({ "path": path, "bytes": bytes })),
                Err(refusal) => errors.push(refusal.message),
            },
            _ => errors.push("unknown part".into()),
        }
    }
    ok(json!({ "files": files, "errors": errors }))
}

pub(super) async fn bulk_download(visit: &ToolboxRequest<'_>) -> Outcome {
    let (Wanted { paths }, boundary) = (body(visit.call).await?, random_name(32));
    let text = |text: String| stream::iter([Ok(Bytes::from(text))]).boxed();
    let mut pieces = Vec::new();
    for path in paths {
        let (name, media_type, content) = match visit.open(&path).await {
            Ok(file) => ("file", "application/octet-stream", chunks(file)),
            Err(Refusal { code: code @ "FILE_NOT_FOUND", message, .. }) => {
                let error = json!({ "path": path, "message": message, "code": code });
                ("error", "application/json", text(error.to_string()))
            }
            Err(refusal) => return Err(refusal),
        };
        let (rough, exact) = (
            path.replace(|c: char| !c.is_ascii_alphanumeric() && c != '/', "_"),
            utf8_percent_encode(&path, NON_ALPHANUMERIC),
        );
        let head = format!(
            "--{boundary}\r\nContent-Type: {media_type}\r\n\
             Content-Disposition: form-data; name=\"{name}\"; filename=\"{rough}\"; filename*=utf-8''{exact}\r\n\r\n"
        );
        pieces.extend([text(head), content, text("\r\n".into())]);
    }
    pieces.push(text(format!("--{boundary}--\r\n")));
    let answer = Answer::new(200, Body::Frames(stream::iter(pieces).flatten().boxed()));
    Ok(answer.header("content-type", format!("multipart/form-data; boundary={boundary}")))
}

pub(super) async fn make_folder(visit: &ToolboxRequest<'_>) -> Outcome {
    let (path, is_lenient) = (visit.path()?, visit.sandbox.platform.has(Habit::MakesParents));
    let made = visit
        .daemon
        .guest
        .agent
        .call(&[if is_lenient { "make-folders" } else { "make-folder" }, &path])
        .await;
    made.map(|_| Answer::empty(201)).map_err(|error| refusal(&path, &error))
}
