//! Has the `repo-check` plugin copy a small project into a local sandbox and run its tests.

use std::io::{Write, stderr};

use anyhow::{Context, Result, bail, ensure};
use sandplug::{Host, Policy, Report, local::Local};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    let component = std::env::args_os().nth(1).context("run `cargo xtask demo`")?;
    for check in Local::new()?.doctor().await {
        if let Some(problem) = check.problem {
            bail!("{problem}\n{}", check.fix.unwrap_or_default());
        }
    }

    eprintln!("Loading the plugin");
    let plugin = Host::builder().build()?.load(component).await?;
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

fn show(report: Report) {
    match report {
        Report::Progress { message, .. } => eprintln!("{message}"),
        Report::Stdout(bytes) | Report::Stderr(bytes) => drop(stderr().write_all(&bytes)),
        _ => {}
    }
}
