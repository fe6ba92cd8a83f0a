//! The three shapes in which the API describes a sandbox.

use serde_json::{Value, json};

use crate::e2b::{
    DOMAIN,
    sandbox::{Mode, Phase, State, VolumeMount},
    timestamp, without,
};

const DISK_MB: u32 = 10_240;

/// The answer to a create, a connect or a fork.
pub(super) fn connection(state: &State) -> Value {
    merge(&[identity(state), access(state), json!({ "trafficAccessToken": state.traffic_token })])
}

pub(super) fn listed(state: &State) -> Value {
    let settings = &state.settings;
    let mount = |it: &VolumeMount| json!({ "name": it.name, "path": it.local.path.as_str() });
    let always = json!({
        "startedAt": timestamp(state.started_at),
        "endAt": timestamp(state.end_at),
        "state": state_name(state),
        "diskSizeMB": DISK_MB,
        "pausedRetentionSeconds": settings.retention.map(|retention| retention.as_secs()),
        "expiresAt": state.expires_at.map(timestamp),
        "volumeMounts": settings.mounts.iter().map(mount).collect::<Value>(),
    });
    let sometimes = json!({
        "metadata": Some(&settings.metadata).filter(|metadata| !metadata.is_empty()),
        "envdUnresponsiveAtPause": state.is_unresponsive().then_some(true),
    });
    merge(&[identity(state), always, without(sometimes, Value::is_null)])
}

pub(super) fn detail(state: &State) -> Value {
    let settings = &state.settings;
    let on_timeout = if settings.auto_pause.is_some() { "pause" } else { "kill" };
    let pause_mode = match state.phase {
        Phase::Paused(Mode::Full) => Some("full"),
        Phase::Paused(Mode::Filesystem) => Some("filesystem"),
        _ => None,
    };
    let rules = json!({
        "allowInternetAccess": settings.network.allow_internet_access,
        "network": settings.network.view(),
        "lifecycle": { "onTimeout": on_timeout, "autoResume": settings.auto_resume },
        "pauseMode": pause_mode,
    });
    merge(&[listed(state), access(state), without(rules, Value::is_null)])
}

pub(super) fn state_name(state: &State) -> &'static str {
    if state.is_paused() { "paused" } else { "running" }
}

fn identity(State { envd, settings, .. }: &State) -> Value {
    let identity = json!({
        "sandboxID": envd.sandbox_id,
        "templateID": settings.template.id,
        "alias": settings.template.alias,
        "clientID": "standin0",
        "envdVersion": envd.version.to_string(),
        "cpuCount": settings.size.cpus,
        "memoryMB": settings.size.memory_mb,
    });
    without(identity, Value::is_null)
}

fn access(state: &State) -> Value {
    without(json!({ "domain": DOMAIN, "envdAccessToken": state.envd.access_token }), Value::is_null)
}

fn merge(objects: &[Value]) -> Value {
    let fields = objects.iter().filter_map(Value::as_object).flatten();
    fields.map(|(name, value)| (name, value.clone())).collect()
}
