//! The clocks of an upload, to a sandbox or to a volume.

use std::{io, pin::pin, time::Duration};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use sandplug_sandbox::{ByteStream, Bytes, Failure, Result};
use tokio::sync::mpsc;

use crate::Platform;

/// A stream is sent in pieces of at most this size, so that a slow link still shows progress.
const PIECE_BYTES: usize = 512 << 10;
/// A body from memory shows no progress, so it gets one more request timeout for each of these.
const BYTES_PER_TIMEOUT: usize = 4 << 20;

/// A piece of the content, or `None` for its end.
type Piece = Option<Bytes>;

/// How long a body from memory may take.
pub fn time_limit_for(body: &Bytes, timeout: Duration) -> Duration {
    timeout.saturating_mul(u32::try_from(1 + body.len() / BYTES_PER_TIMEOUT).unwrap_or(u32::MAX))
}

impl Platform {
    /// Has `send` upload `content`, and returns its size. Only waits for the server are timed.
    pub async fn upload<F: Future<Output = Result<()>>>(
        self,
        content: ByteStream,
        time_limit: Duration,
        send: impl FnOnce(BoxStream<'static, io::Result<Bytes>>) -> F,
    ) -> Result<u64> {
        let (pieces, wanted) = mpsc::channel(2);
        let mut answer = pin!(send(body_of(wanted)));
        let size = tokio::select! {
            biased;
            size = self.feed(content, pieces, time_limit) => size?,
            early = &mut answer => return early.and(Err(self.unconfirmed())),
        };
        self.within(time_limit, answer).await??;
        size.ok_or_else(|| self.unconfirmed())
    }

    /// The failure of an upload that the answer does not confirm.
    pub fn unconfirmed(self) -> Failure {
        self.malformed("a response that does not match the upload")
    }

    /// Returns the size, unless the request ended first.
    async fn feed(
        self,
        mut content: ByteStream,
        pieces: mpsc::Sender<Piece>,
        time_limit: Duration,
    ) -> Result<Option<u64>> {
        let mut size = 0;
        while let Some(mut chunk) = content.try_next().await? {
            size += chunk.len() as u64;
            while !chunk.is_empty() {
                let piece = chunk.split_to(chunk.len().min(PIECE_BYTES));
                if self.within(time_limit, pieces.send(Some(piece))).await?.is_err() {
                    return Ok(None);
                }
            }
        }
        Ok(self.within(time_limit, pieces.send(None)).await?.is_ok().then_some(size))
    }
}

/// Fails if the sender goes before the end, so that the server never takes a part for the whole.
fn body_of(pieces: mpsc::Receiver<Piece>) -> BoxStream<'static, io::Result<Bytes>> {
    let body = stream::try_unfold(pieces, |mut pieces| async {
        let piece = pieces.recv().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(piece.map(|piece| (piece, pieces)))
    });
    body.fuse().boxed()
}
