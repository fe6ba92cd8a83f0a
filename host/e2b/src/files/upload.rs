//! Writes one file: from memory, which can be retried, or from a stream, which cannot.

use std::{
    io::{self, ErrorKind},
    pin::pin,
};

use bytes::BytesMut;
use futures::{Stream, TryStreamExt, stream};
use reqwest::{
    Body, Method, RequestBuilder,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
    multipart::{Form, Part},
};
use sandplug_remote::writing::Uploads;
use sandplug_sandbox::{ByteStream, Bytes, Failure, NewFile, Result, SandboxPath, async_trait};
use serde::de::IgnoredAny;

use super::{E2bFiles, failures::explain, gzip};
use crate::{
    envd::{Feature, Replay},
    http::E2B,
};

const MAX_ANSWER_BYTES: usize = 8 << 20;

#[async_trait]
impl Uploads for E2bFiles {
    async fn upload_whole(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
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

    async fn upload_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        let send = |body| async {
            let request = if self.gzip {
                self.raw_upload(path)?.body(Body::wrap_stream(gzip::compress(body)))
            } else if self.envd.has(Feature::OctetStream) {
                self.raw_upload(path)?.body(Body::wrap_stream(body))
            } else {
                self.upload(Some(path))?.multipart(lone_part(Body::wrap_stream(body)))
            };
            self.deliver(path, request, Replay::Unsafe, 1).await
        };
        E2B.upload(content, self.envd.request_timeout(), send).await
    }

    async fn upload_many(&self, files: &[NewFile]) -> Vec<Result<()>> {
        self.upload_in_batches(files).await
    }

    /// envd writes as root, whoever is to own the file.
    fn as_uploader(&self) -> Self {
        self.clone().as_user("root")
    }
}

impl E2bFiles {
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
        let time_limit = sandplug_remote::time_limit_for(&body, self.envd.request_timeout());
        E2B.within(time_limit, self.deliver(subject, request.body(body), Replay::Safe, count))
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
            _ => Err(E2B.unconfirmed()),
        }
    }
}

/// The form for a file whose path is in the query, where any name is safe.
fn lone_part(content: Body) -> Form {
    Form::new().part("file", Part::stream(content).file_name("file"))
}

async fn gather(path: &SandboxPath, body: impl Stream<Item = io::Result<Bytes>>) -> Result<Bytes> {
    let mut body = pin!(body);
    let mut whole = BytesMut::new();
    while let Some(chunk) = body.try_next().await.map_err(|error| Failure::file(path, &error))? {
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.freeze())
}
