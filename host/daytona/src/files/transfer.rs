//! One file's content, up or down.

use futures::{StreamExt, stream};
use reqwest::{
    Body, Method,
    multipart::{Form, Part},
};
use sandplug_remote::{
    file_failures::refuse_root, finding::Programs, http::Replay, time_limit_for, writing::Uploads,
};
use sandplug_sandbox::{ByteStream, Bytes, NewFile, Result, SandboxPath, async_trait};

use super::DaytonaFiles;
use crate::http::{DAYTONA, Error};

/// Makes the folder, refuses a folder as the file, and prints the path behind any links.
const PREPARE: &str = r#"mkdir -p "$1/." || exit
if [ -d "$2" ]; then echo 'Is a directory' >&2; exit 1; fi
exec realpath -mz "$2""#;

impl DaytonaFiles {
    pub(super) async fn download(&self, path: &SandboxPath) -> Result<ByteStream> {
        let request = self.toolbox.transfer(Method::GET, "/files/download");
        let sent = self.toolbox.send(request.query(&[("path", path.as_str())]), Replay::Safe);
        let response = match self.toolbox.with_deadline(sent).await? {
            Ok(response) => response,
            Err(error) => return Err(self.explain(path, error).await),
        };
        // The clock runs only while a chunk is wanted, so a slow reader is never timed out.
        let state = (self.toolbox.clone(), response);
        let chunks = stream::try_unfold(state, |(toolbox, mut response)| async {
            match toolbox.with_deadline(response.chunk()).await? {
                Ok(chunk) => Ok(chunk.map(|chunk| (chunk, (toolbox, response)))),
                Err(_) => Err(toolbox.cut().await),
            }
        });
        Ok(chunks.boxed())
    }

    async fn upload(&self, path: SandboxPath, content: Part) -> Result<(), Error> {
        let request = self.toolbox.transfer(Method::POST, "/files/upload");
        let request = request.query(&[("path", path.as_str())]);
        let request = request.multipart(Form::new().part("file", content.file_name("file")));
        self.toolbox.send(request, Replay::Unsafe).await.map(drop)
    }

    async fn prepare(&self, path: &SandboxPath) -> Result<SandboxPath> {
        let parent = refuse_root(path)?;
        let printed = self.script(path, PREPARE, &[parent.as_str(), path.as_str()]).await?;
        let resolved = str::from_utf8(&printed).ok().and_then(|text| text.strip_suffix('\0'));
        Ok(resolved.and_then(|text| SandboxPath::parse(text).ok()).unwrap_or_else(|| path.clone()))
    }
}

#[async_trait]
impl Uploads for DaytonaFiles {
    /// Usually one request. Only after a refusal is the way prepared.
    async fn upload_whole(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        let time_limit = time_limit_for(&content, self.toolbox.api.timeout);
        let send = |to| DAYTONA.within(time_limit, self.upload(to, Part::stream(content.clone())));
        match send(path.clone()).await? {
            Ok(()) => return Ok(()),
            Err(Error::Failed(failure)) if failure.code() != "sandbox.token" => {
                return Err(failure);
            }
            Err(_) => {}
        }
        match send(self.prepare(path).await?).await? {
            Ok(()) => Ok(()),
            Err(error) => Err(self.explain(path, error).await),
        }
    }

    async fn upload_stream(&self, path: &SandboxPath, content: ByteStream) -> Result<u64> {
        let destination = self.prepare(path).await?;
        let send = |body| async {
            match self.upload(destination, Part::stream(Body::wrap_stream(body))).await {
                Ok(()) => Ok(()),
                Err(error) => Err(self.explain(path, error).await),
            }
        };
        DAYTONA.upload(content, self.toolbox.api.timeout, send).await
    }

    async fn upload_many(&self, files: &[NewFile]) -> Vec<Result<()>> {
        self.upload_in_batches(files).await
    }

    /// A token of the caller's own may be for files alone.
    async fn can_commit(&self) -> bool {
        let (is_ours, root) = (!self.toolbox.has_given_token(), SandboxPath::root());
        is_ours
            || !self.program(&root, &["true"]).await.is_err_and(|it| it.code() == "sandbox.token")
    }
}
