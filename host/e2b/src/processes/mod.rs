//! Commands and terminals, which envd runs inside `wrapper.sh`.

mod alarm;
mod control;
mod feed;
mod follower;
#[cfg(fuzzing)]
pub(crate) mod fuzz;
mod leased;
mod notices;
mod utility;
mod wire;
mod wrapper;

use std::sync::Arc;

use sandplug_sandbox::{
    Attachment, Command, Failure, Output, ProcessInfo, Processes, Result, Signal, Stdin,
    async_trait,
};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use self::leased::{LeasedProgram, Progress};
use self::{
    control::Control,
    feed::Feed,
    follower::Follower,
    wire::{Config, Empty, Listed, Listing, Start},
    wrapper::{Input, Wrapped},
};
use crate::{
    envd::{Code, Envd, EnvdError, Feature, Rpc},
    http::E2B,
};

/// A sandbox's commands and terminals. The methods are those of [`Processes`].
///
/// A process's id is the pid that envd knows it by. Those that other clients
/// started can be listed, attached to and signalled too.
#[derive(Clone)]
pub struct E2bProcesses {
    envd: Envd,
}

#[async_trait]
impl Processes for E2bProcesses {
    async fn start(&self, command: &Command) -> Result<Attachment> {
        if matches!(command.stdin, Stdin::Bytes(_)) {
            self.envd.require(Feature::CloseStdin)?;
        }
        let token = format!("{:032x}", fastrand::u128(..));
        let input = Input::of(command);
        let start = Start {
            process: wrapper::run(command, &token)?,
            pty: command.terminal.map(|terminal| terminal.size.into()),
            // Where envd can't close it, the wrapper does.
            stdin: input == Input::Open || !self.envd.has(Feature::ClosedStdin),
        };
        let starting = async {
            let feed = Feed::start(&self.envd, &start, command.user.as_deref()).await;
            feed.map_err(|error| explain_start(command, error))
        };
        let feed = E2B.start_in_time(command.timeout, starting).await?;
        if input.is_terminal() {
            // Without it the terminal still works, though /dev/stdout does not.
            let giving = utility::give_terminal(&self.envd, feed.pid);
            let _ = E2B.start_in_time(command.timeout, giving).await;
        }
        let (mut follower, control) = self.follow(feed, Some(token), input);
        follower.begin(command.timeout).await;
        Ok(attachment(follower, control))
    }

    async fn connect(&self, id: &str) -> Result<Attachment> {
        let missing = || Failure::no_such_process(id);
        let pid = parse_id(id).ok_or_else(missing)?;
        let listed = self.find(pid).await?.ok_or_else(missing)?;
        let (token, input) = match Wrapped::recognise(&listed.config) {
            Some(wrapped) => (Some(wrapped.token.into()), wrapped.input),
            None => match utility::inspect(&self.envd, [pid].into_iter()).await?.get(&pid) {
                Some(true) => (None, Input::Terminal),
                _ => (None, Input::Open),
            },
        };
        let feed = match Feed::connect(&self.envd, pid).await {
            Err(EnvdError::Refused { code: Code::NotFound, .. }) => return Err(missing()),
            feed => feed?,
        };
        let (mut follower, control) = self.follow(feed, token, input);
        follower.set_alarm(true);
        Ok(attachment(follower, control))
    }

    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        let mut listed = self.listed().await?;
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        listed.sort_by_key(|process| process.pid);
        let running =
            utility::inspect(&self.envd, listed.iter().map(|process| process.pid)).await?;
        let described = listed.into_iter().filter_map(|Listed { pid, config }| {
            let terminal = *running.get(&pid)?;
            let argv = match Wrapped::recognise(&config) {
                Some(wrapped) => wrapped.argv.to_vec(),
                None => [vec![config.cmd], config.args].concat(),
            };
            Some(ProcessInfo::new(pid.to_string(), argv, terminal))
        });
        Ok(described.collect())
    }

    async fn kill(&self, id: &str) -> Result<()> {
        let Some(pid) = parse_id(id) else { return Ok(()) };
        let Some(listed) = self.find(pid).await? else { return Ok(()) };
        let wrapped = Wrapped::recognise(&listed.config).is_some();
        utility::signal(&self.envd, Signal::Kill, pid, wrapped).await
    }
}

impl E2bProcesses {
    pub(crate) fn new(envd: Envd) -> Self {
        Self { envd }
    }

    /// Runs a short command of the client's own, in `/` and the C locale. No listing shows it.
    pub(crate) async fn utility(&self, argv: &[&str], user: Option<&str>) -> Result<Output> {
        utility::run(&self.envd, Config::new(argv), user).await
    }

    async fn listed(&self) -> Result<Vec<Listed>> {
        let rpc = Rpc::new("process.Process/List").replayable();
        let Listing { mut processes } = self.envd.unary(rpc, &Empty {}).await?;
        processes.retain(|process| !utility::is_utility(&process.config));
        Ok(processes)
    }

    async fn find(&self, pid: u32) -> Result<Option<Listed>> {
        Ok(self.listed().await?.into_iter().find(|process| process.pid == pid))
    }

    fn follow(&self, feed: Feed, token: Option<String>, input: Input) -> (Follower, Control) {
        let (pid, ended, envd) = (feed.pid, CancellationToken::new(), self.envd.clone());
        let follower =
            Follower::new(envd, feed, token.as_deref(), input.is_terminal(), ended.clone());
        let (processes, writing) = (self.clone(), Mutex::new(()));
        (follower, Control { processes, pid, token, input, ended, writing })
    }
}

impl std::fmt::Debug for E2bProcesses {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("E2bProcesses").field("sandbox", &self.envd.id()).finish()
    }
}

/// envd quotes the whole wrapper in its refusal, and names the cause only at the end.
fn explain_start(command: &Command, error: EnvdError) -> Failure {
    let EnvdError::Refused { code: Code::InvalidArgument, message } = &error else {
        return error.into();
    };
    let reason = match message.rsplit(": ").next().unwrap_or_default() {
        cause @ ("not a directory" | "permission denied" | "too many levels of symbolic links") => {
            cause
        }
        cause if cause.ends_with("does not exist") => "there is no such folder",
        cause => {
            return EnvdError::Refused { code: Code::InvalidArgument, message: cause.into() }
                .into();
        }
    };
    Failure::invalid("command.cwd", format!("cannot run a command in {}: {reason}", command.cwd))
}

fn attachment(follower: Follower, control: Control) -> Attachment {
    let (id, terminal) = (control.pid.to_string(), control.input.is_terminal());
    Attachment::new(id, terminal, follower.into_events(), Arc::new(control))
}

fn parse_id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|pid: &u32| *pid != 0 && pid.to_string() == text)
}
