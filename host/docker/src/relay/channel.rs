//! One byte stream of a relay.

use std::{
    io, mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::FutureExt;
use sandplug_init::relay::{CHUNK_BYTES, Frame, WINDOW_BYTES};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, ReadBuf, duplex},
    sync::Semaphore,
    task::unconstrained,
    time::sleep,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Relay;

const WINDOW: usize = WINDOW_BYTES as usize;
/// How long a dropped channel goes on sending what was written to it.
const LINGER_TIME: Duration = Duration::from_secs(30);

/// A stream to something in the container. If the relay ends, so does the data.
///
/// One to a TCP connection tells a reset from an end: reading fails if the other side has broken
/// off, and dropping it before a shutdown resets the connection.
pub(crate) struct Channel {
    _dropped: DropGuard,
    relay: Relay,
    number: u64,
    received: DuplexStream,
    /// What has been read since the other side last got credit.
    taken: usize,
    unsent: DuplexStream,
    pub(crate) far_end: FarEnd,
    is_tcp: bool,
    /// Whether what has been written is still sent after a drop.
    lingers: Arc<AtomicBool>,
}

/// What has become of a channel in the container.
#[derive(Clone, Default)]
pub(crate) struct FarEnd {
    /// It takes no more data. What it has sent can still be read.
    pub(crate) closed: CancellationToken,
    /// It has closed without ending its data.
    pub(crate) reset: CancellationToken,
}

/// Where a channel's frames go. Dropping it closes the channel.
pub(super) struct Inbox {
    /// None once the other side has ended its data. It holds a window, in frames of any size.
    data: Option<DuplexStream>,
    credit: Arc<Semaphore>,
    far_end: FarEnd,
}

/// Sends what is written to a channel. It closes that when it ends, or is dropped with its runtime.
pub(super) struct Sender {
    relay: Relay,
    number: u64,
    unsent: DuplexStream,
    credit: Arc<Semaphore>,
    dropped: CancellationToken,
    lingers: Arc<AtomicBool>,
}

pub(super) fn new(relay: &Relay, number: u64, is_tcp: bool) -> (Channel, Inbox, Sender) {
    let ((data, received), (unsent, to_send)) = (duplex(WINDOW), duplex(CHUNK_BYTES));
    let (credit, far_end) = (Arc::new(Semaphore::new(WINDOW)), FarEnd::default());
    let (dropped, lingers) = (CancellationToken::new(), Arc::new(AtomicBool::new(!is_tcp)));
    let channel = Channel {
        _dropped: dropped.clone().drop_guard(),
        relay: relay.clone(),
        number,
        received,
        taken: 0,
        unsent,
        far_end: far_end.clone(),
        is_tcp,
        lingers: Arc::clone(&lingers),
    };
    let inbox = Inbox { data: Some(data), credit: Arc::clone(&credit), far_end };
    let relay = relay.clone();
    (channel, inbox, Sender { relay, number, unsent: to_send, credit, dropped, lingers })
}

impl Inbox {
    /// Nothing if the other side has sent more than it may.
    pub(super) fn take_data(&mut self, bytes: &[u8]) -> Option<()> {
        // It fails only if the channel has been dropped, and waits only if it is full.
        unconstrained(self.data.as_mut()?.write_all(bytes)).now_or_never().map(drop)
    }

    pub(super) fn take_credit(&self, bytes: u32) {
        self.credit.add_permits((bytes as usize).min(WINDOW - self.credit.available_permits()));
    }

    pub(super) fn end_data(&mut self) {
        self.data = None;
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

impl Sender {
    pub(super) async fn run(mut self) {
        let (dropped, lingers) = (self.dropped.clone(), Arc::clone(&self.lingers));
        let lingering = async {
            dropped.cancelled().await;
            if lingers.load(Ordering::Relaxed) {
                sleep(LINGER_TIME).await;
            }
        };
        tokio::select! {
            biased;
            () = lingering => {}
            () = self.send_all() => dropped.cancelled().await,
        }
    }

    async fn send_all(&mut self) {
        let (channel, mut buffer) = (self.number, Vec::with_capacity(CHUNK_BYTES));
        while let Ok(count @ 1..) = self.unsent.read_buf(&mut buffer).await {
            let count = count.try_into().unwrap_or(WINDOW_BYTES);
            // What is written to a closed channel is discarded, so that no writer waits for ever.
            if let Ok(permits) = self.credit.acquire_many(count).await {
                permits.forget();
                self.relay.shared.send(Frame::Data { channel, bytes: buffer.as_slice().into() });
            }
            buffer.clear();
        }
        if self.lingers.load(Ordering::Relaxed) {
            self.relay.shared.send(Frame::End { channel });
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.relay.shared.channels().remove(&self.number);
        self.relay.shared.send(Frame::Close { channel: self.number });
    }
}

impl AsyncRead for Channel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.received).poll_read(context, buffer))?;
        let count = room - buffer.remaining();
        if count == 0 && room > 0 && self.is_tcp && self.far_end.reset.is_cancelled() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        self.taken += count;
        if self.taken >= CHUNK_BYTES {
            let bytes = mem::take(&mut self.taken).try_into().unwrap_or(WINDOW_BYTES);
            self.relay.shared.send(Frame::Credit { channel: self.number, bytes });
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Channel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.unsent).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.lingers.store(true, Ordering::Relaxed);
        Pin::new(&mut self.unsent).poll_shutdown(context)
    }
}
