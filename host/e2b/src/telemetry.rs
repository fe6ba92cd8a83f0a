//! What E2B has measured and logged of a sandbox.

use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::{Method, RequestBuilder};
use sandplug_sandbox::{
    Failure, LogEntry, MAX_LOG_ENTRIES, Metrics, Result, Sandbox, Telemetry, async_trait,
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    E2bSandbox,
    api::{sandbox_path, wire::rfc3339},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    #[serde(deserialize_with = "rfc3339")]
    timestamp: SystemTime,
    cpu_used_pct: Option<f64>,
    mem_used: Option<u64>,
    mem_total: Option<u64>,
    disk_used: Option<u64>,
    disk_total: Option<u64>,
}

impl From<Sample> for Metrics {
    fn from(sample: Sample) -> Self {
        let mut metrics = Self::new(sample.timestamp);
        metrics.cpu_load = sample.cpu_used_pct.map(|percent| (percent / 100.0).clamp(0.0, 1.0));
        (metrics.memory_used_bytes, metrics.memory_total_bytes) =
            (sample.mem_used, sample.mem_total);
        // An old envd doesn't measure the disk, and that reads as zero.
        metrics.disk_total_bytes = sample.disk_total.filter(|total| *total > 0);
        metrics.disk_used_bytes = metrics.disk_total_bytes.and(sample.disk_used);
        metrics
    }
}

#[derive(Deserialize)]
struct Log {
    logs: Option<Vec<Line>>,
}

#[derive(Deserialize)]
struct Line {
    #[serde(deserialize_with = "rfc3339")]
    timestamp: SystemTime,
    level: String,
    message: String,
}

#[async_trait]
impl Telemetry for E2bSandbox {
    async fn metrics(&self) -> Result<Option<Metrics>> {
        let samples: Vec<Sample> = self.observed(self.request(Method::GET, "metrics")?).await?;
        Ok(samples.into_iter().max_by_key(|sample| sample.timestamp).map(Metrics::from))
    }

    async fn logs(&self, since: SystemTime, limit: u32) -> Result<Vec<LogEntry>> {
        let limit = limit.min(MAX_LOG_ENTRIES);
        let start = since.duration_since(UNIX_EPOCH).unwrap_or_default();
        let cursor = i64::try_from(start.as_millis()).unwrap_or(i64::MAX);
        // The cursor is in milliseconds, so earlier entries of the same one may come first.
        let is_exact = start.subsec_nanos().is_multiple_of(1_000_000);
        let asked = if is_exact { limit } else { MAX_LOG_ENTRIES };
        let path = format!("/v2{}/logs", sandbox_path(self.id())?);
        let request = self.api().request(Method::GET, &path).query(&[("direction", "forward")]);
        let request = request.query(&[("cursor", cursor), ("limit", asked.into())]);

        let mut lines = self.observed::<Log>(request).await?.logs.unwrap_or_default();
        lines.retain(|line| line.timestamp >= since);
        lines.sort_by_key(|line| line.timestamp);
        lines.truncate(limit as usize);
        Ok(lines.into_iter().map(|it| LogEntry::new(it.timestamp, it.level, it.message)).collect())
    }
}

impl E2bSandbox {
    async fn observed<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        // E2B's records outlive the sandbox.
        self.envd.look().await?;
        self.api().find(request).await?.ok_or_else(|| Failure::gone(self.id()))?.json()
    }
}
