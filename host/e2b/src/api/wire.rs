//! The control plane's JSON. Unknown fields are ignored.

use std::time::{Duration, SystemTime};

use sandplug_sandbox::{Labels, SandboxInfo, SandboxState};
use secrecy::SecretString;
use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny},
};

/// Whole seconds, rounded up, as the 32-bit number that the API takes.
pub(crate) fn seconds(time: Duration) -> i32 {
    i32::try_from(time.as_nanos().div_ceil(1_000_000_000)).unwrap_or(i32::MAX)
}

/// How to reach a sandbox, from the answer to a create, a fork, a connect or a get.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Access {
    #[serde(rename = "sandboxID")]
    pub(crate) id: String,
    pub(crate) envd_version: String,
    pub(crate) envd_access_token: Option<SecretString>,
    /// A get leaves it out.
    pub(crate) traffic_access_token: Option<SecretString>,
    pub(crate) domain: Option<String>,
}

/// An item of a list, or the answer to a get.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    #[serde(rename = "sandboxID")]
    pub(crate) id: String,
    #[serde(rename = "templateID")]
    template_id: String,
    alias: Option<String>,
    state: String,
    metadata: Option<Labels>,
    #[serde(deserialize_with = "rfc3339")]
    started_at: SystemTime,
    #[serde(deserialize_with = "rfc3339")]
    pub(super) end_at: SystemTime,
    expires_at: Option<Time>,
    cpu_count: Option<u32>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
    #[serde(rename = "diskSizeMB")]
    disk_size_mb: Option<u32>,
    envd_unresponsive_at_pause: Option<bool>,
    volume_mounts: Option<Vec<IgnoredAny>>,
    // Only a get has the rest.
    pause_mode: Option<String>,
    lifecycle: Option<Lifecycle>,
    pub(crate) allow_internet_access: Option<bool>,
    pub(crate) network: Option<Network>,
}

#[derive(Deserialize)]
struct Time(#[serde(deserialize_with = "rfc3339")] SystemTime);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lifecycle {
    auto_resume: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Network {
    pub(crate) allow_out: Option<Vec<String>>,
    pub(crate) deny_out: Option<Vec<String>>,
    pub(crate) allow_public_traffic: Option<bool>,
    pub(crate) rules: Option<serde_json::Value>,
    pub(crate) dns_servers: Option<Vec<String>>,
    pub(crate) egress_proxy: Option<serde_json::Value>,
}

impl Record {
    /// E2B calls a stopped sandbox paused too, and only a get tells them apart.
    pub(crate) fn state(&self) -> SandboxState {
        let is_stopped = self.pause_mode.as_deref() == Some("filesystem") || self.needs_reboot();
        match self.state.as_str() {
            "running" => SandboxState::Running,
            "paused" if is_stopped => SandboxState::Stopped,
            "paused" => SandboxState::Paused,
            other => SandboxState::Other(other.into()),
        }
    }

    /// Whether it is paused or stopped, or on its way there.
    pub(crate) fn rests(&self) -> bool {
        self.state == "paused"
    }

    pub(crate) fn has_come_to_rest(&self) -> bool {
        self.rests() && self.pause_mode.is_some()
    }

    /// E2B refuses to restore memory that it saved while envd hung.
    pub(crate) fn needs_reboot(&self) -> bool {
        self.envd_unresponsive_at_pause == Some(true)
    }

    pub(crate) fn may_wake(&self) -> bool {
        self.lifecycle.as_ref().is_none_or(|lifecycle| lifecycle.auto_resume)
    }

    pub(crate) fn has_volumes(&self) -> bool {
        self.volume_mounts.as_ref().is_some_and(|mounts| !mounts.is_empty())
    }
}

impl From<Record> for SandboxInfo {
    fn from(record: Record) -> Self {
        let (state, rests) = (record.state(), record.rests());
        let template = record.alias.filter(|alias| !alias.is_empty()).unwrap_or(record.template_id);
        let mut info = Self::new(record.id, template, record.started_at, record.end_at);
        if rests {
            info.expires_at = record.expires_at.map(|Time(time)| time);
        }
        info.state = state;
        info.labels = record.metadata.unwrap_or_default();
        info.public_ports = record.network.and_then(|it| it.allow_public_traffic) == Some(true);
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
