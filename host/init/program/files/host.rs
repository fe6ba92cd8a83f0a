//! The messages on stdin and stdout.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    os::fd::AsFd,
};

use super::messages::{Answer, ERROR_KINDS};
use crate::codec::{self, HEADER_BYTES, Wire};

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Host {
    input: BufReader<File>,
    output: BufWriter<File>,
}

impl Host {
    pub(super) fn new() -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let output = io::stdout().as_fd().try_clone_to_owned()?.into();
        Ok(Self {
            input: BufReader::with_capacity(BUFFER_BYTES, input),
            output: BufWriter::with_capacity(BUFFER_BYTES, output),
        })
    }

    pub(super) fn input(&self) -> &File {
        self.input.get_ref()
    }

    pub(super) fn receive<T: Wire>(&mut self) -> io::Result<T> {
        let mut frame = vec![0; HEADER_BYTES];
        self.input.read_exact(&mut frame)?;
        frame.resize(codec::frame_size(&frame)?, 0);
        self.input.read_exact(frame.get_mut(HEADER_BYTES..).unwrap_or_default())?;
        codec::decode(&frame)
    }

    /// Waits while the host is behind.
    pub(super) fn send(&mut self, answer: &Answer) -> io::Result<()> {
        self.output.write_all(&codec::encode(answer))
    }

    /// Sends the last answer of a call, or of one of its files.
    pub(super) fn conclude(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        let Err(error) = outcome else { return self.send(&Answer::Done) };
        let known = (0..).zip(ERROR_KINDS).find(|&(_, kind)| kind == error.kind());
        let kind = known.map_or(0, |(index, _)| index);
        self.send(&Answer::Failed { kind, reason: error.to_string() })
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
