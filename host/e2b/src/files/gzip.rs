//! Compression of transfers.

use std::io::{self, ErrorKind};

use async_compression::{
    Level,
    tokio::bufread::{GzipDecoder, GzipEncoder},
};
use futures::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use sandplug_sandbox::{ByteStream, Bytes, Result, SandboxPath};
use tokio::task::coop::consume_budget;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{E2bFiles, failures::failure};
use crate::envd::Feature;

const CHUNK_BYTES: usize = 64 << 10;

impl E2bFiles {
    /// Compresses what is written, on the wire only, as reads always are. It pays on a slow link.
    ///
    /// Needs envd 0.5.7. With it, `write_many` sends each file in a request of its own.
    pub fn with_gzip(mut self) -> Result<Self> {
        self.envd.require(Feature::OctetStream)?;
        self.gzip = true;
        Ok(self)
    }
}

pub(super) fn compress(
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> BoxStream<'static, io::Result<Bytes>> {
    let encoder = GzipEncoder::with_quality(StreamReader::new(chunks), Level::Fastest);
    // Content that is all in memory never waits, and would keep other tasks from the thread.
    let taking_turns = |chunk| async {
        consume_budget().await;
        chunk
    };
    ReaderStream::with_capacity(encoder, CHUNK_BYTES).then(taking_turns).boxed()
}

pub(super) fn decompress(path: SandboxPath, chunks: ByteStream) -> ByteStream {
    let decoder = GzipDecoder::new(StreamReader::new(chunks.map_err(io::Error::other)));
    let damaged =
        move || failure(&path, ErrorKind::Other, "the download was corrupted; read the file again");
    ReaderStream::with_capacity(decoder, CHUNK_BYTES)
        .map_err(move |error| error.downcast().unwrap_or_else(|_| damaged()))
        .boxed()
}
