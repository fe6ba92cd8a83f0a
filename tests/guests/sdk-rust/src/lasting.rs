//! Sandboxes that rest, change and serve, and what outlives them.

use std::{collections::BTreeMap, time::Duration};

use sandplug_guest::{
    Expiry, Failure, ForkOptions, NetworkRules, Result, Sandbox, SnapshotOptions, Timers, Value,
    VolumeOptions, ensure, snapshots, tool, value, volumes,
};

use crate::{code_of, if_supported, in_sandbox};

const MAX_WAIT: Duration = Duration::from_mins(1);

/// Pauses, stops and resumes a sandbox.
#[tool]
pub(crate) fn rest() -> Result<Value> {
    let timers = Timers::new().on_timeout(Expiry::Pause);
    let sandbox = Sandbox::options().label("role", "rest").timers(timers).create()?;
    let files = sandbox.files();
    files.write("log", "1")?;

    sandbox.pause()?;
    let paused = sandbox.info()?.state;
    let refused = code_of(files.read("log"));
    let listed = Sandbox::query().state("paused").list()?.iter().any(|it| it.id == sandbox.id());
    sandbox.resume()?;
    let woke = sandbox.wait_for_state("running", MAX_WAIT)?;

    sandbox.stop()?;
    let stopped = sandbox.info()?.state;
    sandbox.resume()?;
    let log = files.read_to_string("log")?;
    if_supported("lifecycle.retention", || {
        Ok(sandbox.set_timers(Timers::new().retention(Duration::from_hours(2)))?)
    })?;
    sandbox.destroy()?;
    Ok(value!({
        "paused": paused,
        "refused": refused,
        "listed": listed,
        "woke": woke,
        "stopped": stopped,
        "log": log,
    }))
}

/// Changes all that the provider can change of a sandbox, and asks what it has observed.
#[tool]
pub(crate) fn amend() -> Result<Value> {
    let sandbox = Sandbox::options().env("A", "1").env("B", "2").create()?;
    let labels = if_supported("sandbox.relabel", || {
        sandbox.set_labels([("k", "v")])?;
        Ok(sandbox.info()?.labels)
    })?;
    let env = if_supported("sandbox.update-env", || {
        sandbox.update_env([("A", Some("3")), ("B", None)])?;
        Ok(sandbox.shell("echo $A$B").output()?.stdout_text())
    })?;
    let idle = if_supported("lifecycle.idle", || {
        sandbox.set_timers(Timers::new().idle(Duration::from_mins(10), Expiry::Pause))?;
        sandbox.reset_idle_timer()?;
        Ok(true)
    })?;
    let (metrics, logs) = (sandbox.metrics()?.is_some(), sandbox.logs()?.len());
    sandbox.destroy()?;
    Ok(value!({ "labels": labels, "env": env, "idle": idle, "metrics": metrics, "logs": logs }))
}

/// Forks a sandbox, and starts another from its earlier snapshot.
#[tool]
pub(crate) fn copy() -> Result<Value> {
    let read_and_destroy = |copy: Result<Sandbox, Failure>| -> Result<String> {
        let copy = copy?;
        let text = copy.files().read_to_string("f")?;
        copy.destroy()?;
        Ok(text)
    };
    in_sandbox(|sandbox| {
        sandbox.files().write("f", "a")?;
        let name = sandbox.snapshot(&SnapshotOptions::new().name("one").memory(false))?;
        sandbox.files().write("f", "b")?;
        let forks = sandbox.fork(2, ForkOptions::new())?;
        let forks: Vec<_> = forks.into_iter().map(read_and_destroy).collect::<Result<_>>()?;
        let restored = read_and_destroy(Sandbox::options().snapshot(&name).create())?;

        let before = snapshots::list()?;
        snapshots::delete(&name)?;
        let after = snapshots::list()?;
        Ok(value!({ "forks": forks, "restored": restored, "before": before, "after": after }))
    })
}

/// Passes files into and out of a sandbox through a volume.
#[tool]
pub(crate) fn volume() -> Result<Value> {
    let name = volumes::create(&VolumeOptions::new().name("data"))?;
    if_supported("volumes.files", || Ok(volumes::files(&name)?.write("/x", "in")?))?;

    let sandbox = Sandbox::options().volume(&name, "/mnt/data").create()?;
    let seen = sandbox.shell("cat /mnt/data/x; printf out > /mnt/data/y").output()?.stdout_text();
    sandbox.destroy()?;

    let written =
        if_supported("volumes.files", || Ok(volumes::files(&name)?.read_to_string("/y")?))?;
    let before = volumes::list()?;
    volumes::delete(&name)?;
    Ok(value!({ "seen": seen, "written": written, "before": before, "after": volumes::list()? }))
}

/// Starts a web server and leaves it running, then narrows its sandbox's network and resets it.
#[tool]
pub(crate) fn serve() -> Result<Value> {
    let sandbox = Sandbox::create()?;
    sandbox.command("python3").args(["-m", "http.server", "8000"]).spawn()?.detach();
    ensure!(sandbox.ports().wait(8000, MAX_WAIT)?, "the server does not listen");
    let (ports, way) = (sandbox.ports().list()?, sandbox.ports().url(8000)?);

    let network = sandbox.network();
    network.set(&NetworkRules::allow(["a.example.invalid"]))?;
    let narrowed = network.get()?.allow;
    sandbox.shell(": </dev/tcp/b.example.invalid/80").output()?;
    let refusals = if_supported("network.log", || Ok(network.refusals()?))?.unwrap_or_default();
    network.reset()?;
    Ok(value!({
        "refused": refusals.into_iter().map(|it| [it.destination, it.message]).collect::<Vec<_>>(),
        "ports": ports,
        "url": way.url,
        "headers": BTreeMap::from_iter(way.headers),
        "narrowed": narrowed,
        "reset": network.get()?.allow,
    }))
}
