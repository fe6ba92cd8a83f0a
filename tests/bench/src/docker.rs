//! The docker provider beside the `docker` command, on one engine and one image.
//!
//! The two take turns, so that a change in the machine's load falls on both.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandplug::sandbox::{Command, Home, Provider, Sandbox, SandboxSpec};
use sandplug_docker::Docker;
use sandplug_standin::engine::Engine;

use crate::measure::{middle, millis, row, timed};

const BASH: [&str; 3] = ["bash", "-c", "true"];

pub(crate) async fn run() -> Result<()> {
    let (engine, home) = (Engine::shared().context("this needs an engine")?, tempfile::tempdir()?);
    let builder = Docker::builder().home(Home::at(&home));
    let docker = builder.host(engine.host()).image(engine.image()).build()?;
    let cli = async |start: &[&str]| {
        let run = async { engine.try_docker([start, &BASH].concat()).map_err(anyhow::Error::msg) };
        timed(run).await.map(|(time, _)| time)
    };
    let name = format!("bench-{}", std::process::id());
    let (run, spec) = (["run", "--network=none", "--name", &name], SandboxSpec::default());
    row("Engine", docker.ping_engine().await?, "");

    let sandbox = docker.create(&spec).await?;
    engine.docker([&run[..], &["--detach", engine.image(), "sleep", "600"]].concat());
    let (ours, theirs) = in_turns(100, async || {
        Ok((timed(run_true(&*sandbox)).await?.0, cli(&["exec", &name]).await?))
    })
    .await?;
    engine.docker(["rm", "--force", &name]);
    sandbox.destroy().await?;
    row("`docker exec`", millis(theirs), "");
    let result = format!("{}, {:.1} times faster", millis(ours), theirs.div_duration_f64(ours));
    row("A command in a running sandbox", result, "5 times faster");

    // Neither time includes removing the container.
    let (ours, theirs) = in_turns(30, async || {
        let (ours, sandbox) = timed(async {
            let sandbox = docker.create(&spec).await?;
            run_true(&*sandbox).await.and(Ok(sandbox))
        })
        .await?;
        sandbox.destroy().await?;
        let theirs = cli(&[&run[..], &[engine.image()]].concat()).await?;
        engine.docker(["rm", &name]);
        Ok((ours, theirs))
    })
    .await?;
    row("`docker run`, with no network", millis(theirs), "");
    let result = format!("{}, {:.2} times", millis(ours), ours.div_duration_f64(theirs));
    row("Create and first command", result, "1.3 times");
    Ok(())
}

async fn run_true(sandbox: &dyn Sandbox) -> Result<()> {
    ensure!(sandbox.processes()?.run(&Command::new(BASH)).await?.status.success());
    Ok(())
}

/// The median of each of two times, after a round to warm up.
async fn in_turns(
    rounds: usize,
    sample: impl AsyncFn() -> Result<(Duration, Duration)>,
) -> Result<(Duration, Duration)> {
    let mut times = Vec::new();
    for _ in 0..=rounds {
        times.push(sample().await?);
    }
    let (first, second) = times.into_iter().skip(1).unzip();
    Ok((middle(first)?, middle(second)?))
}
