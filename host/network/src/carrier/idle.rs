//! Ending connections on which nothing happens.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};

use super::inside::Stream;

const MAX_SILENCE: Duration = Duration::from_mins(15);

/// A stream that fails once no byte has moved, in either direction, for a long time.
pub(super) struct IdleTimeoutStream<S> {
    stream: S,
    alarm: Pin<Box<Sleep>>,
}

impl<S: Stream> IdleTimeoutStream<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { stream, alarm: Box::pin(sleep(MAX_SILENCE)) }
    }

    fn watch<T>(
        &mut self,
        context: &mut Context<'_>,
        step: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let progress = step(Pin::new(&mut self.stream), context);
        if progress.is_pending() {
            return self.alarm.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.alarm.as_mut().reset(Instant::now() + MAX_SILENCE);
        progress
    }
}

impl<S: Stream> AsyncRead for IdleTimeoutStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.watch(context, |stream, context| stream.poll_read(context, buffer))
    }
}

impl<S: Stream> AsyncWrite for IdleTimeoutStream<S> {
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
