//! A command in a sandbox, joined to this process's own input and output.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::FutureExt;
use sandplug::{
    labels::OWNER,
    sandbox::{
        Command, ExitStatus, Process, ProcessEvent, Provider, Sandbox, SandboxSpec, Signal,
        StallDetector,
    },
};
use tokio::io::{AsyncReadExt, stderr, stdin, stdout};

use super::terminal::{self, RawMode};
use crate::{
    exit::{Result, Stop, both},
    image::show_progress,
    interrupt::Interrupt,
    print,
};

const CHUNK_BYTES: usize = 1 << 16;
/// How long a temporary sandbox outlives a `sandplug` that was killed.
const LEASE: Duration = Duration::from_mins(5);

/// Where a command runs.
#[derive(clap::Args)]
pub(super) struct Place {
    /// The sandbox [default: a temporary one]
    pub(super) id: Option<String>,

    /// What the temporary one starts from, such as `oci://REGISTRY/NAME:TAG`
    #[arg(long, value_name = "NAME", default_value = "base", conflicts_with = "id")]
    template: String,
}

pub(super) async fn run(
    provider: Arc<dyn Provider>,
    Place { id, template }: Place,
    command: &Command,
    interrupt: &Interrupt,
) -> Result {
    let stalls = StallDetector::new(Arc::clone(&provider));
    if let Some(id) = id {
        let sandbox = interrupt.cancels(async { Ok(provider.open(&id).await?) }).await?;
        return run_attached(&*sandbox, command, &stalls, interrupt).await;
    }
    interrupt.cancels(async { Ok(provider.prepare(&template, &show_progress).await?) }).await?;
    // A create that was cancelled would leave a sandbox with no one to destroy it.
    let spec = SandboxSpec::default().template(template).label(OWNER, "sandplug").lifetime(LEASE);
    let unanswered =
        |failure| Stop::failed(format!("{failure}; if a sandbox was created, it will expire"));
    let sandbox = stalls.watch(provider.create(&spec).map(Ok)).await.map_err(unanswered)??;
    let outcome = tokio::select! {
        outcome = run_attached(&*sandbox, command, &stalls, interrupt) => outcome,
        never = renew(&*sandbox) => match never {},
    };
    let left =
        |failure| Stop::failed(format!("{failure}; sandbox {} is left to expire", sandbox.id()));
    both(outcome, stalls.watch(sandbox.destroy()).await.map_err(left))
}

async fn renew(sandbox: &dyn Sandbox) -> Infallible {
    loop {
        tokio::time::sleep(LEASE / 5).await;
        // There are more tries before it ends, and the command reports it if it does.
        let _ = sandbox.set_lifetime(LEASE).await;
    }
}

async fn run_attached(
    sandbox: &dyn Sandbox,
    command: &Command,
    stalls: &StallDetector,
    interrupt: &Interrupt,
) -> Result {
    let _raw_mode = command.terminal.map(|_| RawMode::enter()).transpose()?;
    let process = stalls.watch(sandbox.processes()?.spawn(command)).await?;
    let ended = interrupt.cancels(async {
        tokio::select! {
            ended = show_output(&process) => ended,
            Err(stop) = send_input(&process) => Err(stop),
            Err(stop) = terminal::follow_size(&process), if process.is_terminal() => Err(stop),
        }
    });
    match ended.await {
        Ok(status) if status.success() => Ok(()),
        Ok(ExitStatus { code, signal, .. }) => {
            let status = code.unwrap_or(signal.unwrap_or(Signal::Kill as i32).saturating_add(128));
            Err(Stop::silent(status.try_into().unwrap_or(u8::MAX)))
        }
        Err(stop) => {
            both(Err(stop), stalls.watch(process.signal(Signal::Kill)).await.map_err(Stop::from))
        }
    }
}

async fn show_output(process: &Process) -> Result<ExitStatus> {
    let mut is_whole = true;
    loop {
        match process.read(CHUNK_BYTES).await? {
            ProcessEvent::Stdout(bytes) => print::bytes(stdout(), &bytes).await?,
            ProcessEvent::Stderr(bytes) => print::bytes(stderr(), &bytes).await?,
            ProcessEvent::Dropped(_) | ProcessEvent::Interrupted => is_whole = false,
            ProcessEvent::Exited(status) if is_whole || process.is_terminal() => return Ok(status),
            ProcessEvent::Exited(_) => {
                let message = "some output was lost: its reader stalled, or the connection broke";
                return Err(Stop::failed(message));
            }
        }
    }
}

async fn send_input(process: &Process) -> Result {
    let (mut stdin, mut chunk) = (stdin(), Vec::with_capacity(CHUNK_BYTES));
    let unreadable = |error| Stop::failed(format!("cannot read stdin: {error}"));
    while stdin.read_buf(&mut chunk).await.map_err(unreadable)? > 0 {
        match process.write(chunk.split_off(0)).await {
            // Like `head`, a program may stop reading early.
            Err(failure) if failure.code() == "process.stdin-closed" => return Ok(()),
            written => written?,
        }
    }
    if process.is_terminal() {
        return Err(Stop::failed("the terminal was closed"));
    }
    Ok(process.close_stdin().await?)
}
