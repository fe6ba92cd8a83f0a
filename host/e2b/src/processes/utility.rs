//! Short commands that the client runs for itself, with no wrapper around them.

use std::collections::BTreeMap;

use sandplug_remote::finding::LOADER_VARIABLES;
use sandplug_sandbox::{Failure, FailureKind, Output, Result, Signal};
use tokio::time::timeout;

use super::{
    feed::Feed,
    wire::{Config, Start},
    wrapper,
};
use crate::envd::Envd;

/// The variable by which a listing leaves them out.
const MARK: &str = "SANDPLUG_UTILITY";
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// Who can see and signal every user's processes.
const ROOT: Option<&str> = Some("root");

pub(super) fn is_utility(config: &Config) -> bool {
    config.envs.contains_key(MARK)
}

pub(super) async fn start(
    envd: &Envd,
    mut process: Config,
    user: Option<&str>,
    stdin: bool,
) -> Result<Feed> {
    // The sandbox's own variables must not choose the program or its language.
    let fixed = [(MARK, "1"), ("LC_ALL", "C"), ("PATH", "/usr/bin:/bin")];
    process.envs.extend(fixed.map(|(name, value)| (name.into(), value.into())));
    process.envs.extend(LOADER_VARIABLES.map(|name| (name.into(), String::new())));
    process.cwd = Some("/".into());
    Ok(Feed::start(envd, &Start { process, pty: None, stdin }, user).await?)
}

pub(super) async fn run(envd: &Envd, process: Config, user: Option<&str>) -> Result<Output> {
    let running = async {
        let mut feed = start(envd, process, user, false).await?;
        let mut output = Output::default();
        while output.stdout.len() + output.stderr.len() <= MAX_OUTPUT_BYTES {
            let event = feed.next().await?;
            if let Some(data) = event.data {
                output.stdout.extend_from_slice(&data.stdout);
                output.stderr.extend_from_slice(&data.stderr);
            }
            if let Some(end) = event.end {
                output.status = end.status();
                feed.drain().await;
                return Ok(output);
            }
        }
        let message = "the sandbox's answer is larger than 64 MiB; ask for less at once";
        Err(Failure::new(FailureKind::Limit, "envd.too-large", message))
    };
    timeout(envd.request_timeout(), running).await.map_err(|_| envd.timed_out())?
}

pub(super) async fn signal(envd: &Envd, signal: Signal, pid: u32, wrapped: bool) -> Result<()> {
    ask(envd, wrapper::signal(signal, pid, wrapped)).await.map(drop)
}

pub(super) async fn give_terminal(envd: &Envd, pid: u32) -> Result<()> {
    ask(envd, wrapper::give_terminal(pid)).await.map(drop)
}

/// Those of `pids` that still run, each with whether it has a terminal.
///
/// envd can't say: it lists a process for as long as a child holds its pipes.
pub(super) async fn inspect(
    envd: &Envd,
    pids: impl Iterator<Item = u32>,
) -> Result<BTreeMap<u32, bool>> {
    let lines = ask(envd, wrapper::inspect(pids)).await?;
    let running = lines.lines().filter_map(|line| {
        let (pid, terminal) = line.split_once(' ')?;
        Some((pid.parse().ok()?, terminal != "0"))
    });
    Ok(running.collect())
}

async fn ask(envd: &Envd, call: Config) -> Result<String> {
    let output = run(envd, call, ROOT).await?;
    if !output.status.success() {
        let message = "cannot manage the sandbox's processes; its template needs bash 4.4 or later";
        return Err(Failure::new(FailureKind::Failed, "process.control", message));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
