//! Ending connections on which nothing happens.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep},
};

const MAX_SILENCE: Duration = Duration::from_mins(15);

/// A stream that fails once no byte has moved, in either direction, for a long time.
pub(super) struct IdleTimeoutStream {
    stream: TcpStream,
    alarm: Pin<Box<Sleep>>,
}

impl IdleTimeoutStream {
    pub(super) fn new(stream: TcpStream) -> Self {
        // The two ends have already chosen when to send.
        let _ = stream.set_nodelay(true);
        Self { stream, alarm: Box::pin(sleep(MAX_SILENCE)) }
    }

    fn watch<T>(
        &mut self,
        context: &mut Context<'_>,
        step: impl FnOnce(Pin<&mut TcpStream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let progress = step(Pin::new(&mut self.stream), context);
        if progress.is_pending() {
            return self.alarm.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.alarm.as_mut().reset(Instant::now() + MAX_SILENCE);
        progress
    }
}

impl AsyncRead for IdleTimeoutStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.watch(context, |stream, context| stream.poll_read(context, buffer))
    }
}

impl AsyncWrite for IdleTimeoutStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.watch(context, |stream, context| stream.poll_write(context, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
