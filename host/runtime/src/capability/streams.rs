//! The readers, writers and watchers of `files`.

use std::sync::Arc;

use bytes::Bytes;
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream::{self, BoxStream},
};
use sandplug_sandbox::{Change, ChangeKind, Failure, FailureKind, Files, Result, SandboxPath};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::Resource;

use super::{
    HostResult, InstanceState, check_transfer, failures::mirror, read_limit, waiting::Waitable,
    wit::files as wit,
};
use crate::gate::StreamSlot;

const MAX_CHANGES_AT_ONCE: u32 = 10_000;

pub type Reader = Incoming<Bytes>;
pub type Watcher = Incoming<Change>;

mirror!(ChangeKind, wit::ChangeKind, [Created, Written, Removed, Renamed, Attributes, Overflow]);

/// A provider's stream, which can be waited for without taking from it.
pub struct Incoming<T> {
    lookahead: Arc<Mutex<Lookahead<T>>>,
    _slot: StreamSlot,
}

struct Lookahead<T> {
    stream: stream::Fuse<BoxStream<'static, Result<T>>>,
    next: Option<Result<T>>,
}

impl<T> Lookahead<T> {
    async fn fill(&mut self) {
        if self.next.is_none() {
            self.next = self.stream.next().await;
        }
    }

    /// A failure repeats, so that a broken stream is never taken for a finished one.
    async fn take(&mut self) -> Result<Option<T>> {
        self.fill().await;
        self.next.take().transpose().inspect_err(|failure| self.next = Some(Err(failure.clone())))
    }
}

impl<T: Send + 'static> Incoming<T> {
    pub(super) fn new(stream: BoxStream<'static, Result<T>>, slot: StreamSlot) -> Self {
        let lookahead = Lookahead { stream: stream.fuse(), next: None };
        Self { lookahead: Arc::new(Mutex::new(lookahead)), _slot: slot }
    }

    fn subscribe(&self) -> Waitable {
        Waitable::on(
            &self.lookahead,
            |lookahead| async move { lookahead.lock().await.fill().await },
        )
    }
}

impl wit::HostReader for InstanceState {
    async fn read(&mut self, reader: Resource<Reader>, max_bytes: u32) -> HostResult<Vec<u8>> {
        check_wanted(max_bytes)?;
        let reader = self.table.get(&reader)?;
        let mut chunks = reader.lookahead.lock().await;
        while let Some(mut chunk) = self.gate.wait(chunks.take()).await? {
            if chunk.len() > read_limit(max_bytes) {
                chunks.next = Some(Ok(chunk.split_off(read_limit(max_bytes))));
            }
            if !chunk.is_empty() {
                return Ok(chunk.into());
            }
        }
        Ok(Vec::new())
    }

    async fn subscribe(
        &mut self,
        reader: Resource<Reader>,
    ) -> wasmtime::Result<Resource<Waitable>> {
        self.add(self.table.get(&reader)?.subscribe())
    }

    async fn drop(&mut self, reader: Resource<Reader>) -> wasmtime::Result<()> {
        self.release(reader)
    }
}

impl wit::HostWatcher for InstanceState {
    async fn read(
        &mut self,
        watcher: Resource<Watcher>,
        max_changes: u32,
        wait_millis: u32,
    ) -> HostResult<Vec<wit::Change>> {
        check_wanted(max_changes)?;
        let watcher = self.table.get(&watcher)?;
        let mut changes = watcher.lookahead.lock().await;
        let Some(first) = self.gate.wait_up_to(wait_millis, changes.take()).await? else {
            return Ok(Vec::new());
        };
        let ended = || {
            Failure::new(
                FailureKind::Gone,
                "watch.ended",
                "the file watch has ended; start a new one",
            )
        };
        let first = first.ok_or_else(ended)?;
        let ready = std::iter::from_fn(|| changes.take().now_or_never()?.ok()?);
        let batch =
            [first].into_iter().chain(ready).take(max_changes.min(MAX_CHANGES_AT_ONCE) as usize);
        Ok(batch.map(|Change { kind, path }| wit::Change { kind: kind.into(), path }).collect())
    }

    async fn subscribe(
        &mut self,
        watcher: Resource<Watcher>,
    ) -> wasmtime::Result<Resource<Waitable>> {
        self.add(self.table.get(&watcher)?.subscribe())
    }

    async fn drop(&mut self, watcher: Resource<Watcher>) -> wasmtime::Result<()> {
        self.release(watcher)
    }
}

fn check_wanted(most: u32) -> Result<()> {
    if most == 0 {
        return Err(Failure::invalid("read.size", "a read must ask for at least one item"));
    }
    Ok(())
}

/// An upload in its own task, fed by the guest. Dropping it abandons the upload.
pub struct Writer {
    /// Absent once the guest has finished.
    chunks: Option<mpsc::Sender<Bytes>>,
    outcome: Shared<BoxFuture<'static, Result<u64>>>,
    _slot: StreamSlot,
}

impl Writer {
    /// Returns once the provider asks for content, so that a bad path fails here where it can.
    pub(super) async fn open(
        files: Arc<dyn Files>,
        path: SandboxPath,
        slot: StreamSlot,
    ) -> Result<Self> {
        let (chunks, mut receiver) = mpsc::channel(1);
        let (asking, asked) = oneshot::channel::<()>();
        let mut asking = Some(asking);
        let content = stream::poll_fn(move |context| {
            asking.take().map(|asking| asking.send(()));
            receiver.poll_recv(context)
        });
        let upload = async move { files.write_stream(&path, content.map(Ok).boxed()).await };
        let task =
            AbortOnDropHandle::new(tokio::spawn(tracing::Instrument::in_current_span(upload)));
        let outcome = task.map(|joined| joined.unwrap_or_else(|_| Err(closed()))).boxed().shared();
        if asked.await.is_err() {
            outcome.clone().await?;
        }
        Ok(Self { chunks: Some(chunks), outcome, _slot: slot })
    }
}

impl wit::HostWriter for InstanceState {
    async fn write(&mut self, writer: Resource<Writer>, bytes: Vec<u8>) -> HostResult<()> {
        check_transfer(bytes.len())?;
        let writer = self.table.get(&writer)?;
        let send = async {
            if writer.chunks.as_ref().ok_or_else(closed)?.send(bytes.into()).await.is_ok() {
                return Ok(());
            }
            writer.outcome.clone().await.and(Err(closed()))
        };
        Ok(self.gate.wait(send).await?)
    }

    async fn finish(&mut self, writer: Resource<Writer>) -> HostResult<u64> {
        let writer = self.table.get_mut(&writer)?;
        writer.chunks = None;
        Ok(self.gate.wait(writer.outcome.clone()).await?)
    }

    async fn drop(&mut self, writer: Resource<Writer>) -> wasmtime::Result<()> {
        self.release(writer)
    }
}

fn closed() -> Failure {
    Failure::new(FailureKind::Conflict, "file.closed", "the file writer is closed; open a new one")
}
