//! The host's end of a relay: any number of byte streams to a container, over one `exec`.
//!
//! An `exec` costs the engine tens of milliseconds, and a channel next to nothing.

mod channel;

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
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
    relay::{CHUNK_BYTES, Frame, Target},
};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::channel::Inbox;
pub(crate) use self::channel::{Channel, FarEnd};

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

/// Closes all channels when the relay's task ends, or is dropped with its runtime.
struct Serving(Arc<Shared>);

impl Relay {
    /// Nothing if it has ended before the init listens.
    pub(crate) async fn start(
        api: &bollard::Docker,
        container: &str,
        program: &str,
    ) -> Result<Option<Self>, Error> {
        let command = CreateExecOptions {
            cmd: Some(vec![program, "relay"]),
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
        let serving = Serving(Arc::clone(&shared));
        tokio::spawn(async move {
            tokio::select! {
                () = serving.0.ended.cancelled() => {}
                _ = send_frames(unsent, input) => {}
                _ = serving.0.receive_frames(frames) => {}
            }
            drop(serving);
        });
        Ok(Some(Self { shared, _ends: Arc::new(ended.drop_guard()) }))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.shared.ended.is_cancelled()
    }

    /// Does not wait for the other side. If that can't connect, the channel has no data.
    pub(crate) fn open(&self, target: Target) -> Channel {
        let number = self.shared.last_channel.fetch_add(1, Ordering::Relaxed);
        let is_tcp = matches!(target, Target::Connection { .. });
        let (channel, inbox, sender) = channel::new(self, number, is_tcp);
        self.shared.channels().insert(number, inbox);
        if self.has_ended() {
            self.shared.channels().clear();
        }
        self.shared.send(Frame::Open { channel: number, target });
        tokio::spawn(sender.run());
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
                    inbox.take_data(&bytes)?;
                }
                Frame::Credit { channel, bytes } => {
                    channels.entry(channel).and_modify(|inbox| inbox.take_credit(bytes));
                }
                Frame::End { channel } => {
                    channels.entry(channel).and_modify(Inbox::end_data);
                }
                Frame::Close { channel } => drop(channels.remove(&channel)),
                Frame::Ready | Frame::Open { .. } => return None,
            }
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.ended.cancel();
        self.0.channels().clear();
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
