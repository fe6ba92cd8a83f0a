//! A running command, and the traffic between its streams and the host.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, ErrorKind::WouldBlock, Read, Write},
    time::Duration,
};

use crate::{
    peer::Peer,
    protocol::{FILES_COMMAND, Reply, Start},
    readiness::Readiness,
    spawn::Streams,
    sys::{
        abi::{POLLIN, POLLOUT, SIGKILL},
        files, terminals,
    },
};

pub(crate) const CHUNK_BYTES: usize = 64 << 10;
/// More than a terminal can hold.
const TERMINAL_CAPACITY: usize = 1 << 20;

pub(crate) struct Job {
    pub(crate) pid: i32,
    pub(crate) argv: Vec<String>,
    /// By the freezer's clock.
    pub(crate) deadline: Option<Duration>,
    pub(crate) timed_out: bool,
    /// Which cap it has met. It completes "the sandbox".
    pub(crate) breach: Option<String>,
    streams: Streams,
    /// Who gets the output. With nobody, it is read and dropped.
    listener: Option<Peer>,
    /// Input that the command has not taken yet, and who waits to hear that it has.
    writes: VecDeque<(Peer, VecDeque<u8>)>,
}

impl Job {
    pub(crate) fn new(pid: i32, streams: Streams, command: Start, now: Duration) -> Self {
        let timeout = command.timeout_millis.map(Duration::from_millis);
        Self {
            pid,
            argv: command.argv,
            deadline: timeout.and_then(|timeout| now.checked_add(timeout)),
            timed_out: false,
            breach: None,
            streams,
            listener: None,
            writes: VecDeque::new(),
        }
    }

    pub(crate) fn terminal(&self) -> Option<&File> {
        self.streams.terminal.as_ref()
    }

    /// The init's end of the terminal, which works even after the command's end has hung up.
    pub(crate) fn resize(&self, size: (u16, u16)) -> io::Result<()> {
        self.streams.input.as_ref().map_or(Ok(()), |outer| terminals::resize(outer, size))
    }

    /// Gives the output to `peer`, and returns who had it.
    pub(crate) fn attach(&mut self, id: u64, mut peer: Peer) -> Option<Peer> {
        peer.send(&Reply::Attached { id, terminal: self.terminal().is_some() });
        self.listener.replace(peer)
    }

    pub(crate) fn is_file_call(&self) -> bool {
        self.argv == FILES_COMMAND
    }

    pub(crate) fn is_attended(&self) -> bool {
        self.listener.is_some()
    }

    /// Tells everyone who waits on it that the sandbox rests, and returns them.
    pub(crate) fn dismiss_all(&mut self) -> Vec<Peer> {
        let writers = self.writes.drain(..).map(|(peer, _)| peer);
        let mut peers: Vec<_> = writers.chain(self.listener.take()).collect();
        for peer in &mut peers {
            peer.send(&Reply::NotRunning);
        }
        peers
    }

    pub(crate) fn write(&mut self, peer: Peer, bytes: Box<[u8]>) {
        self.writes.push_back((peer, bytes.into_vec().into()));
        self.feed();
    }

    pub(crate) fn close_input(&mut self) {
        self.streams.input = None;
        self.feed();
    }

    pub(crate) fn register(&self, readiness: &mut Readiness) {
        // A slow host holds the command up, so that the init's memory stays bounded.
        let behind = self.listener.as_ref().is_some_and(Peer::is_behind);
        readiness.want(&self.listener, if behind { POLLIN | POLLOUT } else { POLLIN });
        if !behind {
            readiness.want(self.streams.outputs.iter().flatten(), POLLIN);
        }
        if !self.writes.is_empty() {
            readiness.want(&self.streams.input, POLLOUT);
            readiness.want(self.writes.iter().map(|(peer, _)| peer), POLLIN);
        }
    }

    pub(crate) fn advance(&mut self, readiness: &Readiness, buffer: &mut [u8]) {
        let left = |peer: &Peer| readiness.has(peer) && peer.has_left();
        self.listener.take_if(|peer| left(peer));
        self.writes.retain(|(peer, _)| !left(peer));
        if self.listener.is_none() && self.is_file_call() {
            // A file call ends with its caller. A signal could leave a file half written.
            self.streams.outputs = [None, None];
            self.close_input();
        }
        if let Some(listener) = &mut self.listener {
            listener.flush();
        }
        for (number, output) in self.streams.outputs.iter_mut().enumerate() {
            output.take_if(|output| {
                readiness.has(output) && relay(output, number, &mut self.listener, buffer).is_none()
            });
        }
        if self.streams.input.as_ref().is_some_and(|input| readiness.has(input)) {
            self.feed();
        }
    }

    fn feed(&mut self) {
        while let Some((peer, bytes)) = self.writes.front_mut() {
            let reply = match self.streams.input.as_mut().map(|i| i.write(bytes.as_slices().0)) {
                Some(Ok(taken)) if taken < bytes.len() => return drop(bytes.drain(..taken)),
                Some(Ok(_)) => Reply::Done,
                Some(Err(error)) if error.kind() == WouldBlock => return,
                Some(Err(_)) | None => Reply::InputClosed,
            };
            peer.send(&reply);
            self.writes.pop_front();
        }
    }

    /// Reports the exit, after all that was written before it.
    ///
    /// Returns the listener, and the streams that its children may still write to.
    pub(crate) fn finish(
        mut self,
        status: i32,
        buffer: &mut [u8],
    ) -> (Option<Peer>, impl Iterator<Item = File> + use<>) {
        self.close_input();
        for (number, slot) in self.streams.outputs.iter_mut().enumerate() {
            let Some(output) = slot else { continue };
            // A child may go on writing for ever, so stop after what the stream could have held.
            let mut budget = files::pipe_capacity(output).unwrap_or(TERMINAL_CAPACITY);
            while budget > 0
                && let Some(count @ 1..) = relay(output, number, &mut self.listener, buffer)
            {
                budget = budget.saturating_sub(count);
            }
        }
        if let Some(listener) = &mut self.listener {
            // The command may have ended by itself just before the kill.
            let timed_out = self.timed_out && status == SIGKILL;
            if let Some(cause) = &self.breach {
                let (is_terminal, text) =
                    (self.streams.terminal.is_some(), format!("sandplug: the sandbox {cause}\n"));
                let bytes = text.into_bytes().into();
                listener.send(&if is_terminal {
                    Reply::Stdout { bytes }
                } else {
                    Reply::Stderr { bytes }
                });
            }
            // It was too quick to be stopped, but must not pass for a success.
            let status = if status == 0 && self.breach.is_some() { SIGKILL } else { status };
            listener.send(&Reply::Exited { status, timed_out });
        }
        (self.listener, self.streams.outputs.into_iter().flatten())
    }
}

/// The bytes that are there now, or none at the end of the stream.
pub(crate) fn read_some<'a>(mut output: &File, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    match output.read(buffer) {
        Ok(count @ 1..) => buffer.get(..count),
        Err(error) if error.kind() == WouldBlock => Some(&[]),
        Ok(0) | Err(_) => None,
    }
}

/// Passes on one chunk, and returns its size, or none at the end of the stream.
fn relay(output: &File, number: usize, to: &mut Option<Peer>, buffer: &mut [u8]) -> Option<usize> {
    let chunk = read_some(output, buffer)?;
    if let (Some(listener), false) = (to, chunk.is_empty()) {
        let bytes = chunk.into();
        listener.send(&if number == 0 { Reply::Stdout { bytes } } else { Reply::Stderr { bytes } });
    }
    Some(chunk.len())
}
