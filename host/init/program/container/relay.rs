//! One host's way into the container: it joins the channels on its stdin and stdout to sockets.
//!
//! It has one thread, so it works on when the sandbox has used up its processes.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::{self, File},
    io::{self, ErrorKind::WouldBlock, Read, Write},
    os::{
        fd::AsFd,
        unix::{fs::FileTypeExt, net::UnixStream},
    },
    thread,
    time::Duration,
};

use super::{SOCKET, network::Sockets, stream::Stream};
use crate::{
    codec,
    readiness::Readiness,
    relay::{CHUNK_BYTES, Frame, Target, WINDOW_BYTES},
    sys::abi::{POLLIN, POLLOUT},
};

/// Runs until the host hangs up.
pub(crate) fn run() -> io::Result<()> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // If the init fails instead, the container ends, and this with it.
    while !is_listening()? {
        thread::sleep(Duration::from_millis(1));
    }
    let mut relay = Relay::default();
    relay.outbox.send(&Frame::Ready);
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        // The host always reads, since the windows bound what it has to hold.
        output.write_all(&relay.outbox.0)?;
        relay.outbox.0.clear();

        let mut readiness = Readiness::default();
        readiness.want([&input], POLLIN);
        relay.channels.values().for_each(|channel| channel.register(&mut readiness));
        relay.sockets.register(&mut readiness);
        let readiness = readiness.wait(Duration::MAX)?;
        relay.sockets.advance(&readiness);
        let outbox = &mut relay.outbox;
        relay.channels.retain(|_, channel| {
            !readiness.has(&channel.socket) || channel.advance(Some(&mut buffer), outbox)
        });
        if readiness.has(&input) {
            match (&input).read(&mut buffer)? {
                0 => return Ok(()),
                count => relay.receive(buffer.get(..count).unwrap_or_default())?,
            }
        }
    }
}

