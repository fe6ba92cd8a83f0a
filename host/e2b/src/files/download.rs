//! Reads a file as it arrives.

use std::io::ErrorKind;

use futures::{StreamExt, stream};
use reqwest::{
    Method, Response, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderValue},
};
use sandplug_sandbox::{ByteStream, Result, SandboxPath};

use super::{E2bFiles, failures::explain, gzip};
use crate::{
    envd::{Envd, Replay},
    http::malformed,
};

impl E2bFiles {
    pub(super) async fn download(&self, path: &SandboxPath) -> Result<ByteStream> {
        let mut request = self.transfer(Method::GET, Some(path))?;
        if self.gzip {
            request = request.header(ACCEPT_ENCODING, "gzip");
        }
        let response = self.with_deadline(self.envd.send(request, Replay::Safe)).await?;
        let response = response.map_err(|error| explain(path, error, ErrorKind::IsADirectory))?;
        let encoding = response.headers().get(CONTENT_ENCODING).map(HeaderValue::as_bytes);
        match (response.status(), encoding) {
            (StatusCode::OK, None | Some(b"identity")) => Ok(self.clone().chunks(response)),
            (StatusCode::OK, Some(b"gzip")) => {
                Ok(gzip::decompress(path.clone(), self.clone().chunks(response)))
            }
            _ => Err(malformed("a file in a form that was not asked for")),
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
