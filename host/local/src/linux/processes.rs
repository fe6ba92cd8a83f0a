//! Commands and terminals, which the init runs.

use std::{collections::BTreeMap, io, os::unix::process::ExitStatusExt, process, sync::Arc};

use futures::{StreamExt, stream};
use sandplug_sandbox::{
    Attachment, Bytes, Command, ExitStatus, Failure, FailureKind, ProcessControl, ProcessEvent,
    ProcessInfo, Processes, Result, Signal, TerminalSize, async_trait,
};
use tokio::sync::Mutex;

use super::{
    images::ImageSettings,
    life::millis,
    link::{Exchange, Link, unexpected},
    protocol::{Reply, Request, Start, Use},
    sandbox::LocalSandbox,
    users::User,
};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const INPUT_CHUNK_BYTES: usize = 256 << 10;
const MAX_LISTING_BYTES: usize = 64 << 20;

#[async_trait]
impl Processes for LocalSandbox {
    async fn start(&self, command: &Command) -> Result<Attachment> {
        let (name, image) = (command.user.as_deref().unwrap_or("user"), self.link.image()?);
        let is_separate = image.as_ref().is_some_and(|image| image.others.is_some());
        let user =
            if is_separate { User::find(&self.link, name).await? } else { User::usual(name)? };
        let start = Start {
            argv: command.argv().into_iter().map(String::from).collect(),
            env: self.environment(command, name, &user.home, image).await?,
            cwd: command.cwd.to_string(),
            as_root: user.account.uid == 0,
            takes_input: command.takes_input(),
            timeout_millis: command.timeout.map(millis),
            terminal: command.terminal.map(|terminal| (terminal.size.rows, terminal.size.cols)),
            raw: command.terminal.is_some_and(|terminal| terminal.raw),
        };
        let request = if is_separate {
            Use::StartAs { command: start, account: user.account }
        } else {
            Use::Start { command: start }
        };
        let mut exchange = self.link.send(request).await?;
        match exchange.reply().await? {
            Reply::Attached { id, terminal } => Ok(self.attachment(id, terminal, exchange)),
            Reply::BadCwd { errno } => {
                let error = io::Error::from_raw_os_error(errno);
                let message = format!("cannot run a command in {}: {error}", command.cwd);
                Err(Failure::invalid("command.cwd", message))
            }
            other => Err(unexpected(other)),
        }
    }

    async fn connect(&self, id: &str) -> Result<Attachment> {
        let mut exchange = self.link.send(Use::Attach { id: parse_id(id) }).await?;
        match exchange.reply().await? {
            Reply::Attached { id, terminal } => Ok(self.attachment(id, terminal, exchange)),
            Reply::NoSuchProcess => Err(Failure::no_such_process(id)),
            other => Err(unexpected(other)),
        }
    }

    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        let mut exchange = self.link.send(Use::List).await?;
        let (mut processes, mut bytes) = (Vec::new(), 0);
        while bytes <= MAX_LISTING_BYTES {
            match exchange.reply().await? {
                Reply::Running { id, argv, terminal } => {
                    bytes += size_of::<ProcessInfo>() + size_of_val(argv.as_slice());
                    bytes += argv.iter().map(String::len).sum::<usize>();
                    processes.push(ProcessInfo::new(id.to_string(), argv, terminal));
                }
                Reply::Done => return Ok(processes),
                other => return Err(unexpected(other)),
            }
        }
        let message = "the running commands add up to more than 64 MiB; end some of them";
        Err(Failure::new(FailureKind::Limit, "process.too-many", message))
    }

    async fn is_idle(&self) -> Result<bool> {
        match self.link.send(Request::CountProcesses).await?.reply().await? {
            Reply::Counted { processes } => Ok(processes == 0),
            // An init from before that request knows only the commands themselves.
            _ => Ok(self.list().await?.is_empty()),
        }
    }

    async fn kill(&self, id: &str) -> Result<()> {
        self.control(parse_id(id)).signal(Signal::Kill).await
    }
}

