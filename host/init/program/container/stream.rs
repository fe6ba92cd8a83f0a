//! What a relay joins a channel to.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream},
    os::{
        fd::{AsRawFd, RawFd},
        unix::net::UnixStream,
    },
};

use crate::sys::network;

pub(super) enum Stream {
    Unix(UnixStream),
    /// Dropping it resets the connection, unless it has been [finished](Self::finish).
    Tcp(TcpStream),
}

impl Stream {
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Unix(stream) => stream.read(buffer),
            Self::Tcp(stream) => stream.read(buffer),
        }
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Unix(stream) => stream.write(bytes),
            Self::Tcp(stream) => stream.write(bytes),
        }
    }

    pub(super) fn end_writing(&self) {
        let _ = match self {
            Self::Unix(stream) => stream.shutdown(Shutdown::Write),
            Self::Tcp(stream) => stream.shutdown(Shutdown::Write),
        };
    }

    pub(super) fn is_tcp(&self) -> bool {
        matches!(self, Self::Tcp(_))
    }

    pub(super) fn has_been_reset(&self) -> bool {
        matches!(self, Self::Tcp(stream) if !matches!(stream.take_error(), Ok(None)))
    }

    /// Lets the kernel deliver what it still holds after this is dropped.
    pub(super) fn finish(&self) {
        if let Self::Tcp(stream) = self {
            let _ = network::set_resets_on_close(stream, false);
        }
    }
}

impl AsRawFd for Stream {
    fn as_raw_fd(&self) -> RawFd {
        match self {
            Self::Unix(stream) => stream.as_raw_fd(),
            Self::Tcp(stream) => stream.as_raw_fd(),
        }
    }
}
