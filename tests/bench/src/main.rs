//! Benchmarks: `cargo xtask bench [GROUP]...` prints a table for each group.

#[cfg(unix)]
mod authoring;
mod chart;
mod daytona;
#[cfg(target_os = "linux")]
mod docker;
mod e2b;
mod extism;
mod frameworks;
mod gate;
#[cfg(target_os = "linux")]
mod images;
#[cfg(target_os = "linux")]
mod inspect;
mod languages;
mod lasting;
mod local;
mod measure;
#[cfg(target_os = "linux")]
mod network;
mod recording;
#[cfg(unix)]
mod runc;
mod sizes;
mod soak;
mod starting;
mod transfer;
mod vendor;

use std::{env, process::Command};

use anyhow::{Result, bail, ensure};

/// Those that run by default. `soak` takes an hour, so it runs only when it is named.
const GROUPS: [&str; 15] = [
    "sizes",
    "starting",
    "gate",
    "local",
    "lasting",
    "recording",
    "images",
    "network",
    "docker",
    "e2b",
    "daytona",
    "languages",
    "authoring",
    "frameworks",
    "inspect",
];

fn main() -> Result<()> {
    let named: Vec<String> = env::args().skip(1).collect();
    match &named[..] {
        [] => GROUPS.into_iter().try_for_each(run_in_new_process),
        [group] => run(group),
        groups => groups.iter().map(String::as_str).try_for_each(run_in_new_process),
    }
}

/// In one process, the memory that a group has freed would hide what the next one needs.
fn run_in_new_process(group: &str) -> Result<()> {
    let status = Command::new(env::current_exe()?).arg(group).status()?;
    ensure!(status.success(), "the group `{group}` failed ({status})");
    Ok(())
}

#[tokio::main]
async fn run(group: &str) -> Result<()> {
    println!("\n## {group}\n\n| Measure | Result | Target |\n|---|---|---|");
    match group {
        "sizes" => sizes::run()?,
        "soak" => soak::run()?,
        "starting" => starting::run().await?,
        "gate" => gate::run().await?,
        "local" => local::run().await?,
        "recording" => recording::run().await?,
        "lasting" => lasting::run().await?,
        #[cfg(target_os = "linux")]
        "images" => images::run().await?,
        #[cfg(target_os = "linux")]
        "network" => network::run().await?,
        #[cfg(target_os = "linux")]
        "docker" => docker::run().await?,
        "e2b" => e2b::run().await?,
        "daytona" => daytona::run().await?,
        "languages" => languages::run().await?,
        #[cfg(unix)]
        "authoring" => authoring::run()?,
        "frameworks" => frameworks::run().await?,
        #[cfg(target_os = "linux")]
        "inspect" => inspect::run().await?,
        _ => bail!("there is no group `{group}`; there are: {}, soak", GROUPS.join(", ")),
    }
    Ok(())
}
