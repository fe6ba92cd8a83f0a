//! Writes one file: from memory, which can be retried, or from a stream, which cannot.

use std::{
    io::{self, ErrorKind},
    pin::pin,
};

use bytes::BytesMut;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::{
    Body, Method, RequestBuilder,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
    multipart::{Form, Part},
};
use sandplug_sandbox::{ByteStream, Bytes, Failure, Result, SandboxPath};
use serde::de::IgnoredAny;
use tokio::sync::mpsc;

use super::{E2bFiles, failures::explain, gzip};
use crate::{
    envd::{Feature, Replay},
    http::malformed,
};

/// A stream is sent in pieces of at most this size, so that a slow link still shows progress.
const PIECE_BYTES: usize = 512 << 10;
/// A body from memory shows no progress, so it gets one more request timeout for each of these.
const BYTES_PER_TIMEOUT: usize = 4 << 20;
const MAX_ANSWER_BYTES: usize = 8 << 20;

/// A piece of the content, or `None` for its end.
type Piece = Option<Bytes>;

impl E2bFiles {
    pub(super) async fn upload_whole(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        if !self.envd.has(Feature::OctetStream) {
            return self.upload_form(path, Some(path), lone_part(content.into()), 1).await;
        }
        let body = if self.gzip {
            gather(path, gzip::compress(stream::iter([Ok(content)]))).await?
        } else {
            content
        };
        self.deliver_whole(path, self.raw_upload(path)?, body, 1).await
    }

    /// Sends a form of `count` files. `place` overrides their names, and a failure names `subject`.
    pub(super) async fn upload_form(
        &self,
        subject: &SandboxPath,
        place: Option<&SandboxPath>,
        form: Form,
        count: usize,
    ) -> Result<()> {
        let content_type = format!("multipart/form-data; boundary={}", form.boundary());
        // As a form it would be a stream, which can be sent only once.
        let body = gather(subject, form.into_stream().map_err(io::Error::other)).await?;
        let request = self.upload(place)?.header(CONTENT_TYPE, content_type);
        self.deliver_whole(subject, request, body, count).await
    }

    pub(super) async fn upload_stream(
        &self,
        path: &SandboxPath,
        content: ByteStream,
    ) -> Result<u64> {
        let (pieces, wanted) = mpsc::channel(2);
        let body = body_of(wanted);
        let request = if self.gzip {
            self.raw_upload(path)?.body(Body::wrap_stream(gzip::compress(body)))
        } else if self.envd.has(Feature::OctetStream) {
            self.raw_upload(path)?.body(Body::wrap_stream(body))
        } else {
            self.upload(Some(path))?.multipart(lone_part(Body::wrap_stream(body)))
        };

        let mut answer = pin!(self.deliver(path, request, Replay::Unsafe, 1));
        let size = tokio::select! {
            biased;
            size = self.feed(content, pieces) => size?,
            early = &mut answer => return early.and(Err(unconfirmed())),
        };
        self.promptly(answer).await??;
        size.ok_or_else(unconfirmed)
    }

    /// Returns the size, unless the request ended first. Only waits for the sandbox are timed.
    async fn feed(
        &self,
        mut content: ByteStream,
        pieces: mpsc::Sender<Piece>,
    ) -> Result<Option<u64>> {
        let mut size = 0;
        while let Some(mut chunk) = content.try_next().await? {
            size += chunk.len() as u64;
            while !chunk.is_empty() {
                let piece = chunk.split_to(chunk.len().min(PIECE_BYTES));
                if self.promptly(pieces.send(Some(piece))).await?.is_err() {
                    return Ok(None);
                }
            }
        }
        Ok(self.promptly(pieces.send(None)).await?.is_ok().then_some(size))
    }

    fn upload(&self, path: Option<&SandboxPath>) -> Result<RequestBuilder> {
        Ok(self.transfer(Method::POST, path)?.headers(self.metadata.clone()))
    }

    fn raw_upload(&self, path: &SandboxPath) -> Result<RequestBuilder> {
        let request = self.upload(Some(path))?.header(CONTENT_TYPE, "application/octet-stream");
        Ok(if self.gzip { request.header(CONTENT_ENCODING, "gzip") } else { request })
    }

    async fn deliver_whole(
        &self,
        subject: &SandboxPath,
        request: RequestBuilder,
        body: Bytes,
        count: usize,
    ) -> Result<()> {
        let timeouts = u32::try_from(1 + body.len() / BYTES_PER_TIMEOUT).unwrap_or(u32::MAX);
        let patience = self.envd.request_timeout().saturating_mul(timeouts);
        self.within(patience, self.deliver(subject, request.body(body), Replay::Safe, count))
            .await?
    }

    /// Succeeds only if envd confirms `count` files: it skips a part that it does not understand.
    async fn deliver(
        &self,
        subject: &SandboxPath,
        request: RequestBuilder,
        replay: Replay,
        count: usize,
    ) -> Result<()> {
        let refused = |error| explain(subject, error, ErrorKind::IsADirectory);
        let response = self.envd.send(request, replay).await.map_err(refused)?;
        let answer = self.envd.body(response, MAX_ANSWER_BYTES).await.map_err(refused)?;
        match serde_json::from_slice::<Vec<IgnoredAny>>(&answer) {
            Ok(written) if written.len() == count => Ok(()),
            _ => Err(unconfirmed()),
        }
    }
}

fn unconfirmed() -> Failure {
    malformed("an answer that does not match the upload")
}

/// The form for a file whose path is in the query, where any name is safe.
fn lone_part(content: Body) -> Form {
    Form::new().part("file", Part::stream(content).file_name("file"))
}

/// Fails if the sender goes before the end, so that envd never takes a part for the whole.
fn body_of(pieces: mpsc::Receiver<Piece>) -> impl Stream<Item = io::Result<Bytes>> {
    let body = stream::try_unfold(pieces, |mut pieces| async {
        let piece = pieces.recv().await.ok_or(ErrorKind::UnexpectedEof)?;
        Ok(piece.map(|piece| (piece, pieces)))
    });
    body.fuse()
}

async fn gather(path: &SandboxPath, body: impl Stream<Item = io::Result<Bytes>>) -> Result<Bytes> {
    let mut body = pin!(body);
    let mut whole = BytesMut::new();
    while let Some(chunk) = body.try_next().await.map_err(|error| Failure::file(path, &error))? {
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.freeze())
}