impl LocalSandbox {
    async fn environment(
        &self,
        command: &Command,
        user: &str,
        home: &str,
        image: Option<ImageSettings>,
    ) -> Result<Vec<(String, String)>> {
        let network = self.network.variables().await?;
        let own = self.link.record()?.env;
        let mut env = BTreeMap::from([("LANG", "C.UTF-8"), ("PATH", PATH)]);
        env.extend(image.iter().flat_map(|it| &it.env).map(|(name, value)| (&**name, &**value)));
        // An image that sets these means them for another user.
        env.extend([("HOME", home), ("LOGNAME", user), ("USER", user)]);
        env.extend(command.terminal.map(|_| ("TERM", "xterm-256color")));
        env.extend(network.iter().chain(&own).map(|(name, value)| (name.as_str(), value.as_str())));
        env.extend(command.env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        Ok(env.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    fn control(&self, id: u64) -> Control {
        Control { link: self.link.clone(), id, writing: Mutex::new(()) }
    }

    fn attachment(&self, id: u64, terminal: bool, exchange: Exchange) -> Attachment {
        let events = stream::unfold(Some(exchange), |exchange| async {
            let mut exchange = exchange?;
            let event = exchange.event().await.and_then(into_event);
            let last = matches!(event, Ok(ProcessEvent::Exited(_)) | Err(_));
            Some((event, (!last).then_some(exchange)))
        });
        Attachment::new(id.to_string(), terminal, events.boxed(), Arc::new(self.control(id)))
    }
}

/// Ids count from 1, so 0 stands for any text that is not one.
fn parse_id(text: &str) -> u64 {
    text.parse().ok().filter(|id: &u64| id.to_string() == text).unwrap_or(0)
}

fn into_event(reply: Reply) -> Result<ProcessEvent> {
    match reply {
        Reply::Stdout { bytes } => Ok(ProcessEvent::Stdout(bytes.into())),
        Reply::Stderr { bytes } => Ok(ProcessEvent::Stderr(bytes.into())),
        Reply::Exited { status, timed_out } => {
            let status = process::ExitStatus::from_raw(status);
            let (code, signal) = (status.code(), status.signal());
            Ok(ProcessEvent::Exited(ExitStatus { code, signal, timed_out }))
        }
        Reply::Detached => {
            let message = "another handle has attached to this process; attach to it again";
            Err(Failure::new(FailureKind::Conflict, "process.detached", message))
        }
        other => Err(unexpected(other)),
    }
}

struct Control {
    link: Link,
    id: u64,
    /// Keeps the chunks of one write together.
    writing: Mutex<()>,
}

#[async_trait]
impl ProcessControl for Control {
    async fn write(&self, bytes: Bytes) -> Result<()> {
        let _turn = self.writing.lock().await;
        // An empty write still finds out whether the input is open.
        for chunk in bytes.chunks(INPUT_CHUNK_BYTES).chain(bytes.is_empty().then_some(&[][..])) {
            let request = Use::Write { id: self.id, bytes: chunk.into() };
            match self.link.send(request).await?.event().await? {
                Reply::Done => {}
                Reply::InputClosed => return Err(Failure::stdin_closed()),
                other => return Err(unexpected(other)),
            }
        }
        Ok(())
    }

    async fn close_stdin(&self) -> Result<()> {
        self.link.order(Use::CloseInput { id: self.id }).await.map(drop)
    }

    async fn resize(&self, size: TerminalSize) -> Result<()> {
        let request = Use::Resize { id: self.id, size: (size.rows, size.cols) };
        self.link.order(request).await.map(drop)
    }

    async fn signal(&self, signal: Signal) -> Result<()> {
        self.link.order(Use::Signal { id: self.id, signal: signal as i32 }).await.map(drop)
    }
}
