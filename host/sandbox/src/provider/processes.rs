//! The traits of a provider that runs commands.

use std::sync::Arc;

use async_trait::async_trait;

use bytes::Bytes;

use futures::stream::BoxStream;

use crate::{
    Command, Failure, Output, Process, ProcessEvent, ProcessInfo, Result, SessionSpec, Signal,
    Stdin, TerminalSize, feature, session,
};

/// A provider's connection to a process, from which a [`Process`] is made.
pub struct Attachment {
    pub(crate) id: String,
    pub(crate) terminal: bool,
    pub(crate) events: BoxStream<'static, Result<ProcessEvent>>,
    pub(crate) control: Arc<dyn ProcessControl>,
}

impl Attachment {
    /// Bundles the two directions of a connection.
    ///
    /// `events` ends with [`ProcessEvent::Exited`] or a failure, and is always
    /// read promptly. The exit comes when the process itself ends, even if a
    /// child still holds its pipes. Dropping `events` detaches: the process runs
    /// on, its output is discarded, and its stdin stays as it is.
    pub fn new(
        id: impl Into<String>,
        terminal: bool,
        events: BoxStream<'static, Result<ProcessEvent>>,
        control: Arc<dyn ProcessControl>,
    ) -> Self {
        Self { id: id.into(), terminal, events, control }
    }

    /// Its events and its control, for a reader that must lose no output however slow it is.
    pub fn into_parts(self) -> (BoxStream<'static, Result<ProcessEvent>>, Arc<dyn ProcessControl>) {
        (self.events, self.control)
    }
}

/// What a provider can do to an attached process.
#[async_trait]
pub trait ProcessControl: Send + Sync + 'static {
    /// Sends all of `bytes`, or fails with [`Failure::stdin_closed`](crate::Failure::stdin_closed).
    async fn write(&self, bytes: Bytes) -> Result<()>;

    /// Ends the input of a process that has no terminal. Succeeds if it has ended.
    async fn close_stdin(&self) -> Result<()>;

    /// Changes the size of its terminal.
    async fn resize(&self, size: TerminalSize) -> Result<()>;

    /// Signals it and its children. Succeeds if it has ended.
    async fn signal(&self, signal: Signal) -> Result<()>;
}

/// A sandbox's processes and terminals.
///
/// Providers write the first four methods. Callers use [`run`](Self::run),
/// [`spawn`](Self::spawn) and [`attach`](Self::attach) in place of the first two.
/// Sessions are built on those four, unless a provider has its own.
#[async_trait]
pub trait Processes: Send + Sync {
    /// Starts a command that has been checked. Its stdin is open if it
    /// [takes input](Command::takes_input), and the caller sends the bytes.
    ///
    /// A missing program exits with 127. A missing working folder is invalid,
    /// with the code `command.cwd`; an unknown user likewise, with `user.unknown`.
    async fn start(&self, command: &Command) -> Result<Attachment>;

    /// Connects to a running process, or fails with
    /// [`Failure::no_such_process`](crate::Failure::no_such_process).
    ///
    /// An earlier connection to it may end, with the code `process.detached`.
    async fn connect(&self, id: &str) -> Result<Attachment>;

    /// The running processes that were started through this interface.
    async fn list(&self) -> Result<Vec<ProcessInfo>>;

    /// Whether nothing runs that a command has started, as far as the provider can see.
    async fn is_idle(&self) -> Result<bool> {
        Ok(self.list().await?.is_empty())
    }

    /// Kills a process and its children, attached or not. Succeeds if there is none.
    async fn kill(&self, id: &str) -> Result<()>;

    /// Whether it has [`rewind`](Self::rewind) and [`forget`](Self::forget), and so can
    /// [retain](Command::retain) output.
    fn can_replay(&self) -> bool {
        false
    }

    /// Connects to a process, running or ended, for its output from the start.
    ///
    /// Output that the provider no longer has is an [interruption](ProcessEvent::Interrupted).
    async fn rewind(&self, id: &str) -> Result<Attachment> {
        let _ = id;
        Err(no_replay())
    }

    /// Kills a process, and discards its output. Succeeds if there is none.
    async fn forget(&self, id: &str) -> Result<()> {
        let _ = id;
        Err(no_replay())
    }

    /// Opens a bash session, and returns its id, which works from any handle.
    ///
    /// Its commands run one at a time, and share the working folder, variables and functions.
    /// It lasts through a pause. A stop may end it, and so may `exit` or a command that is killed.
    /// A missing working folder is invalid, with the code `command.cwd`.
    async fn open_session(&self, spec: &SessionSpec) -> Result<String> {
        session::open(self, spec).await
    }

    /// Like [`start`](Self::start), for a script in a session, which may be
    /// [`Failure::no_such_session`]. Its timeout counts from its turn or from now.
    async fn start_in_session(&self, session: &str, command: &Command) -> Result<Attachment> {
        session::start(self, session, command).await
    }

    /// Ends a session, and kills its running commands. Succeeds if there is none.
    async fn close_session(&self, id: &str) -> Result<()> {
        session::close(self, id).await
    }

    /// Starts a command, and keeps its output until it is read.
    async fn spawn(&self, command: &Command) -> Result<Process> {
        command.check()?;
        if command.retain && !self.can_replay() {
            return Err(no_replay());
        }
        let input = match &command.stdin {
            Stdin::Bytes(bytes) => Some(bytes.clone()),
            Stdin::Empty | Stdin::Open => None,
        };
        let attachment = match &command.session {
            Some(session) => self.start_in_session(session, command).await?,
            None => self.start(&command.with_script_unlisted()).await?,
        };
        Ok(Process::new(attachment, input, command.max_output))
    }

    /// Connects to a running process, and keeps up to `max_output` bytes until they are read.
    async fn attach(&self, id: &str, max_output: usize) -> Result<Process> {
        Ok(Process::new(self.connect(id).await?, None, max_output))
    }

    /// Like [`attach`](Self::attach), for all of its output, also after its end.
    async fn replay(&self, id: &str, max_output: usize) -> Result<Process> {
        Ok(Process::new(self.rewind(id).await?, None, max_output))
    }

    /// Runs a command to its end. A non-zero exit is a result, not a failure.
    ///
    /// Dropping the future leaves the command running.
    async fn run(&self, command: &Command) -> Result<Output> {
        let process = self.spawn(command).await?;
        let finished = process.finish().await;
        finished.map_err(|failure| failure.with_partial_output(process.take_output()))
    }
}

fn no_replay() -> Failure {
    Failure::unsupported(feature::PROCESSES_REPLAY, "have the command write to a file")
}
