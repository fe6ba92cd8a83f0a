//! What Daytona says of a sandbox.

use std::time::UNIX_EPOCH;

use reqwest::Method;
use sandplug_remote::http::reason;
use sandplug_sandbox::{Failure, Labels, Os, Result, SandboxInfo, SandboxState};
use serde::Deserialize;

use super::Api;
use crate::{http::Time, labels};

/// Daytona's words for the states that the client acts on. Three of them are ours too.
pub(crate) mod status {
    pub(crate) const RUNNING: &str = "running";
    pub(crate) const PAUSED: &str = "paused";
    pub(crate) const STOPPED: &str = "stopped";
}

#[derive(Deserialize)]
pub(crate) struct Record {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) status: String,
    class: String,
    pub(crate) region_id: String,
    cores_max: f64,
    memory_mib: u32,
    memory_max_mib: Option<u32>,
    disk_mib: u32,
    disk_max_mib: Option<u32>,
    pub(crate) toolbox_proxy_url: Option<String>,
    pub(crate) labels: Option<Labels>,
    persistent: Option<bool>,
    spot: Option<bool>,
    gpu_count: Option<u32>,
    gpu_type: Option<String>,
    image: Option<Reference>,
    snapshot: Option<Reference>,
    lifecycle_policy: Option<Deadlines>,
    error: Option<String>,
    created_at: Option<Time>,
}

#[derive(Deserialize)]
struct Reference {
    id: String,
    name: Option<String>,
}

#[derive(Deserialize)]
struct Deadlines {
    timeout_at: Option<Time>,
}

impl Record {
    /// The record stays readable for a while after that.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.status.as_str(), "deleting" | "deleted")
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.status.as_str(), "failed" | "lost")
    }

    /// The state that it is on its way to, if it is between two.
    pub(crate) fn heading(&self) -> Option<&'static str> {
        match self.status.as_str() {
            "queued" | "pending" | "assigned" | "booting" => Some(status::RUNNING),
            "pausing" => Some(status::PAUSED),
            "stopping" => Some(status::STOPPED),
            _ => None,
        }
    }

    /// Why it has failed, or did not change, fit to show.
    pub(crate) fn cause(&self) -> String {
        let cause = self.error.as_deref().filter(|error| !error.is_empty());
        reason(0, cause.unwrap_or("Daytona gives no reason"), None)
    }

    pub(crate) fn is_mac(&self) -> bool {
        self.class == "macos"
    }

    pub(crate) fn is_persistent(&self) -> bool {
        self.persistent != Some(false)
    }

    pub(crate) fn has_label(&self, name: &str) -> bool {
        self.labels.as_ref().is_some_and(|labels| labels.contains_key(name))
    }

    pub(crate) fn require_running(self) -> Result<Self> {
        if self.status == status::RUNNING { Ok(self) } else { Err(Failure::not_running(&self.id)) }
    }
}

impl From<Record> for SandboxInfo {
    fn from(record: Record) -> Self {
        let has_public_ports = record.has_label(labels::PUBLIC_PORTS);
        let (is_mac, is_persistent) = (record.is_mac(), record.is_persistent());
        let is_base = record.has_label(labels::BASE);
        let origin = record.image.or(record.snapshot).map(|it| it.name.unwrap_or(it.id));
        let template = if is_base { "base".into() } else { origin.unwrap_or_default() };
        let created_at = record.created_at.map_or(UNIX_EPOCH, |time| time.0);
        let mut info = Self::new(record.id, template, created_at, created_at);
        info.state = record.status.as_str().into();
        // Daytona keeps a resting sandbox until it is deleted.
        let rests = matches!(info.state, SandboxState::Paused | SandboxState::Stopped);
        let timeout = record.lifecycle_policy.and_then(|policy| policy.timeout_at);
        info.expires_at = timeout.filter(|_| !rests).map(|time| time.0);
        info.public_ports = has_public_ports;
        info.labels = labels::visible(record.labels.unwrap_or_default());

        // A core is two processors, but on a Mac.
        let cpus = record.cores_max * if is_mac { 1.0 } else { 2.0 };
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
        let cpus = cpus.ceil() as u32;
        info.size.cpus = Some(cpus);
        info.size.memory_mib = Some(record.memory_max_mib.unwrap_or(record.memory_mib));
        info.size.disk_mib = Some(record.disk_max_mib.unwrap_or(record.disk_mib));
        info.placement.region = Some(record.region_id);
        info.placement.spot = record.spot == Some(true);
        info.placement.ephemeral = !is_persistent;
        info.placement.gpus = record.gpu_count.unwrap_or(0);
        info.placement.gpu_type = record.gpu_type;
        info.placement.os = if is_mac { Os::MacOs } else { Os::Linux };
        info
    }
}

impl Api {
    /// Reads a sandbox, unless it is unknown or has ended.
    pub(crate) async fn find(&self, id: &str, query: &[(&str, &str)]) -> Result<Option<Record>> {
        match self.call::<Record>(self.about(id, Method::GET, "")?.query(query)).await {
            Ok(record) => Ok(Some(record).filter(|record| !record.has_ended())),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads a sandbox that is known to have existed.
    pub(crate) async fn look(&self, id: &str) -> Result<Record> {
        self.find(id, &[]).await?.ok_or_else(|| Failure::gone(id))
    }

    /// Returns once the delete is accepted. Daytona finishes it alone.
    pub(crate) async fn delete(&self, id: &str) -> Result<()> {
        let request = self.about(id, Method::DELETE, "")?;
        match self.call::<serde::de::IgnoredAny>(request).await {
            // What a second delete answers is not published.
            Err(error) if error.status() == Some(409) && self.find(id, &[]).await?.is_none() => {
                Ok(())
            }
            Err(error) if !error.is_missing() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
