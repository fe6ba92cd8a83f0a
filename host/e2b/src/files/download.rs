//! Reads a file as it arrives.

use std::{future::ready, io::ErrorKind};

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use reqwest::{
    Method, Response, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderValue},
};
use sandplug_remote::finding::Programs;
use sandplug_sandbox::{ByteStream, Result, SandboxPath};

use super::{
    E2bFiles,
    failures::{explain, from_stderr},
    gzip,
};
use crate::{
    envd::{Envd, Replay},
    http::malformed,
};

impl E2bFiles {
    pub(super) async fn download(&self, path: &SandboxPath) -> Result<ByteStream> {
        let mut chunks = self.ask_envd(path).await?.try_filter(|chunk| ready(!chunk.is_empty()));
        let (files, path) = (self.clone(), path.clone());
        let content = async move {
            match chunks.try_next().await? {
                Some(first) => Ok(stream::iter([Ok(first)]).chain(chunks).boxed()),
                // envd trusts a file's stated size, which is 0 for the kernel's own files.
                None => files.read_by_program(&path).await,
            }
        };
        Ok(content.try_flatten_stream().boxed())
    }

    async fn read_by_program(&self, path: &SandboxPath) -> Result<ByteStream> {
        let output = self.as_root().program(path, &["cat", path.as_str()]).await?;
        if !output.status.success() {
            return Err(from_stderr(path, &output.stderr));
        }
        Ok(stream::iter((!output.stdout.is_empty()).then(|| Ok(output.stdout.into()))).boxed())
    }

    /// With gzip, envd sends most of those files whole, and a download that is cut short shows.
    async fn ask_envd(&self, path: &SandboxPath) -> Result<ByteStream> {
        let request = self.transfer(Method::GET, Some(path))?.header(ACCEPT_ENCODING, "gzip");
        let response = self.with_deadline(self.envd.send(request, Replay::Safe)).await?;
        let response = response.map_err(|error| explain(path, error, ErrorKind::IsADirectory))?;
        let encoding = response.headers().get(CONTENT_ENCODING).map(HeaderValue::as_bytes);
        match (response.status(), encoding) {
            (StatusCode::OK, None | Some(b"identity")) => Ok(self.clone().chunks(response)),
            (StatusCode::OK, Some(b"gzip")) => {
                Ok(gzip::decompress(path.clone(), self.clone().chunks(response)))
            }
            _ => Err(malformed("a file with an unexpected HTTP status or encoding")),
        }
    }

    /// The clock runs only while a chunk is wanted, so a slow reader is never timed out.
    fn chunks(self, response: Response) -> ByteStream {
        let body = self.envd.streamed(response);
        let chunks = stream::try_unfold((self.envd, body), |(envd, body)| async {
            let chunk = envd.chunk(&body, envd.request_timeout(), Envd::timed_out).await?;
            Ok(chunk.map(|chunk| (chunk, (envd, body))))
        });
        chunks.boxed()
    }
}
