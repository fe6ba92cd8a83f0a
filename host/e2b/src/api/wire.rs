//! The control plane's JSON. Unknown fields are ignored.

use std::time::{Duration, SystemTime};

use sandplug_sandbox::{Labels, SandboxInfo, SandboxSpec, SandboxState};
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

/// Whole seconds, rounded up, as the 32-bit number that the API takes.
pub(crate) fn seconds(time: Duration) -> i32 {
    i32::try_from(time.as_nanos().div_ceil(1_000_000_000)).unwrap_or(i32::MAX)
}

/// E2B's defaults are open both ways, so the network is always spelt out.
pub(crate) fn new_sandbox(spec: &SandboxSpec) -> Value {
    let (internet, network) = if spec.network.is_closed() {
        (Some(false), json!({ "allowPublicTraffic": false }))
    } else {
        let everything = ["0.0.0.0/0"];
        let allowed: Vec<_> = spec.network.allow.iter().map(ToString::to_string).collect();
        (None, json!({ "allowPublicTraffic": false, "allowOut": allowed, "denyOut": everything }))
    };
    without_nulls(json!({
        "templateID": spec.template,
        "timeout": seconds(spec.lifetime),
        "metadata": spec.labels,
        "envVars": spec.env,
        "cpuCount": spec.size.cpus,
        "memoryMB": spec.size.memory_mib,
        "allow_internet_access": internet,
        "network": network,
    }))
}

pub(crate) fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// How to reach a sandbox, from the answer to a create, a connect or a get.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Access {
    #[serde(rename = "sandboxID")]
    pub(crate) id: String,
    pub(crate) envd_version: String,
    pub(crate) envd_access_token: Option<SecretString>,
    pub(crate) domain: Option<String>,
}

/// An item of a list, or the answer to a get.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    #[serde(rename = "sandboxID")]
    id: String,
    #[serde(rename = "templateID")]
    template_id: String,
    alias: Option<String>,
    state: String,
    metadata: Option<Labels>,
    #[serde(deserialize_with = "rfc3339")]
    started_at: SystemTime,
    #[serde(deserialize_with = "rfc3339")]
    end_at: SystemTime,
    cpu_count: Option<u32>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
    #[serde(rename = "diskSizeMB")]
    disk_size_mb: Option<u32>,
}

impl From<Record> for SandboxInfo {
    fn from(record: Record) -> Self {
        let template = record.alias.filter(|alias| !alias.is_empty()).unwrap_or(record.template_id);
        let mut info = Self::new(record.id, template, record.started_at, record.end_at);
        info.state = match record.state.as_str() {
            "running" => SandboxState::Running,
            "paused" => SandboxState::Paused,
            _ => SandboxState::Other(record.state),
        };
        info.labels = record.metadata.unwrap_or_default();
        info.size.cpus = record.cpu_count;
        info.size.memory_mib = record.memory_mb;
        info.size.disk_mib = record.disk_size_mb;
        info
    }
}

pub(crate) fn rfc3339<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    let time = chrono::DateTime::parse_from_rfc3339(&String::deserialize(deserializer)?);
    // Go's zero time, in the year 1, is earlier than some systems can hold.
    Ok(time.map_err(D::Error::custom)?.to_utc().max(chrono::DateTime::UNIX_EPOCH).into())
}
