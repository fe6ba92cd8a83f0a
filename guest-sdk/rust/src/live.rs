//! Showing a process's output as it comes, and keeping the end of it.

use std::{
    collections::VecDeque,
    io::{self, Write},
    mem,
};

use crate::{Failure, Output, Process, ProcessEvent};

pub(crate) fn show(process: &Process, keep_bytes: usize) -> Result<Output, Failure> {
    let (mut stdout, mut stderr) = (Tail::new(keep_bytes), Tail::new(keep_bytes));
    let (mut dropped_bytes, mut interrupted) = (0, false);
    let status = loop {
        match process.next_event()? {
            ProcessEvent::Stdout(bytes) => tee(&bytes, io::stdout(), &mut stdout),
            ProcessEvent::Stderr(bytes) => tee(&bytes, io::stderr(), &mut stderr),
            ProcessEvent::Dropped(bytes) => dropped_bytes += bytes,
            ProcessEvent::Interrupted => interrupted = true,
            ProcessEvent::Exited(status) => break status,
        }
    };
    let ((stdout, cut_stdout), (stderr, cut_stderr)) = (stdout.take(), stderr.take());
    dropped_bytes += cut_stdout + cut_stderr;
    Ok(Output { status, stdout, stderr, dropped_bytes, interrupted })
}

fn tee(bytes: &[u8], mut screen: impl Write, tail: &mut Tail) {
    // An embedder that has stopped watching still gets its result.
    let _ = screen.write_all(bytes).and_then(|()| screen.flush());
    tail.push(bytes);
}

/// The last bytes of a stream.
#[derive(Debug)]
pub(crate) struct Tail {
    capacity: usize,
    bytes: VecDeque<u8>,
    dropped: u64,
}

impl Tail {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, bytes: VecDeque::new(), dropped: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.discard(self.bytes.len().saturating_sub(self.capacity));
    }

    /// What is kept, never starting at a cut inside a character, and how many bytes came before.
    pub(crate) fn take(&mut self) -> (Vec<u8>, u64) {
        if self.dropped > 0 {
            let continues_character = |byte: &&u8| matches!(byte, 0x80..0xc0);
            self.discard(self.bytes.iter().take(3).take_while(continues_character).count());
        }
        (mem::take(&mut self.bytes).into(), mem::take(&mut self.dropped))
    }

    fn discard(&mut self, count: usize) {
        self.bytes.drain(..count);
        self.dropped += count as u64;
    }
}
