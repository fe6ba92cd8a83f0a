//! A host that goes through lifecycles, and prints a line for each thing that it is sure of.

use std::{env, fs, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures::{StreamExt, stream};
use sandplug::{
    Error, Host, HostBuilder, Instance, Plugin, Policy, PostgresStore,
    daytona::Daytona,
    docker::Docker,
    e2b::E2b,
    local::Local,
    sandbox::{Home, Provider},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::trial::eventually;

pub(crate) const ROLE: &str = "--host";
pub(crate) const STATE_URL: &str = "SANDPLUG_STATE_URL";
/// How long an owned sandbox lasts, which bounds what a killed host leaves.
const SECONDS: u32 = 12;
const AT_ONCE: usize = 3;

pub(crate) fn host(provider: &str, home: &Home, vars: Vec<(String, String)>) -> Result<Host> {
    let var = |wanted| vars.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value);
    let store = var(STATE_URL).map(PostgresStore::new).transpose()?;
    let provider: Arc<dyn Provider> = match provider {
        "e2b" | "e2b with postgres" => Arc::new(E2b::builder().vars(vars).build()?),
        "daytona" => Arc::new(Daytona::builder().vars(vars).build()?),
        "docker" => {
            let docker = Docker::builder().home(home.clone());
            let docker = docker.host(var("DOCKER_HOST").context("no engine")?);
            Arc::new(docker.image(var("SANDPLUG_DOCKER_IMAGE").context("no image")?).build()?)
        }
        _ => Arc::new(Local::builder().home(home.clone()).build()?),
    };
    let host = Host::builder().shared_provider(provider).home(home.clone());
    Ok(store.into_iter().fold(host, HostBuilder::state_store).build()?)
}

pub(crate) async fn start(plugin: &Plugin, call_millis: u32) -> Result<Instance, Error> {
    let policy = format!(
        "version = 1
        limits = {{ call-time = '{call_millis}ms', cpu-time = '500ms' }}
        sandboxes = {{ max-live = 4, max-lifetime = '1h' }}
        files = {{ read = ['/'], write = ['/'] }}
        state = {{ max-keys = 1000000, max-size = '64MiB' }}
        kept = {{ sandboxes = 1 }}
        [processes]
        [terminals]
        [snapshots]
        [volumes]"
    );
    plugin.start(policy.parse::<Policy>()?).await
}

/// The steps that make the kept workspace the sandbox of later ones.
pub(crate) fn at_the_desk(then: &Value) -> Value {
    json!([{ "do": "claim", "key": "desk", "millis": 60_000 }, { "do": "existing" }, { "do": "release" }, then])
}

pub(crate) fn run(orders: &[String]) -> Result<()> {
    let [provider, plugin, seed, count] = orders else { anyhow::bail!("the orders are unfit") };
    let (seed, count): (u64, u64) = (seed.parse()?, count.parse()?);
    tokio::runtime::Runtime::new()?.block_on(async {
        let plugin =
            host(provider, &Home::from_env()?, env::vars().collect())?.load(plugin).await?;
        // So that what a host opens once, and keeps, is open before the count.
        let mut first = start(&plugin, 60_000).await?;
        let create = json!({ "do": "create", "seconds": SECONDS });
        first.call("steps", json!([create, { "do": "set", "key": "warm" }])).await?;
        first.close().await?;
        // A client's pool keeps its connections.
        let descriptors = || open_files(provider != "local");
        let before = descriptors();

        let lives = stream::iter(seed..seed + count).map(|seed| live(&plugin, seed));
        lives.buffer_unordered(AT_ONCE).collect::<()>().await;
        let is_tidy = eventually(async || descriptors().len() <= before.len()).await;
        ensure!(is_tidy, "{before:?} have become {:?}", descriptors());
        Ok(())
    })
}

fn open_files(without_sockets: bool) -> Vec<String> {
    let links =
        fs::read_dir("/proc/self/fd").unwrap().filter_map(|it| it.ok()?.path().read_link().ok());
    let names = links.map(|link| link.display().to_string());
    names.filter(|name| !(without_sockets && name.starts_with("socket:"))).collect()
}

async fn live(plugin: &Plugin, seed: u64) {
    println!("began");
    let (mut rng, key) = (Rng::with_seed(seed), format!("{seed:016x}"));
    let ending = *rng.choice(&["closed", "dropped", "trapped", "cancelled", "overdue"]).unwrap();
    let millis = rng.u32(1..300);
    let Ok(mut instance) = start(plugin, if ending == "overdue" { millis } else { 20_000 }).await
    else {
        return println!("ended overdue");
    };

    let mut work = vec![json!({ "do": "create", "seconds": SECONDS })];
    work.extend((0..rng.usize(1..5)).flat_map(|_| chore(&mut rng)));
    work.extend(match ending {
        "trapped" => Some(json!({ "do": if rng.u8(..8) == 0 { "spin" } else { "panic" } })),
        "cancelled" | "overdue" => Some(json!({ "do": "run", "script": "sleep 600" })),
        _ => None,
    });
    let mut calls = [
        ("stored", json!([{ "do": "set", "key": key, "value": key }])),
        (
            "wrote",
            at_the_desk(&json!({ "do": "write", "path": format!("notes/{key}"), "text": key })),
        ),
        ("worked", work.into()),
    ];
    rng.shuffle(&mut calls);
    for (word, steps) in calls {
        let patience = if ending == "cancelled" { millis } else { 60_000 };
        match instance
            .call_until("steps", steps, sleep(Duration::from_millis(patience.into())))
            .await
        {
            Ok(_) => println!("{word} {key}"),
            Err(error) => println!("failed {}", error.code()),
        }
    }
    if ending != "dropped"
        && let Err(error) = instance.close().await
    {
        println!("unclosed {error}");
    }
    println!("ended {ending}");
}

/// It may fail, and the lifecycle goes on.
fn chore(rng: &mut Rng) -> Vec<Value> {
    let (path, script) = ("file", "sleep 600");
    let mut steps = match rng.u8(..9) {
        0 => vec![json!({ "do": "run", "script": "seq 20000" })],
        1 => vec![json!({ "do": "spawn", "script": script, "hold": rng.bool() })],
        2 => vec![json!({ "do": "terminal", "script": "echo hi" })],
        3 => vec![
            json!({ "do": "write-stream", "path": path, "text": "text", "times": 30_000 }),
            json!({ "do": "read-stream", "path": path }),
        ],
        4 => vec![json!({ "do": "watch", "path": "." })],
        5 => vec![json!({ "do": "snapshot" })],
        6 => vec![json!({ "do": "fork", "seconds": SECONDS })],
        7 => vec![json!({ "do": "create-volume" })],
        _ => vec![json!({ "do": "pause" }), json!({ "do": "resume", "seconds": SECONDS })],
    };
    for step in &mut steps {
        step["try"] = true.into();
    }
    steps
}
