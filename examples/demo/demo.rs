//! Has the `repo-check` plugin copy a small project into a sandbox and run its tests.

use std::{
    io::{Write, stderr},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use sandplug::{Host, Policy, Report, docker::Docker, local::Local, sandbox::Provider};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    let component = std::env::args_os().nth(1).context("run `cargo xtask demo`")?;
    let provider = choose_provider().await?;

    eprintln!("Loading the plugin");
    let plugin = Host::builder().shared_provider(provider).build()?.load(component).await?;
    let start = plugin.start(Policy::from_file("plugins/repo-check/policy.toml")?);
    let mut instance = start.folder("repo", "examples/demo-project").on_report(show).await?;
    let verdict = instance.call("check", json!({ "command": "bash test.sh" })).await;
    instance.close().await?;

    let verdict = verdict?;
    println!("{verdict}");
    // To the plugin, tests that fail are a result like any other.
    ensure!(verdict.get("passed") == Some(&json!(true)), "the demo project's tests failed");
    Ok(())
}

/// Local sandboxes, or Docker on a machine that can't run them.
async fn choose_provider() -> Result<Arc<dyn Provider>> {
    let local = Local::new()?;
    let mut checks = local.doctor().await.into_iter();
    let Some((problem, fix)) = checks.find_map(|it| Some((it.problem?, it.fix))) else {
        return Ok(Arc::new(local));
    };
    if let Ok(docker) = Docker::new()
        && let Ok(engine) = docker.ping_engine().await
    {
        eprintln!("This machine can't run local sandboxes: {problem}");
        eprintln!("The demo uses {engine} instead, as `--provider docker` would");
        return Ok(Arc::new(docker));
    }
    bail!(
        "{problem}\n{}\nOr start Docker or Podman, and the demo uses that",
        fix.unwrap_or_default()
    )
}

fn show(report: Report) {
    match report {
        Report::Progress { message, .. } => eprintln!("{message}"),
        Report::Stdout(bytes) | Report::Stderr(bytes) => drop(stderr().write_all(&bytes)),
        _ => {}
    }
}
