//! POST `/files`. Files are truncated in place, and stay as far as they got.

use std::{collections::BTreeMap, io, pin::pin};

use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{CHUNK_BYTES, failed, resolve};
use crate::{
    e2b::{
        Refusal,
        envd::{Envd, Feature, connect::proto, go},
    },
    machine::User,
    server::{Answer, Call, Chunks},
};

const MAX_KEY_BYTES: usize = 246;
const MAX_METADATA_BYTES: usize = 4096;
/// The prefix of its extended attribute counts against each key.
const KEY_OVERHEAD: usize = 9;

struct Upload<'a> {
    envd: &'a Envd,
    metadata: BTreeMap<&'a str, &'a str>,
    /// The entries of the answer, by path, in order.
    written: Vec<(String, Value)>,
}

pub(super) async fn serve(envd: &Envd, call: &Call, user: User) -> Result<Answer, Refusal> {
    let metadata = if envd.has(Feature::Metadata) { metadata(call)? } else { BTreeMap::new() };
    let mut upload = Upload { envd, metadata, written: Vec::new() };
    let modern = envd.has(Feature::Encodings);
    let body = match call.header("content-encoding") {
        Some("gzip") if modern => gunzip(call.take_body()),
        Some(other) if modern && other != "identity" => {
            return Err(Refusal::new(400, format!("unsupported Content-Encoding: {other}")));
        }
        _ => call.take_body(),
    };

    if modern && call.media_type() == "application/octet-stream" {
        let missing = || Refusal::new(400, "path query parameter is required for raw body upload");
        upload.write(resolve(&call.query("path").ok_or_else(missing)?, user)?, body).await?;
    } else {
        let boundary = multer::parse_boundary(call.header("content-type").unwrap_or_default());
        let boundary = boundary
            .map_err(|error| Refusal::new(400, format!("error parsing multipart form: {error}")))?;
        let mut parts = multer::Multipart::new(body, boundary);
        let unreadable = |error| Refusal::new(500, format!("error reading form: {error}"));
        while let Some(part) = parts.next_field().await.map_err(unreadable)? {
            if part.name() == Some("file") {
                let path = call.query("path").or_else(|| file_name(&part)).unwrap_or_default();
                upload.write(resolve(&path, user)?, part.map_err(io::Error::other)).await?;
            }
        }
    }
    let entries: Value = upload.written.into_iter().map(|(_, entry)| entry).collect();
    Ok(Answer::plain(200, entries.to_string()))
}

impl Upload<'_> {
    async fn write(
        &mut self,
        path: String,
        content: impl Stream<Item = io::Result<Bytes>>,
    ) -> Result<(), Refusal> {
        if self.written.iter().any(|(earlier, _)| *earlier == path) {
            let message = format!("you cannot upload multiple files to the same path '{path}'");
            return Err(Refusal::new(400, message));
        }
        let agent = &self.envd.guest.agent;
        let made = agent.call(&["make-folders", &go::parent(&path)]).await;
        made.map_err(|error| failed("ensuring directories for", &path, &error))?;

        let written = async {
            let mut file = agent.call(&["create", &path]).await?.into_file()?;
            // envd sets the owner, which a watch reports.
            file.set_permissions(file.metadata().await?.permissions()).await?;
            let mut content = pin!(content);
            let copied = async {
                while let Some(chunk) = content.try_next().await? {
                    file.write_all(&chunk).await?;
                }
                io::Result::Ok(())
            };
            copied.await.and(file.flush().await)?;
            let mut request = vec!["set-attributes", &path];
            request.extend(self.metadata.iter().flat_map(|(key, value)| [*key, *value]));
            agent.call(&request).await
        };
        written.await.map_err(|error| match error.kind() {
            io::ErrorKind::IsADirectory => {
                Refusal::new(400, format!("path is a directory: {path}"))
            }
            _ => failed("writing file", &path, &error),
        })?;

        let name = go::base_name(&path);
        let entry =
            json!({ "name": name, "path": path, "type": "file", "metadata": self.metadata });
        self.written.push((path, proto(entry)));
        Ok(())
    }
}

fn gunzip(body: Chunks) -> Chunks {
    let mut decoder = GzipDecoder::new(StreamReader::new(body));
    decoder.multiple_members(true);
    ReaderStream::with_capacity(decoder, CHUNK_BYTES).boxed()
}

fn metadata(call: &Call) -> Result<BTreeMap<&str, &str>, Refusal> {
    let refuse = |reason| Err(Refusal::new(400, format!("invalid metadata: {reason}")));
    let (mut metadata, mut bytes) = (BTreeMap::new(), 0);
    for name in call.head.headers.keys() {
        let Some(key) = name.as_str().strip_prefix("x-metadata-") else { continue };
        let Some(value) = call.header(name.as_str()).filter(|value| !value.contains('\t')) else {
            return refuse("values must be printable US-ASCII");
        };
        bytes += KEY_OVERHEAD + key.len() + value.len();
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) || bytes > MAX_METADATA_BYTES {
            return refuse("a key takes 1 to 246 bytes, and all together 4096");
        }
        metadata.insert(key, value);
    }
    Ok(metadata)
}

/// The whole `filename`, read as Go does: a backslash escapes only punctuation, and `%22` stays.
fn file_name(part: &multer::Field<'_>) -> Option<String> {
    let header = String::from_utf8_lossy(part.headers().get("content-disposition")?.as_bytes());
    let (_, value) = header.split_once("filename")?;
    if let Some(extended) = value.strip_prefix("*=") {
        let encoded = extended.split(';').next()?.splitn(3, '\'').last()?;
        return Some(percent_decode_str(encoded).decode_utf8_lossy().into_owned());
    }
    let Some(quoted) = value.strip_prefix("=\"") else { return part.file_name().map(String::from) };
    let (mut characters, mut name) = (quoted.chars().peekable(), String::new());
    loop {
        name.push(match characters.next()? {
            '"' => return Some(name),
            '\\' => characters.next_if(|next| r#"()<>@,;:\"/[]?="#.contains(*next)).unwrap_or('\\'),
            other => other,
        });
    }
}
