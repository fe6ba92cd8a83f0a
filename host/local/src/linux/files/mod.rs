//! The files of a sandbox or a volume, which the host reaches through a descriptor of their root.

mod draft;
mod listing;
mod moving;
mod other_user;
mod root;
mod watch;

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::OwnedFd,
    sync::Arc,
    thread,
};

use futures::{StreamExt, TryStreamExt, stream};
use rustix::fs::{Mode, OFlags};
use sandplug_init::commands::Replies;
use sandplug_sandbox::{
    ByteStream, Bytes, ChangeStream, Entry, Failure, FailureKind, Files, NewFile, Result,
    SandboxPath, async_trait, unless_missing,
};
use tokio::{
    sync::oneshot,
    task::{JoinHandle, spawn_blocking},
};

use self::{
    draft::{Draft, Syncing},
    root::Root,
};
use super::{
    link::{Lease, Link},
    protocol::{Reply, Request, Use},
    state_failure,
    store::StateFolder,
    users,
};

const CHUNK_BYTES: usize = 1 << 20;

pub(super) enum LocalFiles {
    /// As `user`.
    Sandbox(Link),
    /// As the user of this name, in a sandbox with separate users.
    OtherUser(Link, String),
    Volume(StateFolder),
}

/// Says whether the files may still be used. A volume's always may.
#[derive(Clone)]
struct Access(Option<Arc<Lease>>);

impl Access {
    async fn check(&self) -> Result<()> {
        if let Some(lease) = &self.0 { lease.check().await } else { Ok(()) }
    }
}

impl LocalFiles {
    /// Done for each call: that counts as a use, and a kept root would keep its files mounted.
    async fn open_root(&self) -> Result<(OwnedFd, Access)> {
        match self {
            Self::Sandbox(link) | Self::OtherUser(link, _) => {
                let mut exchange = link.order(Use::OpenRoot).await?;
                Ok((exchange.descriptor()?, Access(Some(Arc::new(exchange.into_lease()?)))))
            }
            Self::Volume(slot) => {
                let root =
                    rustix::fs::open(&slot.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
                let root = unless_missing(root).map_err(|error| state_failure(&error))?;
                Ok((root.ok_or_else(|| Failure::no_such_volume(&slot.id))?, Access(None)))
            }
        }
    }

    /// Refuses a write that would pass the sandbox's cap, or take the end of the disk.
    async fn ask_for_room(&self, bytes: u64) -> Result<()> {
        let (Self::Sandbox(link) | Self::OtherUser(link, _)) = self else { return Ok(()) };
        match link.send(Request::AskForRoom { bytes }).await?.reply().await? {
            Reply::NoRoom { cause, is_cap } => {
                let code = if is_cap { "file.disk-cap" } else { "file.disk-full" };
                let message = format!("there is no room for this write: the sandbox {cause:.200}");
                Err(Failure::new(FailureKind::Limit, code, message))
            }
            _ => Ok(()),
        }
    }

    /// Runs `work` on a thread of its own, which has no more power than a sandbox.
    ///
    /// The thread is never reused, so nothing depends on giving its power back.
    async fn confined<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Root, Access) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut other = None;
        if let Self::OtherUser(link, name) = self {
            let account = Box::pin(users::find(link, name)).await?.account;
            other = Some((link.order(Use::OpenUsers).await?.descriptor()?, account));
        }
        let (root, access) = self.open_root().await?;
        let failed = |error: io::Error| {
            let message = format!("cannot act on the sandbox's files: {error}");
            Failure::new(FailureKind::Failed, "file.io", message)
        };
        let (sender, outcome) = oneshot::channel();
        let lent = access.clone();
        let act = move || {
            let outcome = match other {
                None => Root::enter(root).map(|root| work(&root, lent)),
                Some((namespace, account)) => {
                    other_user::run_as(&namespace, &account, || work(&Root::as_is(root), lent))
                }
            };
            let _ = sender.send(outcome.map_err(failed).flatten());
        };
        thread::Builder::new().name("sandplug-files".into()).spawn(act).map_err(failed)?;
        let outcome = outcome.await.map_err(|error| failed(io::Error::other(error)))?;
        access.check().await.and(outcome)
    }

    async fn at<T: Send + 'static>(
        &self,
        path: &SandboxPath,
        work: impl FnOnce(&Root, &SandboxPath) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.keeping(path, |root, path, _| work(root, path)).await
    }

    /// For work whose result goes on using the files.
    async fn keeping<T: Send + 'static>(
        &self,
        path: &SandboxPath,
        work: impl FnOnce(&Root, &SandboxPath, Access) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = path.clone();
        let working = self.confined(move |root, access| {
            work(root, &path, access).map_err(|error| Failure::file(&path, &error))
        });
        working.await
    }
}

type Work<T> = JoinHandle<io::Result<T>>;

/// A regular file of the sandbox that is already open, so any thread may use it.
struct OpenFile {
    file: Arc<File>,
    path: SandboxPath,
    access: Access,
}

