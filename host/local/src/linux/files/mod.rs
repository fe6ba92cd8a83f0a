//! A sandbox's files, which the host reaches through a descriptor of its root.

mod listing;
mod root;
mod watch;

use std::{
    fs::File,
    io::{self, Read, Write},
    sync::Arc,
    thread,
};

use futures::{StreamExt, TryStreamExt, stream};
use sandplug_sandbox::{
    ByteStream, Bytes, ChangeStream, Entry, Failure, FailureKind, Files, NewFile, Result,
    SandboxPath, async_trait,
};
use tokio::sync::oneshot;

use self::root::Root;
use super::{blocking, link::Link, protocol::Request};

const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct LocalFiles {
    link: Arc<Link>,
}

impl LocalFiles {
    pub(super) fn new(link: Arc<Link>) -> Self {
        Self { link }
    }

    /// Runs `work` on a thread of its own, which has no more power than the sandbox.
    ///
    /// The thread is never reused, so nothing depends on giving its power back.
    async fn confined<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Root) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Asked for each time: a kept descriptor would keep an ended sandbox's files mounted.
        let root = self.link.order(&Request::OpenRoot).await?.descriptor()?;
        let failed = |error: io::Error| {
            let message = format!("cannot act on the sandbox's files: {error}");
            Failure::new(FailureKind::Failed, "file.io", message)
        };
        let (sender, outcome) = oneshot::channel();
        let act = move || {
            let _ = sender.send(Root::enter(root).map_err(failed).and_then(|root| work(&root)));
        };
        thread::Builder::new().name("sandplug-files".into()).spawn(act).map_err(failed)?;
        let outcome = outcome.await.map_err(|error| failed(io::Error::other(error)))?;
        self.link.check_alive().and(outcome)
    }

    async fn at<T: Send + 'static>(
        &self,
        path: &SandboxPath,
        work: impl FnOnce(&Root, &SandboxPath) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = path.clone();
        self.confined(move |root| work(root, &path).map_err(|error| Failure::file(&path, &error)))
            .await
    }
}

/// A regular file of the sandbox that is already open, so any thread may use it.
struct OpenFile {
    file: Arc<File>,
    path: SandboxPath,
    link: Arc<Link>,
}

impl OpenFile {
    fn new(file: File, path: &SandboxPath, link: &Arc<Link>) -> Self {
        Self { file: Arc::new(file), path: path.clone(), link: Arc::clone(link) }
    }

    async fn apply<T: Send + 'static>(
        &self,
        work: impl FnOnce(&File) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = Arc::clone(&self.file);
        let outcome = blocking(move || work(&file)).await;
        self.link.check_alive()?;
        outcome.map_err(|error| Failure::file(&self.path, &error))
    }
}

/// A chunk that is not full is the last.
fn read_chunk(file: &File) -> io::Result<Bytes> {
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(CHUNK_BYTES);
    let mut chunk = Vec::with_capacity(size.min(CHUNK_BYTES));
    file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok(chunk.into())
}

fn write_whole(root: &Root, new: &NewFile) -> io::Result<()> {
    let mut file = root.create(&new.path)?;
    file.write_all(&new.content)?;
    new.mode.map_or(Ok(()), |mode| root::set_mode(&file, mode))
}

#[async_trait]
impl Files for LocalFiles {
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream> {
        let opening = self.at(path, |root, path| {
            let file = root.open(path)?;
            Ok((read_chunk(&file)?, file))
        });
        let (first, file) = opening.await?;
        let more = (first.len() == CHUNK_BYTES).then(|| OpenFile::new(file, path, &self.link));
        let rest = stream::try_unfold(more, |file| async {
            let Some(file) = file else { return Ok(None) };
            let chunk = file.apply(read_chunk).await?;
            let more = (chunk.len() == CHUNK_BYTES).then_some(file);
            Ok(Some((chunk, more)))
        });
        let chunks = stream::iter([Ok(first)]).chain(rest);
        Ok(chunks.try_filter(|chunk| std::future::ready(!chunk.is_empty())).boxed())
    }

    async fn write_stream(&self, path: &SandboxPath, mut content: ByteStream) -> Result<u64> {
        let file = OpenFile::new(self.at(path, Root::create).await?, path, &self.link);
        let mut size = 0;
        while let Some(chunk) = content.try_next().await? {
            size += chunk.len() as u64;
            file.apply(move |mut file| file.write_all(&chunk)).await?;
        }
        self.link.check_alive().map(|()| size)
    }

    async fn write(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        self.at(path, move |root, path| root.create(path)?.write_all(&content)).await
    }

    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        let count = files.len();
        let writing = self.confined(move |root| {
            let write = |new| write_whole(root, new).map_err(|e| Failure::file(&new.path, &e));
            Ok(files.iter().map(write).collect())
        });
        writing.await.unwrap_or_else(|failure| vec![Err(failure); count])
    }

    async fn stat(&self, path: &SandboxPath) -> Result<Entry> {
        self.at(path, listing::stat).await
    }

    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        let path = path.clone();
        self.confined(move |root| listing::list(root, &path, depth)).await
    }

    async fn make_dir(&self, path: &SandboxPath) -> Result<()> {
        self.at(path, Root::make_dir).await
    }

    async fn rename(&self, source: &SandboxPath, destination: &SandboxPath) -> Result<()> {
        let destination = destination.clone();
        self.at(source, move |root, source| root.rename(source, &destination)).await
    }

    async fn remove(&self, path: &SandboxPath, recursive: bool) -> Result<()> {
        self.at(path, move |root, path| root.remove(path, recursive)).await
    }

    async fn chmod(&self, path: &SandboxPath, mode: u32) -> Result<()> {
        self.at(path, move |root, path| root::set_mode(root.find(path)?, mode)).await
    }

    async fn symlink(&self, path: &SandboxPath, target: &str) -> Result<()> {
        let target = target.to_owned();
        self.at(path, move |root, path| root.symlink(path, &target)).await
    }

    async fn watch(&self, path: &SandboxPath, recursive: bool) -> Result<ChangeStream> {
        let link = Arc::clone(&self.link);
        self.at(path, move |root, path| watch::start(root, path, recursive, link)).await
    }
}
