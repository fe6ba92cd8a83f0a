//! Creating and forking, each once for a key.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sandplug_sandbox::{Mount, SandboxPath};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{artifacts, volumes};
use crate::{
    daytona::{
        Habit, Platform, Refusal,
        sandbox::{Inherited, Plan, Rules, Sandbox, TimerChange, Timers},
        tokens::Grant,
        wire::{Outcome, Strings, body, check_env, merged},
    },
    server::{Answer, Call, timestamp, without},
};

const WAIT_CAP_SECONDS: u64 = 3;
const SHARED: &str =
    "name labels ports region_id lifecycle_policy wait_seconds create_timeout_seconds";
const BOOTED: &str = "image env network_policy volumes secrets memory_mib disk_mib";
const LINUX: &str = "user cpu cores_max memory_max_mib disk_max_mib";

/// By key: the body, and the id of what it made.
#[derive(Default)]
pub(in crate::daytona) struct Attempts(Mutex<HashMap<String, (Value, String)>>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Create {
    image: Option<String>,
    snapshot: Option<String>,
    name: Option<String>,
    env: Strings,
    labels: Strings,
    user: Option<String>,
    persistent: bool,
    spot: bool,
    region_id: Option<String>,
    cpu: Option<f64>,
    cores: Option<f64>,
    cores_max: Option<f64>,
    memory_mib: Option<u32>,
    memory_max_mib: Option<u32>,
    disk_mib: Option<u32>,
    disk_max_mib: Option<u32>,
    gpu: u32,
    gpu_type: Option<String>,
    volumes: Vec<Attachment>,
    secrets: Vec<Value>,
    network_policy: Option<Rules>,
    lifecycle_policy: TimerChange,
    wait_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct Attachment {
    volume: String,
    mount_path: String,
}

pub(super) async fn create(platform: &Arc<Platform>, call: &Call) -> Outcome {
    let (fields, class) =
        (body::<Value>(call).await?, call.path().trim_start_matches("/sandboxes"));
    let own = match class {
        "/from-snapshot" => ["snapshot", "", ""],
        "/gpu" => [BOOTED, LINUX, "gpu gpu_type"],
        "/macos" => [BOOTED, "persistent cores reservation auto_renew", ""],
        _ => [BOOTED, LINUX, "persistent spot kvm"],
    };
    let is_known =
        |name: &str| own.iter().chain([&SHARED]).any(|it| it.split(' ').any(|it| it == name));
    if let Some(name) = fields.as_object().and_then(|it| it.keys().find(|name| !is_known(name))) {
        return Err(Refusal::bad(format!("this route does not take `{name}`")));
    }
    let request = Create::deserialize(&fields).map_err(Refusal::bad)?;
    let cap = if platform.has(Habit::AnswersBeforeBoot) { 0 } else { WAIT_CAP_SECONDS };
    let hold = Duration::from_secs(request.wait_seconds.unwrap_or(cap).min(cap));
    let secrets = platform.secrets.names(&request.secrets)?;
    let make = async { Sandbox::create(platform, plan(platform, request, class)?).await };
    let (sandbox, is_new) = once(platform, call, fields, make).await?;
    if !secrets.is_empty() {
        platform.secrets.attach(&sandbox.id, secrets);
    }
    sandbox.hold(hold, |status| status != "pending").await;

    let expires_at = SystemTime::now() + Duration::from_hours(1);
    let token =
        is_new.then(|| platform.tokens.issue(Grant::whole_sandbox(&sandbox.id), expires_at));
    let more = json!({
        "wait_cap_seconds": cap,
        "access_token": token,
        "access_token_expires_at": is_new.then(|| timestamp(expires_at)),
    });
    Ok(reply(&sandbox, &["name", "image", "lifecycle_policy"], more))
}

pub(super) async fn fork(source: &Sandbox, call: &Call) -> Outcome {
    let (platform, fields) = (&source.platform, body::<Value>(call).await?);
    let name = fields.get("name").and_then(Value::as_str).map(String::from);
    let make = async {
        let (timers, mut labels) = source.read(|state| (state.timers, state.labels.clone()));
        labels.retain(|_, _| platform.has(Habit::ForksInheritLabels));
        if !source.read(|state| state.inherited.persistent) {
            return Err(Refusal::conflict("only a persistent sandbox can be forked"));
        }
        let mut inherited = source.capture().await?;
        inherited.facts = merged(inherited.facts, json!({ "forked_from": source.id }));
        Sandbox::create(platform, Plan { inherited, name, labels, timers, mounts: Vec::new() })
            .await
    };
    Ok(reply(&once(platform, call, fields, make).await?.0, &["forked_from"], json!({})))
}

/// Not a full record.
fn reply(sandbox: &Sandbox, members: &[&str], more: Value) -> Answer {
    let record = sandbox.record();
    let names = ["id", "status", "toolbox_proxy_url"].iter().chain(members);
    let part = names.filter_map(|&name| Some((name, record.get(name)?.clone()))).collect();
    sandbox.platform.accepted(&merged(part, more))
}

/// The sandbox, and whether this request made it.
async fn once(
    platform: &Platform,
    call: &Call,
    fields: Value,
    make: impl Future<Output = Outcome<Arc<Sandbox>>>,
) -> Outcome<(Arc<Sandbox>, bool)> {
    let mut attempts = platform.attempts.0.lock().await;
    let key = call.header("idempotency-key");
    if let Some((first, id)) = key.and_then(|key| attempts.get(key))
        && let Some(sandbox) = platform.sandbox(id).filter(|sandbox| !sandbox.has_ended())
    {
        let reused = || Refusal::new(409, "IDEMPOTENCY_KEY_REUSED", "the key has another body");
        return (*first == fields).then_some((sandbox, false)).ok_or_else(reused);
    }
    let sandbox = make.await?;
    attempts.extend(key.map(|key| (key.into(), (fields, sandbox.id.clone()))));
    Ok((sandbox, true))
}

fn plan(platform: &Platform, mut request: Create, class: &str) -> Outcome<Plan> {
    let mut inherited = match &request.snapshot {
        Some(snapshot) => artifacts::snapshot(platform, snapshot)?,
        None => fresh(platform, &mut request, class.trim_start_matches('/'))?,
    };
    if let Some(region) = request.region_id {
        if !matches!(region.as_str(), "earth" | "eu" | "us") {
            return Err(Refusal::new(404, "REGION_NOT_FOUND", format!("no region {region}")));
        }
        inherited.facts = merged(inherited.facts, json!({ "region_id": region }));
    }
    let mount = |it: &Attachment| {
        let path = SandboxPath::parse(&it.mount_path).map_err(Refusal::bad)?;
        Ok(Mount::new(&volumes::find(platform, &it.volume)?.disk.name, path))
    };
    let persistent = inherited.persistent;
    Ok(Plan {
        inherited,
        name: request.name,
        labels: request.labels,
        timers: Timers::new(persistent).changed(&request.lifecycle_policy, persistent)?,
        mounts: request.volumes.iter().map(mount).collect::<Outcome<_>>()?,
    })
}

/// Sizes, classes and regions are recorded, and change nothing.
fn fresh(platform: &Platform, request: &mut Create, class: &str) -> Outcome<Inherited> {
    check_env(request.env.keys())?;
    if (class == "gpu") != (1..=8).contains(&request.gpu)
        || (!class.is_empty() && request.image.is_none())
    {
        return Err(Refusal::bad("this class needs an image, and a GPU sandbox 1 to 8 GPUs"));
    }
    let (image, files) = artifacts::image(platform, request.image.as_deref())?;
    let is_gpu = class == "gpu";
    if is_gpu && request.memory_max_mib.is_some_and(|max| Some(max) != request.memory_mib) {
        return Err(Refusal::bad("memory_max_mib must equal an explicit memory_mib"));
    }
    if request.cores_max > Some(64.0) {
        return Err(Refusal::bad("cores_max is at most 64"));
    }
    let (cpu, memory, disk) = (
        request.cpu.unwrap_or(if is_gpu { 8.0 } else { 0.5 }),
        request.memory_mib.unwrap_or(1024),
        request.disk_mib.unwrap_or(if is_gpu { 524_288 } else { 3072 }),
    );
    let cores_max = request.cores.or(request.cores_max).unwrap_or(cpu.max(16.0));
    let limits = [(memory, request.memory_max_mib), (disk, request.disk_max_mib)];
    if cores_max < cpu || limits.iter().any(|&(size, max)| max.is_some_and(|max| max < size)) {
        return Err(Refusal::bad("a limit is below what is reserved"));
    }
    let is_mac = class == "macos";
    let facts = json!({
        "class": if class.is_empty() { "linux" } else { class },
        "region_id": "earth",
        "image": image,
        "user": request.user,
        "spot": request.spot,
        "cpu": cpu,
        "cores_max": cores_max,
        "memory_mib": memory,
        "memory_max_mib": (!is_mac).then(|| request.memory_max_mib.unwrap_or(memory.max(65_536))),
        "disk_mib": disk,
        "disk_max_mib": (!is_mac).then(|| request.disk_max_mib.unwrap_or(disk.max(262_144))),
        "gpu_count": request.gpu,
        "gpu_type": (request.gpu > 0).then(|| request.gpu_type.as_deref().unwrap_or("h100")),
    });
    Ok(Inherited {
        facts: without(facts, Value::is_null),
        persistent: request.persistent,
        env: std::mem::take(&mut request.env),
        added_env: Strings::new(),
        rules: request.network_policy.take().map(Rules::checked).transpose()?.flatten(),
        image: files,
    })
}
