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

use crate::measure::{median, micros, middle, millis, peak_growth, released, row, timed};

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

    let each = in_turns(&mut instance, &files, ("stat", STATS), stats).await?.map(|it| it / STATS);
    row("A `stat`: from Rust; from a plugin", compare(each, micros), "1.15 times");

    let both = in_turns(&mut instance, &files, ("transfer", MIB), transfer);
    let (growth, both) = peak_growth(both).await?;
    let both = compare(both, millis);
    row("256 MiB in and out: the same", format!("{both}; {growth:.1} MiB"), "1.25 times; 32 MiB");

    for (tool, what, usual) in [("files", "Small files", 500), ("output", "MiB of output", 50)] {
        let mut of = async |count| {
            median(7, async || through(&mut instance, &*files, tool, count).await).await
        };
        let times = [of(usual).await?, of(10 * usual).await?];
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
    clear(files).await?;
    Ok(timed(async { Ok(instance.call(tool, json!({ "count": count })).await?) }).await?.0)
}

/// Rust's time and the plugin's. They take turns, since the machine's speed drifts.
async fn in_turns<F>(
    instance: &mut Instance,
    files: &Arc<dyn Files>,
    (tool, count): (&str, u32),
    work: fn(Arc<dyn Files>) -> F,
) -> Result<[Duration; 2]>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (mut direct, mut gated) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        clear(&**files).await?;
        // In a task, as a plugin is.
        direct.push(timed(async { tokio::spawn(work(Arc::clone(files))).await? }).await?.0);
        gated.push(through(instance, &**files, tool, count).await?);
    }
    Ok([middle(direct)?, middle(gated)?])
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
