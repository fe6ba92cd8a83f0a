//! The host's end of a relay: any number of byte streams to a container, over one `exec`.
//!
//! An `exec` costs the engine tens of milliseconds, and a channel next to nothing.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bollard::{
    container::LogOutput,
    errors::Error,
    exec::{CreateExecOptions, StartExecOptions, StartExecResults},
};
use bytes::{Buf, BytesMut};
use futures::{Stream, StreamExt};
use sandplug_init::{
    codec,
    container::RELAY_COMMAND,
    relay::{CHUNK_BYTES, Frame, Target, WINDOW_BYTES},
};
use tokio::{
    io::{
        AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf, duplex, split,
    },
    sync::{Semaphore, mpsc},
    time::sleep,
};
use tokio_util::sync::{CancellationToken, DropGuard};

const WINDOW: usize = WINDOW_BYTES as usize;
/// How long a dropped channel goes on sending what was written to it.
const LINGER_TIME: Duration = Duration::from_secs(30);

/// It ends when it and all of its channels have been dropped.
#[derive(Clone)]
pub(crate) struct Relay {
    shared: Arc<Shared>,
    _ends: Arc<DropGuard>,
}

struct Shared {
    outbox: mpsc::UnboundedSender<Frame>,
    channels: Mutex<HashMap<u64, Inbox>>,
    last_channel: AtomicU64,
    ended: CancellationToken,
}

/// Where a channel's frames go.
struct Inbox {
    /// None once the other side has ended its data.
    data: Option<mpsc::UnboundedSender<Box<[u8]>>>,
    /// How much more the other side may send. This is what bounds `data`.
    room: usize,
    credit: Arc<Semaphore>,
    far_end: FarEnd,
}

/// What has become of a channel in the container.
#[derive(Clone, Default)]
pub(crate) struct FarEnd {
    /// It takes no more data. What it has sent can still be read.
    pub(crate) closed: CancellationToken,
    /// It has closed without ending its data.
    pub(crate) reset: CancellationToken,
}

/// A stream to something in the container. If the relay ends, so does the data.
///
/// One to a TCP connection tells a reset from an end: reading fails if the other side has broken
/// off, and dropping it before a shutdown resets the connection.
pub(crate) struct Channel {
    _dropped: DropGuard,
    stream: DuplexStream,
    pub(crate) far_end: FarEnd,
    is_tcp: bool,
    is_shut_down: Arc<AtomicBool>,
}

/// Closes a channel when its task ends, or is dropped with its runtime.
struct Closer {
    relay: Relay,
    number: u64,
}

impl Relay {
    /// Nothing if it has ended before the init listens.
    pub(crate) async fn start(
        api: &bollard::Docker,
        container: &str,
    ) -> Result<Option<Self>, Error> {
        let command = CreateExecOptions {
            cmd: Some(RELAY_COMMAND.into()),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            ..Default::default()
        };
        let exec = api.create_exec(container, command).await?.id;
        let options = StartExecOptions { output_capacity: Some(CHUNK_BYTES), ..Default::default() };
        let StartExecResults::Attached { output, input } =
            api.start_exec(&exec, Some(options)).await?
        else {
            return Ok(None);
        };
        let mut frames = Frames { output, received: BytesMut::new() };
        if !matches!(frames.next().await, Some(Frame::Ready)) {
            return Ok(None);
        }

        let ((outbox, unsent), ended) = (mpsc::unbounded_channel(), CancellationToken::new());
        let (channels, last_channel) = Default::default();
        let shared = Arc::new(Shared { outbox, channels, last_channel, ended: ended.clone() });
        // In a guard, since the task may also be dropped with its runtime.
        let (serving, ends) = (Arc::clone(&shared), ended.clone().drop_guard());
        tokio::spawn(async move {
            tokio::select! {
                () = serving.ended.cancelled() => {}
                _ = send_frames(unsent, input) => {}
                _ = serving.receive_frames(frames) => {}
            }
            drop(ends);
            serving.channels().clear();
        });
        Ok(Some(Self { shared, _ends: Arc::new(ended.drop_guard()) }))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.shared.ended.is_cancelled()
    }

    /// Does not wait for the other side. If that can't connect, the channel has no data.
    pub(crate) fn open(&self, target: Target) -> Channel {
        let number = self.shared.last_channel.fetch_add(1, Ordering::Relaxed);
        let ((data, received), credit) =
            (mpsc::unbounded_channel(), Arc::new(Semaphore::new(WINDOW)));
        let (far_end, is_tcp) = (FarEnd::default(), matches!(target, Target::Connection { .. }));
        let inbox = Inbox {
            data: Some(data),
            room: WINDOW,
            credit: Arc::clone(&credit),
            far_end: far_end.clone(),
        };
        self.shared.channels().insert(number, inbox);
        if self.has_ended() {
            self.shared.channels().clear();
        }
        self.shared.send(Frame::Open { channel: number, target });

        let ((stream, inner), dropped) = (duplex(CHUNK_BYTES), CancellationToken::new());
        let is_shut_down = Arc::<AtomicBool>::default();
        let channel = Channel {
            _dropped: dropped.clone().drop_guard(),
            stream,
            far_end,
            is_tcp,
            is_shut_down: Arc::clone(&is_shut_down),
        };
        let closer = Closer { relay: self.clone(), number };
        tokio::spawn(async move {
            let ((reader, writer), shared) = (split(inner), &closer.relay.shared);
            let sending = async {
                shared.send_data(number, reader, &credit).await;
                dropped.cancelled().await;
            };
            let receiving = async {
                shared.deliver_data(number, received, writer).await;
                std::future::pending::<()>().await;
            };
            let lingering = async {
                dropped.cancelled().await;
                if !is_tcp || is_shut_down.load(Ordering::Relaxed) {
                    sleep(LINGER_TIME).await;
                }
            };
            tokio::select! { biased; () = lingering => {}, () = sending => {}, () = receiving => {} }
            drop(closer);
        });
        channel
    }
}

