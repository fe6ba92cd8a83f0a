//! The three shapes in which the API describes a sandbox.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::{TEMPLATE_ALIAS, TEMPLATE_ID};
use crate::e2b::{DOMAIN, sandbox::Sandbox, without};

const DISK_MB: u32 = 10_240;

/// The answer to a create or a connect.
pub(super) fn connection(sandbox: &Sandbox) -> Value {
    let traffic = json!({ "trafficAccessToken": sandbox.traffic_token });
    merge(merge(identity(sandbox), access(sandbox)), traffic)
}

pub(super) fn listed(sandbox: &Sandbox) -> Value {
    let time = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
    let state = json!({
        "startedAt": time(sandbox.started_at),
        "endAt": time(sandbox.end_at()),
        "state": "running",
        "diskSizeMB": DISK_MB,
        "pausedRetentionSeconds": sandbox.settings.paused_retention_seconds,
        "expiresAt": null,
    });
    let metadata = Some(&sandbox.settings.metadata).filter(|metadata| !metadata.is_empty());
    merge(merge(identity(sandbox), state), without(json!({ "metadata": metadata }), Value::is_null))
}

pub(super) fn detail(sandbox: &Sandbox) -> Value {
    let rules = json!({
        "allowInternetAccess": sandbox.settings.allow_internet_access,
        "network": sandbox.settings.network,
        "lifecycle": { "onTimeout": "kill", "autoResume": false },
    });
    merge(merge(listed(sandbox), access(sandbox)), without(rules, Value::is_null))
}

fn identity(sandbox: &Sandbox) -> Value {
    json!({
        "sandboxID": sandbox.id,
        "templateID": TEMPLATE_ID,
        "alias": TEMPLATE_ALIAS,
        "clientID": "standin0",
        "envdVersion": sandbox.envd_version.to_string(),
        "cpuCount": sandbox.settings.cpu_count,
        "memoryMB": sandbox.settings.memory_mb,
    })
}

fn access(sandbox: &Sandbox) -> Value {
    without(json!({ "domain": DOMAIN, "envdAccessToken": sandbox.access_token }), Value::is_null)
}

fn merge(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}
