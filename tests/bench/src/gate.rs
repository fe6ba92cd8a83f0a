//! What going through a plugin costs, beside calling the local provider from Rust.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use sandplug::{
    Host, Instance, Policy,
    sandbox::{Files, Home, SandboxPath, SandboxSpec},
};
use sandplug_test_guests::workspace;
use serde_json::json;

use crate::measure::{median, micros, millis, peak_growth, released, row, timed};

const STATS: u32 = 1000;
const MIB: u32 = 256;

pub(crate) async fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let host = Host::builder().home(Home::at(&home)).build()?;
    let policy = Policy::from_file(workspace().join("plugins/toolbox/policy.toml"))?;
    let desk = host.provider().create(&SandboxSpec::default()).await?;
    let plugin = host.load(released("wasm32-wasip2", "timed")).await?;
    let (mut instance, files) =
        (plugin.start(policy).lend("desk", Arc::clone(&desk)).await?, desk.files(None)?);
    files.write(&"small".parse()?, "text".into()).await?;

    let direct = direct(&files, stats).await? / STATS;
    let gated = through(&mut instance, &*files, "stat", STATS).await? / STATS;
    row("A `stat`: from Rust; from a plugin", compare([direct, gated], micros), "1.15 times");

    let (growth, gated) = peak_growth(through(&mut instance, &*files, "transfer", MIB)).await?;
    let both = compare([self::direct(&files, transfer).await?, gated], millis);
    row("256 MiB in and out: the same", format!("{both}; {growth:.1} MiB"), "1.25 times; 32 MiB");

    for (tool, what, usual) in [("files", "Small files", 500), ("output", "MiB of output", 50)] {
        let times = [
            through(&mut instance, &*files, tool, usual).await?,
            through(&mut instance, &*files, tool, 10 * usual).await?,
        ];
        row(&format!("{what}: {usual}; ten times that"), compare(times, millis), "11 times");
    }
    instance.close().await?;
    Ok(desk.destroy().await?)
}

fn compare([first, second]: [Duration; 2], unit: fn(Duration) -> String) -> String {
    format!("{}; {}: {:.2} times", unit(first), unit(second), second.div_duration_f64(first))
}

async fn clear(files: &dyn Files) -> Result<()> {
    for name in ["big", "many"] {
        if files.exists(&name.parse()?).await? {
            files.remove(&name.parse()?, true).await?;
        }
    }
    Ok(())
}

async fn through(
    instance: &mut Instance,
    files: &dyn Files,
    tool: &str,
    count: u32,
) -> Result<Duration> {
    let sample = async || {
        clear(files).await?;
        Ok(timed(async { Ok(instance.call(tool, json!({ "count": count })).await?) }).await?.0)
    };
    median(7, sample).await
}

/// In a task, as a plugin is.
async fn direct<F>(files: &Arc<dyn Files>, work: fn(Arc<dyn Files>) -> F) -> Result<Duration>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let sample = async || {
        clear(&**files).await?;
        Ok(timed(async { tokio::spawn(work(Arc::clone(files))).await? }).await?.0)
    };
    median(7, sample).await
}

async fn stats(files: Arc<dyn Files>) -> Result<()> {
    let path = SandboxPath::parse("small")?;
    for _ in 0..STATS {
        files.stat(&path).await?;
    }
    Ok(())
}

async fn transfer(files: Arc<dyn Files>) -> Result<()> {
    let (path, mib) = (SandboxPath::parse("big")?, Bytes::from(vec![7; 1 << 20]));
    files.write_stream(&path, stream::repeat(mib).take(MIB as usize).map(Ok).boxed()).await?;
    let (mut pieces, mut size) = (files.read_stream(&path).await?, 0);
    while let Some(piece) = pieces.try_next().await? {
        size += piece.len();
    }
    ensure!(size == (MIB as usize) << 20);
    Ok(())
}