impl Shared {
    fn channels(&self) -> std::sync::MutexGuard<'_, HashMap<u64, Inbox>> {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send(&self, frame: Frame) {
        // It fails only once the relay has ended, which each channel learns from its inbox.
        let _ = self.outbox.send(frame);
    }

    /// Returns at the first frame that breaks the protocol.
    async fn receive_frames(&self, mut frames: Frames<impl Output>) -> Option<()> {
        loop {
            let frame = frames.next().await?;
            let mut channels = self.channels();
            match frame {
                Frame::Data { channel, bytes } => {
                    let Some(inbox) = channels.get_mut(&channel) else { continue };
                    inbox.room =
                        inbox.room.checked_sub(bytes.len()).filter(|_| !bytes.is_empty())?;
                    let _ = inbox.data.as_ref()?.send(bytes);
                }
                Frame::Credit { channel, bytes } => {
                    let Some(Inbox { credit, .. }) = channels.get(&channel) else { continue };
                    credit.add_permits((bytes as usize).min(WINDOW - credit.available_permits()));
                }
                Frame::End { channel } => {
                    channels.entry(channel).and_modify(|it| it.data = None);
                }
                Frame::Close { channel } => drop(channels.remove(&channel)),
                Frame::Ready | Frame::Open { .. } => return None,
            }
        }
    }

    /// Returns at the end of the data, or once the other side takes no more.
    async fn send_data(&self, channel: u64, mut from: impl AsyncRead + Unpin, credit: &Semaphore) {
        let mut buffer = Vec::with_capacity(CHUNK_BYTES);
        while let Ok(count @ 1..) = from.read_buf(&mut buffer).await {
            let count = count.try_into().unwrap_or(WINDOW_BYTES);
            // What is written to a closed channel is discarded, so that no writer waits for ever.
            if let Ok(permits) = credit.acquire_many(count).await {
                permits.forget();
                self.send(Frame::Data { channel, bytes: buffer.as_slice().into() });
            }
            buffer.clear();
        }
        self.send(Frame::End { channel });
    }

    async fn deliver_data(
        &self,
        channel: u64,
        mut received: mpsc::UnboundedReceiver<Box<[u8]>>,
        mut to: impl AsyncWrite + Unpin,
    ) {
        let mut delivered = 0;
        while let Some(bytes) = received.recv().await
            && to.write_all(&bytes).await.is_ok()
        {
            delivered += bytes.len();
            if delivered >= CHUNK_BYTES {
                self.channels().entry(channel).and_modify(|inbox| inbox.room += delivered);
                let bytes = std::mem::take(&mut delivered).try_into().unwrap_or(WINDOW_BYTES);
                self.send(Frame::Credit { channel, bytes });
            }
        }
        let _ = to.shutdown().await;
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.credit.close();
        if self.data.is_some() {
            self.far_end.reset.cancel();
        }
        self.far_end.closed.cancel();
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.relay.shared.channels().remove(&self.number);
        self.relay.shared.send(Frame::Close { channel: self.number });
    }
}

async fn send_frames(
    mut unsent: mpsc::UnboundedReceiver<Frame>,
    mut input: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut frames = Vec::new();
    while unsent.recv_many(&mut frames, 16).await > 0 {
        let encoded: Vec<_> = frames.drain(..).map(|frame| codec::encode(&frame)).collect();
        input.write_all(&encoded.concat()).await?;
        input.flush().await?;
    }
    Ok(())
}

trait Output: Stream<Item = Result<LogOutput, Error>> + Unpin {}
impl<T: Stream<Item = Result<LogOutput, Error>> + Unpin> Output for T {}

/// Cuts the relay's output into frames.
struct Frames<S> {
    output: S,
    received: BytesMut,
}

impl<S: Output> Frames<S> {
    async fn next(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = self.received.get(..codec::frame_size(&self.received).ok()?) {
                let (size, frame) = (frame.len(), codec::decode(frame).ok());
                self.received.advance(size);
                return frame;
            }
            self.received.extend_from_slice(self.output.next().await?.ok()?.as_ref());
        }
    }
}

impl AsyncRead for Channel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let is_end = room > 0 && buffer.remaining() == room;
        let is_reset = is_end && self.is_tcp && self.far_end.reset.is_cancelled();
        Poll::Ready(if is_reset { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(()) })
    }
}

impl AsyncWrite for Channel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.is_shut_down.store(true, Ordering::Relaxed);
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
