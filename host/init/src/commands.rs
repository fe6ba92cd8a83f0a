//! The host's side of commands and terminals, however it reaches the init.

use std::{collections::BTreeMap, io, sync::Arc};

use futures::{StreamExt, stream};
use sandplug_sandbox::{
    Attachment, Bytes, Command, ExitStatus, Failure, FailureKind, ProcessControl, ProcessEvent,
    ProcessInfo, Result, Signal, TerminalSize, async_trait,
};
use tokio::sync::Mutex;

use crate::{
    life::millis,
    protocol::{Reply, Request, Start, Use},
};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const INPUT_CHUNK_BYTES: usize = 256 << 10;
const MAX_LISTING_BYTES: usize = 64 << 20;
/// Linux's number, whichever system this is.
const EAGAIN: i32 = 11;

/// A way to reach one sandbox's init.
#[async_trait]
pub trait Init: Clone + Send + Sync + 'static {
    /// Starts the codes of its failures.
    const PROVIDER: &str;
    type Replies: Replies;

    /// A stopped sandbox has no init, and is `sandbox.not-running`.
    async fn send(&self, request: Request) -> Result<Self::Replies>;

    /// Makes a request whose reply is `Done`.
    async fn order(&self, request: Request) -> Result<Self::Replies> {
        let mut replies = self.send(request).await?;
        match replies.reply().await? {
            Reply::Done => Ok(replies),
            other => Err(unexpected(Self::PROVIDER, other)),
        }
    }
}

/// The replies to one request.
#[async_trait]
pub trait Replies: Send + 'static {
    /// One that the init gives without waiting for a command.
    async fn reply(&mut self) -> Result<Reply>;

    /// One that depends on a command, and so may take any time.
    async fn event(&mut self) -> Result<Reply>;
}

/// What the init needs to know of a command.
///
/// `own` are the sandbox's variables. With no `home`, the init finds it.
pub fn describe<'a>(
    command: &'a Command,
    home: Option<&'a str>,
    image: impl IntoIterator<Item = (&'a String, &'a String)>,
    own: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> Start {
    let text = |(name, value): (&'a String, &'a String)| (name.as_str(), value.as_str());
    let mut env = BTreeMap::from([("LANG", "C.UTF-8"), ("PATH", PATH)]);
    // An image that sets `HOME`, `LOGNAME` or `USER` means them for another user.
    env.extend(image.into_iter().map(text).filter(|(name, _)| *name != "HOME"));
    env.extend([("LOGNAME", user_of(command)), ("USER", user_of(command))]);
    env.extend(home.map(|home| ("HOME", home)));
    env.extend(command.terminal.map(|_| ("TERM", "xterm-256color")));
    env.extend(own.into_iter().chain(&command.env).map(text));
    Start {
        argv: command.argv().into_iter().map(String::from).collect(),
        env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        cwd: command.cwd.to_string(),
        as_root: user_of(command) == "root",
        takes_input: command.takes_input(),
        timeout_millis: command.timeout.map(millis),
        terminal: command.terminal.map(|terminal| (terminal.size.rows, terminal.size.cols)),
        raw: command.terminal.is_some_and(|terminal| terminal.raw),
    }
}

pub fn user_of(command: &Command) -> &str {
    command.user.as_deref().unwrap_or("user")
}

/// Sends `request`, which starts `command`.
pub async fn start<I: Init>(init: &I, command: &Command, request: Use) -> Result<Attachment> {
    let mut replies = init.send(request.into()).await?;
    match replies.reply().await? {
        Reply::Attached { id, terminal } => Ok(attachment(init, id, terminal, replies)),
        Reply::BadCwd { errno } => {
            let message = format!("cannot run a command in {}: {}", command.cwd, reason(errno));
            Err(Failure::invalid("command.cwd", message))
        }
        Reply::NoSuchUser => Err(unlisted_user(user_of(command))),
        other => Err(unexpected(I::PROVIDER, other)),
    }
}

pub async fn connect<I: Init>(init: &I, id: &str) -> Result<Attachment> {
    let mut replies = init.send(Use::Attach { id: parse_id(id) }.into()).await?;
    match replies.reply().await? {
        Reply::Attached { id, terminal } => Ok(attachment(init, id, terminal, replies)),
        Reply::NoSuchProcess => Err(Failure::no_such_process(id)),
        other => Err(unexpected(I::PROVIDER, other)),
    }
}

pub async fn list<I: Init>(init: &I) -> Result<Vec<ProcessInfo>> {
    let mut replies = init.send(Use::List.into()).await?;
    let (mut processes, mut bytes) = (Vec::new(), 0);
    while bytes <= MAX_LISTING_BYTES {
        match replies.reply().await? {
            Reply::Running { id, argv, terminal } => {
                bytes += size_of::<ProcessInfo>() + size_of_val(argv.as_slice());
                bytes += argv.iter().map(String::len).sum::<usize>();
                processes.push(ProcessInfo::new(id.to_string(), argv, terminal));
            }
            Reply::Done => return Ok(processes),
            other => return Err(unexpected(I::PROVIDER, other)),
        }
    }
    let message = "the running commands add up to more than 64 MiB; end some of them";
    Err(Failure::new(FailureKind::Limit, "process.too-many", message))
}

