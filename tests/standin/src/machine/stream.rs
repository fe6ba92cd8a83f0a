//! The stand-in's end of a command's pipe or terminal.

use std::{io, os::fd::OwnedFd};

use rustix::{
    buffer::spare_capacity,
    termios::{Winsize, tcsetwinsize},
};
use tokio::io::{Interest, unix::AsyncFd};

pub(crate) struct Stream(AsyncFd<OwnedFd>);

impl Stream {
    #[allow(deprecated, reason = "it is sound for an owned descriptor; its successor is unsafe")]
    pub(crate) fn new(descriptor: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&descriptor, true)?;
        AsyncFd::new(descriptor).map(Self)
    }

    /// The next bytes, or nothing once every writer has closed its end.
    pub(crate) async fn read(&self, max_bytes: usize) -> Option<Vec<u8>> {
        let read = self.0.async_io(Interest::READABLE, |descriptor| {
            let mut chunk = Vec::with_capacity(max_bytes);
            rustix::io::read(descriptor, spare_capacity(&mut chunk))?;
            Ok(chunk)
        });
        read.await.ok().filter(|chunk| !chunk.is_empty())
    }

    /// Likewise, or nothing if none are there now.
    pub(crate) fn read_now(&self, max_bytes: usize) -> Option<Vec<u8>> {
        let mut chunk = Vec::with_capacity(max_bytes);
        rustix::io::read(self.0.get_ref(), spare_capacity(&mut chunk)).ok()?;
        Some(chunk).filter(|chunk| !chunk.is_empty())
    }

    pub(crate) async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let mut ready = self.0.ready(Interest::WRITABLE | Interest::ERROR).await?;
            let closed = ready.ready().is_write_closed();
            match ready.try_io(|descriptor| Ok(rustix::io::write(descriptor, bytes)?)) {
                Ok(written) => bytes = bytes.get(written?..).unwrap_or_default(),
                // A full terminal that has hung up stays ready for ever.
                Err(_) if closed => return Err(rustix::io::Errno::IO.into()),
                Err(_) => {}
            }
        }
        Ok(())
    }

    pub(crate) fn resize(&self, rows: u16, cols: u16) -> io::Result<()> {
        Ok(tcsetwinsize(
            &self.0,
            Winsize { ws_row: rows, ws_col: cols, ws_xpixel: 0, ws_ypixel: 0 },
        )?)
    }
}
