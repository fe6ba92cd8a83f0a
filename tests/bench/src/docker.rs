//! The docker provider beside the `docker` command, on one engine and one image.
//!
//! The two take turns, so that a change in the machine's load falls on both.

use std::{env, fs, process, time::Duration};

use anyhow::{Context, Result, ensure};
use sandplug::sandbox::{Command, Home, Provider, Sandbox, SandboxSpec};
use sandplug_docker::Docker;
use sandplug_standin::{
    engine::Engine,
    images::{Image, Layer},
};
use sandplug_test_guests::{target_dir, workspace};

use crate::{
    chart,
    measure::{middle, millis, row, timed},
};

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
    chart::compare("A command on the docker provider", "docker exec", ours, theirs)?;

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
    whole_commands(engine).await
}

/// A local sandbox on an image beside a container of it, from each command's start to its exit.
async fn whole_commands(engine: &Engine) -> Result<()> {
    let (image, home) = (Image::of([Layer::of_programs("bash")]), tempfile::tempdir()?);
    let registry = engine.registry();
    let template = registry.push("1", &[&image]);
    let policy = fs::read_to_string(workspace().join("plugins/toolbox/policy.toml"))?;
    let policy_file = home.path().join("policy.toml");
    fs::write(&policy_file, policy.replace(r#"["base"]"#, &format!("['{template}']")))?;

    let sandplug = async || {
        let mut run = process::Command::new(env::current_exe()?.with_file_name("sandplug"));
        run.arg("run").arg(target_dir().join("plugins/toolbox.wasm"));
        run.args(["exec", r#"{"command": "true"}"#, "--policy"]).arg(&policy_file);
        let output = run.env("SANDPLUG_HOME", home.path()).output()?;
        let said = String::from_utf8_lossy(&output.stdout);
        ensure!(said.replace(' ', "").contains(r#""exit_code":0"#), "{output:?}");
        Ok(())
    };
    let docker = async || {
        let run = ["run", "--rm", "--network=none", template.trim_start_matches("oci://")];
        engine.try_docker([&run[..], &BASH].concat()).map_err(anyhow::Error::msg)
    };
    let (ours, theirs) =
        in_turns(50, async || Ok((timed(sandplug()).await?.0, timed(docker()).await?.0))).await?;
    row("`docker run --rm` of a cached image, with no network", millis(theirs), "");
    let result = format!("{}, {:.1} times faster", millis(ours), theirs.div_duration_f64(ours));
    row("A whole `sandplug run toolbox.wasm exec` on it, locally", result, "10 times faster");
    chart::compare("A whole sandplug run on an image", "docker run --rm", ours, theirs)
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
