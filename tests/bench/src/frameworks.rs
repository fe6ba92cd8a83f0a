//! The Python and Node packages beside Rust, and many MCP clients at once.

use std::{
    collections::BTreeMap,
    env, fs,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use sandplug::{Host, Policy, sandbox::Home};
use sandplug_test_guests::{PYTHON_FRAMEWORKS, package, rust, target_dir, workspace};
use serde_json::json;

use crate::{
    measure::{median, row, timed},
    transfer,
};

const CALLS: usize = 20_000;
const SET_UP: &str = "`cargo xtask bench` builds the packages";

pub(crate) async fn run() -> Result<()> {
    let (folder, probe) = (tempfile::tempdir()?, rust("probe"));
    let host = Host::builder().home(Home::at(&folder)).build()?;
    let mut instance = host.load(&probe).await?.start(Policy::new()).await?;
    let call = async || Ok(timed(async { Ok(instance.call("steps", json!([])).await?) }).await?.0);
    let from_rust = median(CALLS, call).await?.as_secs_f64();

    let output = |command: &mut Command| {
        command
            .current_dir(&folder)
            .env("SANDPLUG_HOME", folder.path())
            .env("NO_PROXY", "127.0.0.1");
        let output = command.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{command:?} failed");
        Ok(output.stdout)
    };
    let python = PYTHON_FRAMEWORKS.installed().context(SET_UP)?;
    let [wheel, tarball] = ["whl", "tgz"].map(|it| package("packages", it).context(SET_UP));
    output(python.command("pip").args(["install", "--no-index", "--target=site"]).arg(wheel?))?;
    output(Command::new("npm").args(["install", "--offline", "--prefix=."]).arg(tarball?))?;
    fs::copy(workspace().join("tests/frameworks/node/bench.mjs"), folder.path().join("bench.mjs"))?;

    let mut script = python.command("python");
    script
        .arg("-B")
        .arg(workspace().join("tests/frameworks/python/bench.py"))
        .env("PYTHONPATH", "site");
    script.arg(&probe).arg(CALLS.to_string()).arg(env::current_exe()?.with_file_name("sandplug"));
    script.arg(target_dir().join("plugins/toolbox.wasm"));
    script.arg(workspace().join("plugins/toolbox/policy.toml")).arg("50");
    let mut figures: BTreeMap<String, f64> = serde_json::from_slice(&output(&mut script)?)?;
    let node = output(Command::new("node").arg("bench.mjs").arg(&probe).arg(CALLS.to_string()))?;
    figures.append(&mut serde_json::from_slice(&node)?);
    let figure = |name| figures.get(name).copied().context("a figure is missing");

    let micros = |seconds: f64| format!("{:.0} µs", seconds * 1e6);
    row("An empty call, from `main` in Rust", micros(from_rust), "");
    for (name, from) in [("sync", "Python"), ("async", "asyncio"), ("node", "Node")] {
        row(&format!("From {from}"), micros(figure(name)?), micros(from_rust + 150e-6));
    }
    let [sandboxes, alone, left, time] = ["sandboxes", "alone", "left", "crowd"].map(figure);
    let result = format!(
        "{} sandboxes, {} see only their own file, {} left; {:.1} s",
        sandboxes?, alone?, left?, time?
    );
    row("50 MCP clients at once", result, "50, 50, 0");

    let mut python = python.command("python");
    python.env("PYTHONPATH", "site");
    transfer::run(folder.path(), python).await
}
