//! A vendor's stand-in and its official Python SDK, each in a process of its own.

use std::{
    collections::BTreeMap,
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sandplug::sandbox::{self, Provider, Sandbox};
use sandplug_test_guests::PYTHON;

use crate::measure::{cpu_time, millis, row};

pub(crate) const COMMANDS: u32 = 1000;

/// `unused` is a second client, since connections stay on the runtime that made them.
pub(crate) async fn compare_cpu(
    sandbox: &dyn Sandbox,
    unused: impl Provider,
    sdk: &Sdk,
) -> Result<()> {
    let [sync, asynchronous] = sdk.times("cpu")?.map(|time| time / COMMANDS);
    let both = format!("sync {}, async {}", millis(sync), millis(asynchronous));
    row("The SDK's CPU per command", both, "");
    let target = millis(sync.min(asynchronous) / 5);

    let id = sandbox.id().to_owned();
    let one_thread = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { cpu_per_command(&*unused.open(&id).await?).await })
    });
    row("Ours, on a single-threaded runtime", millis(one_thread.await??), &target);
    row("Ours, from `main` of a threaded runtime", millis(cpu_per_command(sandbox).await?), target);
    Ok(())
}

async fn cpu_per_command(sandbox: &dyn Sandbox) -> Result<Duration> {
    let echo = async |count: u32| {
        for _ in 0..count {
            let output = sandbox.processes()?.run(&sandbox::Command::shell("echo hi")).await?;
            ensure!(output.status.success() && output.stdout == b"hi\n", "{output:?}");
        }
        Ok(())
    };
    echo(COMMANDS / 10).await?;
    let before = cpu_time()?;
    echo(COMMANDS).await?;
    Ok(cpu_time()?.saturating_sub(before) / COMMANDS)
}

/// What `tests/VENDOR/sdk/bench.py` reports, in seconds: the sync SDK's, then the async one's.
pub(crate) struct Sdk(BTreeMap<String, [f64; 2]>);

impl Sdk {
    pub(crate) fn measure(standin: &StandIn, arguments: &[u32]) -> Result<Self> {
        let python = PYTHON.installed().context("`cargo xtask bench` sets up the official SDK")?;
        let mut script = python.command("python");
        script.args(["-B", &format!("tests/{}/sdk/bench.py", standin.vendor)]);
        script.args(arguments.iter().map(ToString::to_string));
        let output = script.env_clear().envs(&standin.env).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "the SDK's half failed ({})", output.status);
        Ok(Self(serde_json::from_slice(&output.stdout)?))
    }

    pub(crate) fn times(&self, name: &str) -> Result<[Duration; 2]> {
        Ok(self.0.get(name).context("the SDK's half lacks a figure")?.map(Duration::from_secs_f64))
    }
}

pub(crate) struct StandIn {
    vendor: &'static str,
    process: Child,
    pub(crate) env: BTreeMap<String, String>,
}

impl StandIn {
    pub(crate) fn start(vendor: &'static str, home: &Path) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?.with_file_name("sandplug-standin"));
        command.arg(vendor).env("SANDPLUG_HOME", home).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().context("`cargo xtask bench` builds the stand-in")?;
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().context("no stdout")?).read_line(&mut line)?;
        let env = serde_json::from_str(&line).context("the stand-in did not start")?;
        Ok(Self { vendor, process, env })
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // This closes its stdin, at which it destroys its sandboxes and ends.
        let _ = self.process.wait();
    }
}
