//! What a recording costs, and how quickly it replays.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use sandplug::{
    Host, Instance, Plugin, Policy,
    sandbox::{Home, SandboxSpec},
};
use sandplug_test_guests::workspace;
use serde_json::{Value, json};

use crate::measure::{middle, millis, peak_growth, released, row, timed};

const ROUNDS: usize = 501;
/// It goes in and comes back, so the recording has it twice.
const MIB: u32 = 512;

pub(crate) async fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let host = Host::builder().home(Home::at(home.path().join("home"))).build()?;
    let policy = Arc::new(Policy::from_file(workspace().join("plugins/toolbox/policy.toml"))?);
    let toolbox = host.load(released("wasm32-wasip2", "toolbox")).await?;

    commands(&toolbox, &policy, &home.path().join("commands")).await?;
    long_wait(&toolbox, &policy, &home.path().join("wait")).await?;
    large_file(&host, &policy, &home.path().join("large")).await
}

/// They take turns, since the machine's speed drifts.
async fn commands(toolbox: &Plugin, policy: &Arc<Policy>, file: &Path) -> Result<()> {
    let mut plain = toolbox.start(Arc::clone(policy)).await?;
    let mut recorded = toolbox.start(Arc::clone(policy)).record(file).await?;
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        without.push(timed(exec(&mut plain, "echo hello")).await?.0);
        with.push(timed(exec(&mut recorded, "echo hello")).await?.0);
    }
    let (without, with) = (middle(without)?, middle(with)?);
    let ratio = with.div_duration_f64(without);
    let result = format!("{}; {}: {ratio:.2} times", millis(without), millis(with));
    row("A toolbox command: not recorded; recorded", result, "1.10 times");
    plain.close().await?;
    Ok(recorded.close().await?)
}

async fn long_wait(toolbox: &Plugin, policy: &Arc<Policy>, file: &Path) -> Result<()> {
    let mut instance = toolbox.start(Arc::clone(policy)).record(file).await?;
    let (waited, result) = timed(exec(&mut instance, "sleep 60")).await?;
    ensure!(waited >= Duration::from_mins(1), "the command did not wait");
    instance.close().await?;

    let (time, replayed) = timed(replay(toolbox, file)).await?;
    ensure!(replayed == result, "the replay gave {replayed}");
    row("Replaying a command that waited a minute", millis(time), "1 s");
    Ok(())
}

async fn large_file(host: &Host, policy: &Arc<Policy>, file: &Path) -> Result<()> {
    let plugin = host.load(released("wasm32-wasip2", "timed")).await?;
    let desk = host.provider().create(&SandboxSpec::default()).await?;
    let start = plugin.start(Arc::clone(policy)).lend("desk", Arc::clone(&desk));
    let mut instance = start.record(file).await?;
    let transfer = async { Ok(instance.call("transfer", json!({ "count": MIB })).await?) };
    let (growth, (time, result)) = peak_growth(timed(transfer)).await?;
    instance.close().await?;
    desk.destroy().await?;
    ensure!(fs::metadata(file)?.len() >= 1 << 30, "the recording is smaller than 1 GiB");
    row("Recording 1 GiB", format!("{growth:.1} MiB, in {}", millis(time)), "64 MiB");

    let (growth, (time, replayed)) = peak_growth(timed(replay(&plugin, file))).await?;
    ensure!(replayed == result, "the replay gave {replayed}");
    row("Replaying it", format!("{growth:.1} MiB, in {}", millis(time)), "64 MiB");
    Ok(())
}

async fn exec(instance: &mut Instance, command: &str) -> Result<Value> {
    let result = instance.call("exec", json!({ "command": command })).await?;
    ensure!(result.get("exit_code") == Some(&0.into()), "the command gave {result}");
    Ok(result)
}

/// The result of the first call.
async fn replay(plugin: &Plugin, file: &Path) -> Result<Value> {
    let call = plugin.replay(file, |_| ()).await?.next_call().await?;
    Ok(call.context("the recording has no whole call")?.outcome?)
}
