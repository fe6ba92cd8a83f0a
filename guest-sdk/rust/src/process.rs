//! A running process or terminal.

use std::{
    io::{self, Read, Write},
    time::Duration,
};

use crate::{
    CHUNK_BYTES, ExitStatus, Failure, FailureKind, Output, ProcessEvent, Signal, Waitable,
    host::{processes, terminals},
    live::Tail,
    streams::{chunk_of, deliver, room_in},
    time::millis,
    waiting::forever,
};

/// A connection to a process or a terminal. Dropping it detaches, and leaves the process running.
///
/// [`Write`] sends its input. [`Read`] gives its stdout, fails where some was lost,
/// and sets the last MiB of stderr aside for [`wait_with_output`](Self::wait_with_output).
/// To follow both as they come, use [`next_event`](Self::next_event) instead.
#[derive(Debug)]
pub struct Process {
    handle: processes::Process,
    stderr: Tail,
}

impl Process {
    pub(crate) fn new(handle: processes::Process) -> Self {
        Self { handle, stderr: Tail::new(CHUNK_BYTES as usize) }
    }

    /// An opaque id, for [`Sandbox::attach`](crate::Sandbox::attach).
    pub fn id(&self) -> String {
        self.handle.id()
    }

    /// Waits for the next thing that it does. The exit repeats for ever.
    pub fn next_event(&self) -> Result<ProcessEvent, Failure> {
        forever(|timeout| self.next_event_timeout(CHUNK_BYTES, timeout))
    }

    /// Returns the next event, with at most `max_bytes` of output, or none after `timeout`.
    pub fn next_event_timeout(
        &self,
        max_bytes: u32,
        timeout: Duration,
    ) -> Result<Option<ProcessEvent>, Failure> {
        Ok(self.handle.read(max_bytes, millis(timeout))?)
    }

    /// Ends its input. A terminal has no such thing: send it byte 4.
    pub fn close_stdin(&self) -> Result<(), Failure> {
        Ok(self.handle.close_stdin()?)
    }

    /// Changes the size of its terminal, and tells the program.
    pub fn resize(&self, rows: u16, cols: u16) -> Result<(), Failure> {
        Ok(terminals::resize(&self.handle, rows, cols)?)
    }

    /// Signals it and its children. Succeeds if it has already ended.
    pub fn signal(&self, signal: Signal) -> Result<(), Failure> {
        Ok(self.handle.send_signal(signal)?)
    }

    /// Kills it and its children. Succeeds if it has already ended.
    pub fn kill(&self) -> Result<(), Failure> {
        self.signal(Signal::Kill)
    }

    /// Waits for the end, and leaves the output to be read.
    pub fn wait(&self) -> Result<ExitStatus, Failure> {
        forever(|timeout| self.wait_timeout(timeout))
    }

    /// How it ended, if it does within `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Option<ExitStatus>, Failure> {
        Ok(self.handle.wait(millis(timeout))?)
    }

    /// How it ended, if it has.
    pub fn try_wait(&self) -> Result<Option<ExitStatus>, Failure> {
        self.wait_timeout(Duration::ZERO)
    }

    /// Waits for the end, and returns the output that has not been read.
    ///
    /// An open stdin stays open. After a failure, what had arrived can still be read.
    pub fn wait_with_output(&mut self) -> Result<Output, Failure> {
        let mut output = self.handle.finish()?;
        let (earlier, dropped_bytes) = self.stderr.take();
        output.stderr.splice(..0, earlier);
        output.dropped_bytes += dropped_bytes;
        Ok(output)
    }

    /// Leaves it running. What it writes until the next attach is lost.
    pub fn detach(self) {
        self.handle.detach();
    }

    /// Ready when [`next_event`](Self::next_event) would not wait.
    pub fn subscribe(&self) -> Waitable {
        Waitable(self.handle.subscribe())
    }

    /// Ready when [`wait`](Self::wait) would not wait.
    pub fn subscribe_exit(&self) -> Waitable {
        Waitable(self.handle.subscribe_exit())
    }
}

impl Read for Process {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let lost = |kind, message| Err(Failure::new(kind, "process.output-lost", message).into());
        loop {
            match forever(|timeout| self.next_event_timeout(room_in(buffer), timeout))? {
                ProcessEvent::Stdout(bytes) => return deliver(&bytes, buffer),
                ProcessEvent::Stderr(bytes) => self.stderr.push(&bytes),
                ProcessEvent::Exited(_) => return Ok(0),
                ProcessEvent::Dropped(_) => {
                    return lost(FailureKind::Limit, "output was dropped; read it sooner");
                }
                ProcessEvent::Interrupted => {
                    let message = "the connection broke, and output may be missing";
                    return lost(FailureKind::Unavailable, message);
                }
            }
        }
    }
}

impl Write for Process {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = chunk_of(bytes);
        self.handle.write(chunk).map_err(Failure::from)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ExitStatus {
    /// Whether it exited with 0.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }
}

impl Output {
    /// Standard output as text, with U+FFFD for what is not UTF-8.
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// Standard error as text, with U+FFFD for what is not UTF-8.
    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }
}
