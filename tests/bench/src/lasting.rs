//! Snapshots, copies and crowds of sandboxes, on the local provider.

use std::{path::Path, process, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use sandplug::{
    Host, Instance, Policy,
    sandbox::{Command, Home, Labels, Provider, Sandbox, SandboxSpec},
};
use sandplug_test_guests::{rust, workspace};
use serde_json::json;

use crate::{
    local::exec_true,
    measure::{available_mib, median, middle, millis, peak_growth, row, timed},
};

const CANDIDATES: usize = 16;
const CROWD: usize = 200;
const MANY_FILES: &str =
    "for d in {1..100}; do mkdir $d; for f in {1..100}; do echo $f >$d/$f; done; done";

pub(crate) async fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let host = Host::builder().home(Home::at(&home)).build()?;
    snapshots(&**host.provider()).await?;
    checkpoints(&host, home.path()).await?;
    candidates(&host).await?;
    crowd(&host).await
}

fn policy_of(plugin: &str) -> Result<Arc<Policy>> {
    Ok(Policy::from_file(workspace().join("plugins").join(plugin).join("policy.toml"))?.into())
}

async fn candidates(host: &Host) -> Result<()> {
    let mut instance = host.load(rust("best-of-n")).await?.start(policy_of("best-of-n")?).await?;
    let input =
        json!({ "candidates": vec![json!({ "command": "sleep 2" }); CANDIDATES], "parallel": 8 });
    let time = median(3, async || {
        let (time, output) =
            timed(async { Ok(instance.call("run", input.clone()).await?) }).await?;
        let results = output.get("results").and_then(|it| it.as_array()).context("no results")?;
        let passed = results.iter().filter(|it| it.get("status") == Some(&json!("passed")));
        ensure!(passed.count() == CANDIDATES, "{output}");
        Ok(time)
    });
    row(
        "16 two-second candidates, 8 at a time",
        format!("{:.2} s", time.await?.as_secs_f64()),
        "5 s",
    );
    Ok(instance.close().await?)
}

async fn snapshots(provider: &dyn Provider) -> Result<()> {
    let (take_empty, start_empty) = snapshot_times(provider, "true", "true").await?;
    let (take_full, start_full) = snapshot_times(provider, MANY_FILES, "test -s 100/100").await?;
    row("Taking a snapshot of an empty sandbox", millis(take_empty), "");
    row("Taking one of 10,000 files", millis(take_full), "");
    row("Starting from the empty one, and first command", millis(start_empty), "");
    row("Starting from the one of 10,000 files", millis(start_full), "");
    Ok(())
}

/// How long it takes to save what `fill` has written, and to run `check` in a copy of that.
async fn snapshot_times(
    provider: &dyn Provider,
    fill: &str,
    check: &str,
) -> Result<(Duration, Duration)> {
    let snapshots = provider.snapshots()?;
    let take = async || {
        let source = provider.create(&SandboxSpec::default()).await?;
        succeed(&*source, fill).await?;
        let taken =
            timed(async { Ok(snapshots.create(source.id(), "bench", Some(false)).await?) }).await?;
        source.destroy().await?;
        anyhow::Ok(taken)
    };
    let taking = median(5, async || {
        let (time, snapshot) = take().await?;
        snapshots.delete(&snapshot.id).await?;
        Ok(time)
    })
    .await?;

    let (_, snapshot) = take().await?;
    let mut spec = SandboxSpec::default();
    spec.snapshot = Some(snapshot.id.clone());
    let starting = median(15, async || {
        let start = async {
            let copy = provider.create(&spec).await?;
            succeed(&*copy, check).await.map(|()| copy)
        };
        let (time, copy) = timed(start).await?;
        copy.destroy().await?;
        Ok(time)
    })
    .await?;
    snapshots.delete(&snapshot.id).await?;
    Ok((taking, starting))
}

/// Through the toolbox. The second checkpoint comes after one of the 10,000 files has changed.
async fn checkpoints(host: &Host, home: &Path) -> Result<()> {
    let (toolbox, policy) = (host.load(rust("toolbox")).await?, policy_of("toolbox")?);
    let stored_kib = || {
        let mut du = process::Command::new("du");
        let output = du.arg("-sk").arg(home.join("state/local-snapshots")).output()?.stdout;
        let kib = str::from_utf8(&output)?.split_whitespace().next().context("du failed")?;
        anyhow::Ok(kib.parse::<u64>()?)
    };
    let (mut times, mut kib) = ([Vec::new(), Vec::new()], [0, 0]);
    for _ in 0..7 {
        let mut instance = toolbox.start(Arc::clone(&policy)).await?;
        let scripts = [MANY_FILES, "echo changed > 50/50"];
        for (script, (times, kib)) in scripts.into_iter().zip(times.iter_mut().zip(&mut kib)) {
            // What changed in the last 20 ms before a checkpoint, the next one copies again.
            instance.call("exec", json!({ "command": format!("{script}; sleep 0.05") })).await?;
            let before = stored_kib()?;
            times.push(timed(async { Ok(instance.call("checkpoint", json!({})).await?) }).await?.0);
            *kib = stored_kib()? - before;
        }
        instance.close().await?;
    }
    let ([first, second], [whole, added]) = (times.map(middle), kib);
    let (first, second) = (first?, second?);
    row("A checkpoint of 10,000 files", format!("{}, {whole} KiB", millis(first)), "");
    let share = second.div_duration_f64(first);
    let result = format!("{}, {share:.2} of the first; {added} KiB", millis(second));
    row("The next, after one has changed", result, "0.1; disk for the change");
    Ok(())
}

async fn succeed(sandbox: &dyn Sandbox, script: &str) -> Result<()> {
    let output = sandbox.processes()?.run(&Command::shell(script)).await?;
    ensure!(output.status.success(), "`{script}` failed");
    Ok(())
}

async fn crowd(host: &Host) -> Result<()> {
    let (toolbox, policy) = (host.load(rust("toolbox")).await?, policy_of("toolbox")?);
    let start = async || {
        let mut instance = toolbox.start(Arc::clone(&policy)).await?;
        exec_true(&mut instance).await.map(|()| instance)
    };
    let available = available_mib()?;
    let (growth, (first, mut instances)) =
        peak_growth(timed(try_join_all((0..CROWD).map(|_| start())))).await?;
    let used = available - available_mib()?;
    let (again, _) = timed(try_join_all(instances.iter_mut().map(exec_true))).await?;
    let live = host.provider().list(&Labels::new()).await?.len();
    ensure!(live == CROWD, "{live} sandboxes are live");

    let measure = "200 instances at once, each with a sandbox that answers a command";
    row(measure, format!("{:.2} s", first.as_secs_f64()), "All answer");
    row("One more command in each", format!("{:.2} s", again.as_secs_f64()), "");
    row("Memory for them", format!("host grows {growth:.0} MiB; the machine, {used:.0} MiB"), "");
    try_join_all(instances.into_iter().map(Instance::close)).await?;
    Ok(())
}