impl OpenFile {
    fn new(file: File, path: &SandboxPath, access: Access) -> Self {
        Self { file: Arc::new(file), path: path.clone(), access }
    }

    fn begin<T: Send + 'static>(
        &self,
        work: impl FnOnce(&File) -> io::Result<T> + Send + 'static,
    ) -> Work<T> {
        let file = Arc::clone(&self.file);
        spawn_blocking(move || work(&file))
    }

    async fn outcome<T>(&self, work: Work<T>) -> Result<T> {
        let outcome = work.await.map_err(io::Error::from).flatten();
        self.access.check().await?;
        outcome.map_err(|error| Failure::file(&self.path, &error))
    }

    /// Reads the chunk after `last`, if there is one, while the caller is busy with that.
    fn read_on(self, last: &Bytes) -> Option<(Self, Work<Bytes>)> {
        let reading = (last.len() == CHUNK_BYTES).then(|| self.begin(read_chunk))?;
        Some((self, reading))
    }
}

/// A chunk that is not full is the last.
fn read_chunk(file: &File) -> io::Result<Bytes> {
    let size = usize::try_from(file.metadata()?.len()).unwrap_or(CHUNK_BYTES);
    let mut chunk = Vec::with_capacity(size.min(CHUNK_BYTES));
    file.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    Ok(chunk.into())
}

fn write_whole(root: &Root, new: &NewFile, syncing: Syncing) -> io::Result<()> {
    let draft = Draft::begin(root, &new.path)?;
    draft.file().write_all(&new.content)?;
    draft.commit(root, new.mode, syncing)
}

#[async_trait]
impl Files for LocalFiles {
    async fn read_stream(&self, path: &SandboxPath) -> Result<ByteStream> {
        let opening = self.keeping(path, |root, path, access| {
            let file = root.open(path)?;
            Ok((read_chunk(&file)?, OpenFile::new(file, path, access)))
        });
        let (first, file) = opening.await?;
        let rest = stream::try_unfold(file.read_on(&first), |ahead| async {
            let Some((file, reading)) = ahead else { return Ok(None) };
            let chunk = file.outcome(reading).await?;
            let ahead = file.read_on(&chunk);
            Ok(Some((chunk, ahead)))
        });
        let chunks = stream::iter([Ok(first)]).chain(rest);
        Ok(chunks.try_filter(|chunk| std::future::ready(!chunk.is_empty())).boxed())
    }

    async fn write_stream(&self, path: &SandboxPath, mut content: ByteStream) -> Result<u64> {
        let opening = self.keeping(path, |root, path, access| {
            let draft = Draft::begin(root, path)?;
            Ok((OpenFile::new(draft.file().try_clone()?, path, access), draft))
        });
        let (file, draft) = opening.await?;
        let (mut size, mut asked_for) = (0, 0);
        while let Some(chunk) = content.try_next().await? {
            size += chunk.len() as u64;
            if size >= asked_for {
                self.ask_for_room(if draft.is_visible() { chunk.len() as u64 } else { size })
                    .await?;
                asked_for = size + 4 * CHUNK_BYTES as u64;
            }
            file.outcome(file.begin(move |mut file| file.write_all(&chunk))).await?;
        }
        file.access.check().await?;
        self.at(path, move |root, _| draft.commit(root, None, Syncing::Always)).await.map(|()| size)
    }

    async fn write(&self, path: &SandboxPath, content: Bytes) -> Result<()> {
        self.ask_for_room(content.len() as u64).await?;
        let new = NewFile::new(path.clone(), content);
        self.at(path, move |root, _| write_whole(root, &new, Syncing::Always)).await
    }

    async fn write_many(&self, files: Vec<NewFile>) -> Vec<Result<()>> {
        let count = files.len();
        let bytes = files.iter().map(|file| file.content.len() as u64).sum();
        if let Err(failure) = self.ask_for_room(bytes).await {
            return vec![Err(failure); count];
        }
        let writing = self.confined(move |root, _| {
            let write = |new| {
                write_whole(root, new, Syncing::IfReplacing)
                    .map_err(|e| Failure::file(&new.path, &e))
            };
            Ok(files.iter().map(write).collect())
        });
        writing.await.unwrap_or_else(|failure| vec![Err(failure); count])
    }

    async fn stat(&self, path: &SandboxPath) -> Result<Entry> {
        self.at(path, listing::stat).await
    }

    async fn list(&self, path: &SandboxPath, depth: u32) -> Result<Vec<Entry>> {
        let path = path.clone();
        self.confined(move |root, _| listing::list(root, &path, depth)).await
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
        // Its thread could not outlast the call.
        if matches!(self, Self::OtherUser(..)) {
            return Err(Failure::unsupported(
                "files.watch.user",
                "watch files as the default user, `user`",
            ));
        }
        let starting = self.keeping(path, move |root, path, Access(lease)| {
            watch::start(root, path, recursive, lease)
        });
        starting.await
    }
}
