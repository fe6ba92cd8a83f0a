//! Our E2B client beside the official Python SDK, on one stand-in in a process of its own.

use std::{
    collections::BTreeMap,
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use sandplug::{Host, Policy};
use sandplug_e2b::{
    E2b, E2bFiles, E2bSandbox,
    sandbox::{self, Files, Home, Processes, Sandbox, SandboxPath, SandboxSpec, Stdin},
};
use sandplug_test_guests::{PYTHON, rust, workspace};
use serde_json::json;

use crate::measure::{cpu_time, median, millis, peak_growth, row, timed};

const COMMANDS: u32 = 1000;
const MIB: u16 = 256;
const TRANSFERS: usize = 3;
const STREAMS: usize = 500;

pub(crate) async fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let standin = StandIn::start(&home.path().join("standin"))?;
    let sdk = Sdk::measure(&standin)?;
    let e2b = E2b::builder().vars(standin.env.clone()).build()?;

    let spec = SandboxSpec::default().lifetime(Duration::from_hours(1));
    let sandbox = e2b.create_sandbox(&spec).await?;
    commands(&sandbox, &standin, &sdk).await?;
    transfers(&sandbox, &sdk).await?;
    let host = Host::builder().home(Home::at(home.path().join("host"))).provider(e2b).build()?;
    transfer_by_plugin(&host).await?;
    // Last, or the memory that it frees would hide what the transfers need.
    streams(&sandbox).await?;
    Ok(sandbox.destroy().await?)
}

async fn commands(sandbox: &E2bSandbox, standin: &StandIn, sdk: &Sdk) -> Result<()> {
    let [sync, asynchronous] = sdk.times("cpu")?.map(|time| time / COMMANDS);
    let both = format!("sync {}, async {}", millis(sync), millis(asynchronous));
    row("The SDK's CPU per command", both, "");
    let target = millis(sync.min(asynchronous) / 5);

    // With a client of its own, since connections stay on the runtime that made them.
    let (id, e2b) = (sandbox.id().to_owned(), E2b::builder().vars(standin.env.clone()).build()?);
    let one_thread = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { cpu_per_command(&e2b.connect(&id, None).await?).await })
    });
    row("Ours, on a single-threaded runtime", millis(one_thread.await??), &target);
    row("Ours, from `main` of a threaded runtime", millis(cpu_per_command(sandbox).await?), target);
    Ok(())
}

async fn cpu_per_command(sandbox: &E2bSandbox) -> Result<Duration> {
    let echo = async |count: u32| {
        for _ in 0..count {
            let output = sandbox.commands().run(&sandbox::Command::shell("echo hi")).await?;
            ensure!(output.status.success() && output.stdout == b"hi\n", "{output:?}");
        }
        Ok(())
    };
    echo(COMMANDS / 10).await?;
    let before = cpu_time()?;
    echo(COMMANDS).await?;
    Ok(cpu_time()?.saturating_sub(before) / COMMANDS)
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

/// What `tests/e2b/sdk/bench.py` reports, in seconds: the sync SDK's, then the async one's.
struct Sdk(BTreeMap<String, [f64; 2]>);

impl Sdk {
    fn measure(standin: &StandIn) -> Result<Self> {
        let python = PYTHON.installed().context("`cargo xtask bench` sets up the official SDK")?;
        let mut script = python.command("python");
        script.args(["-B", "tests/e2b/sdk/bench.py", &COMMANDS.to_string(), &MIB.to_string()]);
        let output = script.env_clear().envs(&standin.env).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the SDK's half failed ({})", output.status);
        Ok(Self(serde_json::from_slice(&output.stdout)?))
    }

    fn times(&self, name: &str) -> Result<[Duration; 2]> {
        Ok(self.0.get(name).context("the SDK's half lacks a figure")?.map(Duration::from_secs_f64))
    }
}

struct StandIn {
    process: Child,
    env: BTreeMap<String, String>,
}

impl StandIn {
    fn start(home: &Path) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?.with_file_name("sandplug-standin"));
        command.arg("e2b").env("SANDPLUG_HOME", home).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().context("`cargo xtask bench` builds the stand-in")?;
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().context("no stdout")?).read_line(&mut line)?;
        Ok(Self {
            process,
            env: serde_json::from_str(&line).context("the stand-in did not start")?,
        })
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // This closes its stdin, at which it destroys its sandboxes and ends.
        let _ = self.process.wait();
    }
}
