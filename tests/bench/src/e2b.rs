//! Our E2B client beside the official Python SDK, on one stand-in in a process of its own.

use std::{env, fs, path::Path, process::Command, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use sandplug::{Host, Policy};
use sandplug_e2b::{
    E2b, E2bFiles, E2bSandbox,
    sandbox::{self, Files, Home, Processes, Sandbox, SandboxPath, SandboxSpec, Stdin},
};
use sandplug_test_guests::{rust, target_dir, workspace};
use serde_json::json;

use crate::{
    chart,
    measure::{cpu_time, median, millis, peak_growth, released, row, timed},
    vendor::{COMMANDS, Sdk, StandIn, compare_cpu},
};

const MIB: u16 = 256;
const TRANSFERS: usize = 3;
const STREAMS: usize = 500;

pub(crate) async fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let standin = StandIn::start("e2b", &home.path().join("standin"))?;
    let sdk = Sdk::measure(&standin, &[COMMANDS, MIB.into()])?;
    let e2b = E2b::builder().vars(standin.env.clone()).build()?;

    let spec = SandboxSpec::default().lifetime(Duration::from_hours(1));
    let sandbox = e2b.create_sandbox(&spec).await?;
    compare_cpu(&sandbox, E2b::builder().vars(standin.env.clone()).build()?, &sdk).await?;
    cpu_through_toolbox(&standin, home.path(), &sdk).await?;
    row("The JS SDK's CPU per command", millis(js_sdk(&standin)?), "");
    transfers(&sandbox, &sdk).await?;
    let host = Host::builder().home(Home::at(home.path().join("host"))).provider(e2b).build()?;
    transfer_by_plugin(&host).await?;
    // Last, or the memory that it frees would hide what the transfers need.
    streams(&sandbox).await?;
    Ok(sandbox.destroy().await?)
}

