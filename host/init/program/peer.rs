//! A connection from the host, which the init never waits for.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind::WouldBlock, Read, Write},
    os::{
        fd::{AsRawFd, RawFd},
        unix::net::UnixStream,
    },
};

use crate::{
    codec::{self, Wire},
    protocol::Reply,
    sys::{privileges::is_container, sockets},
};

pub(crate) struct Peer {
    stream: UnixStream,
    received: Vec<u8>,
    unsent: VecDeque<u8>,
}

impl Peer {
    /// The socket has no path inside the sandbox. Should one appear in a local one, it is of no use.
    pub(crate) fn admit(stream: UnixStream) -> Option<Self> {
        stream.set_nonblocking(true).ok()?;
        let is_host = is_container() || sockets::peer_pid(&stream).ok()? == 0;
        is_host.then(|| Self { stream, received: Vec::new(), unsent: VecDeque::new() })
    }

    /// The request, or `WouldBlock` until all of it has come.
    pub(crate) fn request<T: Wire>(&mut self) -> io::Result<T> {
        loop {
            let missing = codec::frame_size(&self.received)? - self.received.len();
            if missing == 0 {
                return codec::decode(&std::mem::take(&mut self.received));
            }
            if (&self.stream).take(missing as u64).read_to_end(&mut self.received)? < missing {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Sends what the socket takes now, and keeps the rest for [`flush`](Self::flush).
    pub(crate) fn send(&mut self, reply: &impl Wire) {
        self.unsent.extend(&codec::encode(reply));
        self.flush();
    }

    /// Sends a first reply, with a descriptor.
    pub(crate) fn send_with(&mut self, reply: &Reply, file: &impl AsRawFd) {
        let frame = codec::encode(reply);
        if let Ok(sent) = sockets::send_with(&self.stream, &frame, file) {
            self.unsent.extend(frame.iter().skip(sent));
        }
    }

    pub(crate) fn flush(&mut self) {
        while self.is_behind() {
            match self.stream.write(self.unsent.as_slices().0) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(error) if error.kind() == WouldBlock => return,
                Err(_) => self.unsent.clear(),
            }
        }
    }

    pub(crate) fn is_behind(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// The host says nothing after its request, so anything to read is the end.
    pub(crate) fn has_left(&self) -> bool {
        !(&self.stream).read(&mut [0]).is_err_and(|error| error.kind() == WouldBlock)
    }
}

impl AsRawFd for Peer {
    fn as_raw_fd(&self) -> RawFd {
        self.stream.as_raw_fd()
    }
}
