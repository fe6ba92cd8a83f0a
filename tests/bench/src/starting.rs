//! Loading, starting and calling plugins, beside Extism and bare Wasmtime.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Error, Result, ensure};
use sandplug::{Host, Instance, Plugin, Policy, sandbox::Home};
use sandplug_test_guests::{target_dir, workspace};
use serde_json::{Value, json};
use tokio::{runtime::Builder, task::spawn_blocking};
use wasmtime::{
    Engine, Store,
    component::{Component, Linker, ResourceTable, Val},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::{
    chart,
    extism::Extism,
    measure::{micros, middle, millis, released, row, status_mib, timed, typical},
};

const STARTS: usize = 5000;
const CALLS: usize = 50_000;
const IDLE: u32 = 5000;

fn input() -> Value {
    json!({ "text": "ab", "times": 2 })
}

fn check(output: &[u8]) -> Result<()> {
    ensure!(serde_json::from_slice::<Value>(output)? == "abab");
    Ok(())
}

async fn repeat(instance: &mut Instance) -> Result<()> {
    ensure!(instance.call("repeat", input()).await? == "abab");
    Ok(())
}

pub(crate) async fn run() -> Result<()> {
    let (home, wasm) = (tempfile::tempdir()?, released("wasm32-wasip2", "timed"));
    let host = Host::builder().home(Home::at(&home)).build()?;
    let policy = Arc::new(Policy::from_file(workspace().join("plugins/toolbox/policy.toml"))?);
    let plugin = host.load(&wasm).await?;
    // First, so that no memory which the others have freed hides its cost.
    idle(&plugin, &policy).await?;

    let extism = Extism::load()?;
    let once = async || check(extism.start()?.repeat(&input().to_string())?);
    let (theirs, bare) = (typical(STARTS, once).await?, bare(&wasm).map_err(Error::msg)?);
    let bare = typical(STARTS, async || check(bare().map_err(Error::msg)?.as_bytes())).await?;
    let mut live = extism.start()?;
    let their_call = typical(CALLS, async || check(live.repeat(&input().to_string())?)).await?;
    row("Start, call and close: Extism; bare Wasmtime", [theirs, bare].map(micros).join("; "), "");
    row("A call on a live instance: Extism", micros(their_call), "");

    let unpooled = Host::builder().home(Home::at(&home)).pool(0).build()?.load(&wasm).await?;
    for (settings, plugin) in [("default settings", plugin), ("no pool", unpooled)] {
        for (place, [start, call]) in everywhere(plugin, Arc::clone(&policy)).await? {
            let result =
                format!("{}, {:.1} times faster", micros(start), theirs.div_duration_f64(start));
            row(&format!("Start, call and close: {settings}, {place}"), result, "8 times faster");
            row(&format!("A call: {settings}, {place}"), micros(call), micros(their_call));
            if (settings, place) == ("default settings", "one thread") {
                chart::compare("Start a plugin, call it and close it", "Extism", start, theirs)?;
            }
        }
    }
    cached(&host).await
}

/// Where the caller runs decides how many threads each step wakes.
async fn everywhere(
    plugin: Plugin,
    policy: Arc<Policy>,
) -> Result<[(&'static str, [Duration; 2]); 3]> {
    let measure = || ours(plugin.clone(), Arc::clone(&policy));
    let (alone, one_thread) = (measure(), Builder::new_current_thread().enable_all().build()?);
    Ok([
        ("one thread", spawn_blocking(move || one_thread.block_on(alone)).await??),
        ("a task of two threads", tokio::spawn(measure()).await??),
        ("`main` of two threads", measure().await?),
    ])
}

/// With no async closure, whose future could not move to a task.
async fn ours(plugin: Plugin, policy: Arc<Policy>) -> Result<[Duration; 2]> {
    let (mut starts, mut calls) = (Vec::new(), Vec::new());
    for _ in 0..STARTS {
        let began = Instant::now();
        let mut instance = plugin.start(Arc::clone(&policy)).await?;
        repeat(&mut instance).await?;
        instance.close().await?;
        starts.push(began.elapsed());
    }
    let mut live = plugin.start(policy).await?;
    for _ in 0..CALLS {
        calls.push(timed(repeat(&mut live)).await?.0);
    }
    live.close().await?;
    Ok([middle(starts)?, middle(calls)?])
}

async fn idle(plugin: &Plugin, policy: &Arc<Policy>) -> Result<()> {
    let crowd = async |count| {
        let (before, mut all) = (status_mib("VmRSS:")?, Vec::new());
        for _ in 0..count {
            let mut instance = plugin.start(Arc::clone(policy)).await?;
            repeat(&mut instance).await?;
            all.push(instance);
        }
        let growth = status_mib("VmRSS:")? - before;
        for instance in all {
            instance.close().await?;
        }
        anyhow::Ok(growth * 1024.0 / f64::from(count))
    };
    row("5,000 idle instances, each", format!("{:.0} KiB", crowd(IDLE).await?), "256 KiB");
    let usual = typical(5, async || crowd(IDLE / 10).await.map(drop)).await?;
    let many = typical(5, async || crowd(IDLE).await.map(drop)).await?;
    row(
        "5,000 instances beside 500",
        format!("{:.1} times", many.div_duration_f64(usual)),
        "11 times",
    );
    Ok(())
}

async fn cached(host: &Host) -> Result<()> {
    let load =
        async || Ok(host.load(target_dir().join("plugins/tour-python.wasm")).await.map(drop)?);
    let (cold, ()) = timed(load()).await?;
    let warm = typical(10, load).await?;
    let ratio = cold.div_duration_f64(warm);
    let result = format!("{} after {}: {ratio:.0} times faster", millis(warm), millis(cold));
    row("Loading a cached Python plugin", result, "100 times");
    Ok(())
}

#[derive(Default)]
struct Bare(WasiCtx, ResourceTable);

impl WasiView for Bare {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

/// Wasmtime's defaults: synchronous, and with no limit, policy or check of the input.
fn bare(wasm: &Path) -> wasmtime::Result<impl Fn() -> wasmtime::Result<String>> {
    let engine = Engine::default();
    let (component, mut linker) = (Component::from_file(&engine, wasm)?, Linker::new(&engine));
    linker.allow_shadowing(true).define_unknown_imports_as_traps(&component)?;
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    let pre = linker.instantiate_pre(&component)?;
    let tools = component.get_export_index(None, "sandplug:host/tools@0.1.1");
    let call = component.get_export_index(tools.as_ref(), "call");
    Ok(move || {
        let mut store = Store::new(&engine, Bare::default());
        let instance = pre.instantiate(&mut store)?;
        let function = call.and_then(|call| instance.get_func(&mut store, call));
        let Some(function) = function else { wasmtime::bail!("it has no tools") };
        let arguments = ["repeat".into(), input().to_string()].map(Val::String);
        let mut results = [Val::Bool(false)];
        function.call(&mut store, &arguments, &mut results)?;
        let [Val::Result(Ok(Some(result)))] = results else { wasmtime::bail!("it failed") };
        let Val::String(text) = *result else { wasmtime::bail!("it gave no text") };
        Ok(text)
    })
}