fn is_listening() -> io::Result<bool> {
    match fs::metadata(SOCKET) {
        // An engine's own stdin for the init may be a socket too, but is no file of `/dev`.
        Ok(found) => {
            Ok(found.file_type().is_socket() && fs::read_link(SOCKET)?.starts_with("/dev"))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

#[derive(Default)]
struct Relay {
    channels: BTreeMap<u64, Channel>,
    sockets: Sockets,
    /// The start of a frame whose end has not come.
    received: Vec<u8>,
    outbox: Outbox,
}

/// The frames that go to the host next.
#[derive(Default)]
struct Outbox(Vec<u8>);

impl Outbox {
    fn send(&mut self, frame: &Frame) {
        self.0.append(&mut codec::encode(frame));
    }
}

impl Relay {
    fn receive(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.received.extend_from_slice(bytes);
        while let Some(frame) = self.received.get(..codec::frame_size(&self.received)?) {
            let (size, frame) = (frame.len(), codec::decode(frame)?);
            self.received.drain(..size);
            self.obey(frame);
        }
        Ok(())
    }

    fn obey(&mut self, frame: Frame) {
        match frame {
            Frame::Ready => {}
            Frame::Open { channel, target } => match self.connect(target) {
                Ok(socket) => drop(self.channels.insert(channel, Channel::new(channel, socket))),
                Err(_) => self.outbox.send(&Frame::Close { channel }),
            },
            Frame::Data { channel, bytes } => self.change(channel, |it| it.unsent.extend(&*bytes)),
            Frame::Credit { channel, bytes } => {
                self.change(channel, |it| it.credit = it.credit.saturating_add(bytes as usize));
            }
            Frame::End { channel } => self.change(channel, |it| it.has_host_ended = true),
            Frame::Close { channel }
                if self.channels.get(&channel).is_some_and(Channel::is_cut) =>
            {
                self.channels.remove(&channel);
            }
            Frame::Close { channel } => self.change(channel, |it| {
                (it.has_host_ended, it.is_reading) = (true, false);
            }),
        }
    }

    /// Does nothing to a channel that has been closed meanwhile.
    fn change(&mut self, number: u64, change: impl FnOnce(&mut Channel)) {
        let Some(channel) = self.channels.get_mut(&number) else { return };
        change(channel);
        if !channel.advance(None, &mut self.outbox) {
            self.channels.remove(&number);
        }
    }

    fn connect(&mut self, target: Target) -> io::Result<Stream> {
        let socket = match target {
            Target::Init => UnixStream::connect(SOCKET)?,
            Target::Socket { socket } => self.sockets.open(socket)?,
            Target::Connection { id } => return self.sockets.claim(id).map(Stream::Tcp),
        };
        socket.set_nonblocking(true).map(|()| Stream::Unix(socket))
    }
}

struct Channel {
    number: u64,
    socket: Stream,
    /// What the host has sent, and the socket has not taken.
    unsent: VecDeque<u8>,
    /// What the socket has taken since the host last got credit.
    taken: usize,
    /// How much more the host takes.
    credit: usize,
    is_reading: bool,
    has_host_ended: bool,
    /// Why a TCP connection has stopped taking data.
    write_error: Option<io::ErrorKind>,
}

impl Channel {
    fn new(number: u64, socket: Stream) -> Self {
        let (unsent, credit) = (VecDeque::new(), WINDOW_BYTES as usize);
        Self {
            number,
            socket,
            unsent,
            taken: 0,
            credit,
            is_reading: true,
            has_host_ended: false,
            write_error: None,
        }
    }

    /// Whether a `Close` from the host would now stand for a reset.
    fn is_cut(&self) -> bool {
        self.socket.is_tcp() && !self.has_host_ended
    }

    fn register(&self, readiness: &mut Readiness) {
        let read = if self.is_reading && self.credit > 0 { POLLIN } else { 0 };
        let events = read | if self.unsent.is_empty() { 0 } else { POLLOUT };
        // Nothing else would notice the end of a client that has no more to say.
        let awaits_reset = self.socket.is_tcp() && !self.is_reading;
        readiness.want((events != 0 || awaits_reset).then_some(&self.socket), events);
    }

    /// Writes what it can, and reads too if it is given a buffer. Returns whether it is still open.
    fn advance(&mut self, buffer: Option<&mut [u8]>, outbox: &mut Outbox) -> bool {
        self.write(outbox);
        let has_failed = buffer.is_some_and(|buffer| self.read(buffer, outbox).is_err());
        let is_sent = self.has_host_ended && self.unsent.is_empty();
        if is_sent {
            self.socket.end_writing();
        }
        let is_over = has_failed
            || !self.is_reading
                && (is_sent || self.write_error.is_some() || self.socket.has_been_reset());
        if is_over && is_sent && !has_failed {
            self.socket.finish();
        }
        if is_over {
            outbox.send(&Frame::Close { channel: self.number });
        }
        !is_over
    }

    fn write(&mut self, outbox: &mut Outbox) {
        while !self.unsent.is_empty() {
            let count = match self.socket.write(self.unsent.as_slices().0) {
                Ok(count) => count,
                Err(error) if error.kind() == WouldBlock => break,
                // Its answer may still be there to read.
                Err(error) => {
                    self.write_error =
                        self.write_error.or(self.socket.is_tcp().then(|| error.kind()));
                    self.unsent.len()
                }
            };
            self.unsent.drain(..count);
            self.taken += count;
        }
        if self.taken >= CHUNK_BYTES {
            let bytes = std::mem::take(&mut self.taken).try_into().unwrap_or(WINDOW_BYTES);
            outbox.send(&Frame::Credit { channel: self.number, bytes });
        }
    }

    fn read(&mut self, buffer: &mut [u8], outbox: &mut Outbox) -> io::Result<()> {
        let most = self.credit.min(buffer.len());
        let Some(buffer) = buffer.get_mut(..most).filter(|_| self.is_reading && most > 0) else {
            return Ok(());
        };
        match self.socket.read(buffer) {
            // Linux reports a reset once. After a write has had it, a read looks like a clean end.
            Ok(0) if self.write_error == Some(io::ErrorKind::ConnectionReset) => {
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            Ok(0) => {
                self.is_reading = false;
                outbox.send(&Frame::End { channel: self.number });
            }
            Ok(count) => {
                self.credit -= count;
                let bytes = buffer.get(..count).unwrap_or_default().into();
                outbox.send(&Frame::Data { channel: self.number, bytes });
            }
            Err(error) if error.kind() == WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
