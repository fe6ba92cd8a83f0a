//! The sandbox as a whole: its variables, its metrics and its ports.

use std::{collections::BTreeSet, time::SystemTime};

use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::ToolboxRequest;
use crate::{
    daytona::{
        Refusal,
        wire::{Outcome, Strings, body, check_env, ok},
    },
    server::timestamp,
};

const TOOLBOX_PORT: u16 = 2280;
/// For what the local sandbox does not cap.
const NOMINAL_BYTES: u64 = 1 << 40;

#[derive(Default, Deserialize)]
#[serde(default)]
struct EnvChange {
    env: Strings,
    unset: Vec<String>,
}

pub(super) async fn update_env(visit: &ToolboxRequest<'_>) -> Outcome {
    let EnvChange { env, unset } = body(visit.call).await?;
    check_env(env.keys().chain(&unset))?;
    if unset.iter().any(|name| env.contains_key(name)) {
        return Err(Refusal::bad("a key is in both env and unset"));
    }
    visit.sandbox.update(|state| {
        state.inherited.added_env.retain(|name, _| !unset.contains(name));
        state.inherited.added_env.extend(env);
    });
    ok(json!({}))
}

pub(super) async fn metrics(visit: &ToolboxRequest<'_>) -> Outcome {
    let sample = visit.daemon.guest.metrics().await.map_err(Refusal::internal)?;
    let sample = sample.unwrap_or_else(|| sandplug_sandbox::Metrics::new(SystemTime::now()));
    ok(json!({
        "timestamp": timestamp(sample.taken_at),
        "cpuCount": std::thread::available_parallelism().map_or(1, usize::from),
        "cpuUtilization": sample.cpu_load.unwrap_or(0.0),
        "memoryUsageBytes": sample.memory_used_bytes.unwrap_or(0),
        "memoryTotalBytes": sample.memory_total_bytes.unwrap_or(NOMINAL_BYTES),
        "diskUsageBytes": sample.disk_used_bytes.unwrap_or(0),
        "diskTotalBytes": sample.disk_total_bytes.unwrap_or(NOMINAL_BYTES),
    }))
}

pub(super) async fn ports(visit: &ToolboxRequest<'_>) -> Outcome {
    let mut tables = String::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        if let Ok(mut file) = visit.open(table).await {
            file.read_to_string(&mut tables).await.map_err(Refusal::internal)?;
        }
    }
    let listening =
        tables.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, "0A", ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
            _ => None,
        });
    ok(json!({ "ports": listening.chain([TOOLBOX_PORT]).collect::<BTreeSet<_>>() }))
}

/// All mounts of a volume are one folder here, so there is never anything to fetch.
pub(super) async fn pull(visit: &ToolboxRequest<'_>) -> Outcome {
    let fields: serde_json::Value = body(visit.call).await?;
    let id = fields.get("requestId").ok_or_else(|| Refusal::bad("requestId is required"))?;
    ok(json!({ "requestId": id, "status": "unchanged", "manifestId": "1" }))
}