/// The whole host's, on a single-threaded runtime, with the toolbox's own policy.
async fn cpu_through_toolbox(standin: &StandIn, home: &Path, sdk: &Sdk) -> Result<()> {
    let e2b = E2b::builder().vars(standin.env.clone()).build()?;
    let host = Host::builder().home(Home::at(home.join("toolbox"))).provider(e2b).build()?;
    let measure = async move {
        let policy = Policy::from_file(workspace().join("plugins/toolbox/policy.toml"))?;
        let mut toolbox =
            host.load(released("wasm32-wasip2", "toolbox")).await?.start(policy).await?;
        let mut echo = async |count: u32| {
            for _ in 0..count {
                let output = toolbox.call("exec", json!({ "command": "echo hi" })).await?;
                ensure!(output.get("stdout") == Some(&json!("hi\n")), "{output}");
            }
            cpu_time()
        };
        let (before, after) = (echo(COMMANDS / 10).await?, echo(COMMANDS).await?);
        toolbox.close().await?;
        anyhow::Ok(after.saturating_sub(before) / COMMANDS)
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ours = tokio::task::spawn_blocking(move || runtime.block_on(measure)).await??;

    let [sync, asynchronous] = sdk.times("cpu")?;
    let theirs = sync.min(asynchronous) / COMMANDS;
    let result = format!("{}, {:.2} of the SDK's", millis(ours), ours.div_duration_f64(theirs));
    row("The host's, through the toolbox", result, "0.5");
    chart::compare("CPU for a command on E2B, by the toolbox", "E2B's Python SDK", ours, theirs)
}

fn js_sdk(standin: &StandIn) -> Result<Duration> {
    let folder = target_dir().join("toolchains/e2b-js");
    fs::copy(workspace().join("tests/frameworks/node/bench-e2b.mjs"), folder.join("bench.mjs"))?;
    let mut node = Command::new("node");
    node.args(["bench.mjs", &COMMANDS.to_string()]).current_dir(folder);
    let path = env::var_os("PATH").unwrap_or_default();
    let output = node.env_clear().envs(&standin.env).env("PATH", path).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(Duration::from_micros(serde_json::from_slice(&output.stdout)?) / COMMANDS)
}

async fn transfers(sandbox: &E2bSandbox, sdk: &Sdk) -> Result<()> {
    let (files, path) = (sandbox.filesystem(), SandboxPath::parse("/home/user/big")?);
    let chunk: Bytes = (0..=u8::MAX).cycle().take(1 << 20).collect();
    let size = u64::from(MIB) << 20;
    let up = async || {
        files.remove(&path, true).await.or_else(|failure| match failure.kind() {
            sandbox::FailureKind::NotFound => Ok(()),
            _ => Err(failure),
        })?;
        let chunks = stream::repeat(chunk.clone()).take(MIB.into()).map(Ok).boxed();
        let (time, written) = timed(async { Ok(files.write_stream(&path, chunks).await?) }).await?;
        ensure!(written == size, "wrote {written} bytes");
        Ok(time)
    };
    let down = async |files: &E2bFiles| {
        let count = async |sum, chunk: Bytes| Ok(sum + chunk.len() as u64);
        let read = async { Ok(files.read_stream(&path).await?.try_fold(0, count).await?) };
        let (time, read) = timed(read).await?;
        ensure!(read == size, "read {read} bytes");
        Ok(time)
    };
    // The SDK always accepts gzip, so the last of these is the same request as its download.
    let zipped = files.clone().with_gzip()?;
    let all = async {
        Ok([
            ("up", "up", median(TRANSFERS, up).await?),
            ("down", "down", median(TRANSFERS, async || down(&files).await).await?),
            ("down with gzip", "down", median(TRANSFERS, async || down(&zipped).await).await?),
        ])
    };
    let (growth, times) = peak_growth(all).await?;

    for (measure, direction, ours) in times {
        let [sync, asynchronous] = sdk.times(direction)?;
        let target = format!("the SDK's: sync {}, async {}", millis(sync), millis(asynchronous));
        row(&format!("{MIB} MiB {measure}"), millis(ours), target);
    }
    row("Our growth during those", format!("{growth:.1} MiB"), "32 MiB");
    Ok(())
}

async fn transfer_by_plugin(host: &Host) -> Result<()> {
    let policy = Policy::from_file(workspace().join("plugins/toolbox/policy.toml"))?;
    let mut instance = host.load(rust("sdk-rust")).await?.start(policy).await?;
    let file = async { Ok(instance.call("big_file", json!({ "mib": MIB })).await?) };
    let (growth, (time, result)) = peak_growth(timed(file)).await?;
    ensure!(result.get("intact") == Some(&json!(true)), "{result}");
    let result = format!("host grows {growth:.1} MiB, in {:.2} s", time.as_secs_f64());
    row(&format!("{MIB} MiB up and down by a plugin"), result, "32 MiB");
    Ok(instance.close().await?)
}

/// No command can end before it has its line, and none gets it until all have started.
async fn streams(sandbox: &E2bSandbox) -> Result<()> {
    let commands = sandbox.commands();
    let command = sandbox::Command::new(["head", "-n1"]).stdin(Stdin::Open);
    let all = async {
        let processes = try_join_all((0..STREAMS).map(|_| commands.spawn(&command))).await?;
        let running = commands.list().await?.len();
        ensure!(running == STREAMS, "{running} commands are running");
        for process in &processes {
            process.write(format!("{}\n", process.id())).await?;
        }
        for process in &processes {
            let output = process.finish().await?;
            let echoed = output.stdout == format!("{}\n", process.id()).as_bytes();
            ensure!(echoed && output.status.success() && !output.interrupted, "{output:?}");
        }
        Ok(processes.len())
    };
    let (growth, (time, done)) = peak_growth(timed(all)).await?;
    let result = format!("{done} complete in {:.2} s; {growth:.1} MiB", time.as_secs_f64());
    row("Command streams open at once", result, STREAMS);
    Ok(())
}
