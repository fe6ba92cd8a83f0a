//! Files that are read, written or watched a little at a time.

use std::{
    io::{self, Read, Write},
    time::Duration,
};

use crate::{CHUNK_BYTES, Change, Failure, Waitable, host::files, time::millis};

/// How many changes one read of a watch returns.
const MAX_CHANGES: u32 = 1024;

/// A file that is being read. Each read is a host call, so put small ones behind an [`io::BufReader`].
#[derive(Debug)]
pub struct Reader(pub(crate) files::Reader);

impl Reader {
    /// Ready when a read would not wait.
    pub fn subscribe(&self) -> Waitable {
        Waitable(self.0.subscribe())
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        deliver(&self.0.read(room_in(buffer)).map_err(Failure::from)?, buffer)
    }
}

/// A file that is being written. Each write is a host call, so put small ones behind an [`io::BufWriter`].
#[derive(Debug)]
#[must_use = "only `finish` makes sure that the file is whole"]
pub struct Writer(pub(crate) files::Writer);

impl Writer {
    /// Completes the file, and returns its size. Without this it may be left partly written.
    pub fn finish(self) -> Result<u64, Failure> {
        Ok(self.0.finish()?)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = chunk_of(bytes);
        self.0.write(chunk).map_err(Failure::from)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A watch on a folder. Dropping it ends the watch.
#[derive(Debug)]
pub struct Watcher(pub(crate) files::Watcher);

impl Watcher {
    /// Returns the next changes, or none after `timeout`.
    pub fn changes(&self, timeout: Duration) -> Result<Vec<Change>, Failure> {
        Ok(self.0.read(MAX_CHANGES, millis(timeout))?)
    }

    /// Ready when [`changes`](Self::changes) would not wait.
    pub fn subscribe(&self) -> Waitable {
        Waitable(self.0.subscribe())
    }
}

/// As much of `bytes` as one host call should move.
pub(crate) fn chunk_of(bytes: &[u8]) -> &[u8] {
    bytes.get(..CHUNK_BYTES as usize).unwrap_or(bytes)
}

/// How many bytes to ask the host for, to fill `buffer`.
pub(crate) fn room_in(buffer: &[u8]) -> u32 {
    buffer.len().try_into().unwrap_or(u32::MAX).min(CHUNK_BYTES)
}

/// Copies what the host returned to the start of `buffer`.
pub(crate) fn deliver(bytes: &[u8], mut buffer: &mut [u8]) -> io::Result<usize> {
    buffer.write_all(bytes).map(|()| bytes.len())
}