pub async fn is_idle(init: &impl Init) -> Result<bool> {
    match init.send(Request::CountProcesses).await?.reply().await? {
        Reply::Counted { processes } => Ok(processes == 0),
        // An init from before that request knows only the commands themselves.
        _ => Ok(list(init).await?.is_empty()),
    }
}

pub async fn kill(init: &impl Init, id: &str) -> Result<()> {
    control(init, parse_id(id)).signal(Signal::Kill).await
}

pub fn unknown_user(name: &str, fix: &str) -> Failure {
    Failure::invalid("user.unknown", format!("there is no user `{name:.64}`; {fix}"))
}

pub fn unlisted_user(name: &str) -> Failure {
    unknown_user(name, "use one from the sandbox's /etc/passwd")
}

/// The failure for a reply that is not the one hoped for.
pub fn unexpected(provider: &str, reply: Reply) -> Failure {
    let failed = |message| Failure::new(FailureKind::Failed, format!("{provider}.init"), message);
    match reply {
        Reply::NotUnderstood => {
            let message = "another version of Sandplug made this sandbox; create a new one";
            Failure::new(FailureKind::Unsupported, format!("{provider}.version"), message)
        }
        Reply::Failed { errno: EAGAIN, .. } => {
            let message = "the sandbox has reached its limit on processes; end some of them";
            Failure::new(FailureKind::Limit, "process.too-many", message)
        }
        Reply::Failed { step, errno } => {
            failed(format!("the sandbox cannot {step:.128}: {}", reason(errno)))
        }
        _ => failed("the sandbox sent an unexpected reply".into()),
    }
}

/// Other systems give the numbers other meanings.
fn reason(errno: i32) -> String {
    if cfg!(target_os = "linux") {
        io::Error::from_raw_os_error(errno).to_string()
    } else {
        format!("Linux error {errno}")
    }
}

fn control<I: Init>(init: &I, id: u64) -> Control<I> {
    Control { init: init.clone(), id, writing: Mutex::new(()) }
}

fn attachment<I: Init>(init: &I, id: u64, terminal: bool, replies: I::Replies) -> Attachment {
    let events = stream::unfold(Some(replies), |replies| async {
        let mut replies = replies?;
        let event = replies.event().await.and_then(into_event::<I>);
        let last = matches!(event, Ok(ProcessEvent::Exited(_)) | Err(_));
        Some((event, (!last).then_some(replies)))
    });
    Attachment::new(id.to_string(), terminal, events.boxed(), Arc::new(control(init, id)))
}

/// Ids count from 1, so 0 stands for any text that is not one.
fn parse_id(text: &str) -> u64 {
    text.parse().ok().filter(|id: &u64| id.to_string() == text).unwrap_or(0)
}

fn into_event<I: Init>(reply: Reply) -> Result<ProcessEvent> {
    match reply {
        Reply::Stdout { bytes } => Ok(ProcessEvent::Stdout(bytes.into())),
        Reply::Stderr { bytes } => Ok(ProcessEvent::Stderr(bytes.into())),
        Reply::Exited { status, timed_out } => {
            // As Linux packs it, whichever system this is.
            let signal = Some(status & 0x7f).filter(|&signal| signal != 0);
            let code = signal.is_none().then_some(status >> 8 & 0xff);
            Ok(ProcessEvent::Exited(ExitStatus { code, signal, timed_out }))
        }
        Reply::Detached => {
            let message = "another handle has attached to this process; attach to it again";
            Err(Failure::new(FailureKind::Conflict, "process.detached", message))
        }
        other => Err(unexpected(I::PROVIDER, other)),
    }
}

struct Control<I> {
    init: I,
    id: u64,
    /// Keeps the chunks of one write together.
    writing: Mutex<()>,
}

#[async_trait]
impl<I: Init> ProcessControl for Control<I> {
    async fn write(&self, bytes: Bytes) -> Result<()> {
        let _turn = self.writing.lock().await;
        // An empty write still finds out whether the input is open.
        for chunk in bytes.chunks(INPUT_CHUNK_BYTES).chain(bytes.is_empty().then_some(&[][..])) {
            let request = Use::Write { id: self.id, bytes: chunk.into() };
            match self.init.send(request.into()).await?.event().await? {
                Reply::Done => {}
                Reply::InputClosed => return Err(Failure::stdin_closed()),
                other => return Err(unexpected(I::PROVIDER, other)),
            }
        }
        Ok(())
    }

    async fn close_stdin(&self) -> Result<()> {
        self.init.order(Use::CloseInput { id: self.id }.into()).await.map(drop)
    }

    async fn resize(&self, size: TerminalSize) -> Result<()> {
        let request = Use::Resize { id: self.id, size: (size.rows, size.cols) };
        self.init.order(request.into()).await.map(drop)
    }

    async fn signal(&self, signal: Signal) -> Result<()> {
        self.init.order(Use::Signal { id: self.id, signal: signal as i32 }.into()).await.map(drop)
    }
}
