//! A sandbox's metrics, and what its entrypoint wrote.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use reqwest::Method;
use sandplug_remote::http::Replay;
use sandplug_sandbox::{BuildLog, LogEntry, Metrics, Result, Telemetry, async_trait};
use serde::Deserialize;

use crate::{
    DaytonaSandbox, build_log,
    http::{DAYTONA, Time, broken},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    timestamp: Time,
    cpu_utilization: f64,
    memory_usage_bytes: u64,
    memory_total_bytes: u64,
    disk_usage_bytes: u64,
    disk_total_bytes: u64,
}

#[async_trait]
impl Telemetry for DaytonaSandbox {
    async fn metrics(&self) -> Result<Option<Metrics>> {
        let request = self.toolbox.request(Method::GET, "/system/metrics");
        let sample: Sample = self.toolbox.call(request, Replay::Safe).await?;
        let mut metrics = Metrics::new(sample.timestamp.0);
        metrics.cpu_load = Some(sample.cpu_utilization.clamp(0.0, 1.0));
        metrics.memory_used_bytes = Some(sample.memory_usage_bytes);
        metrics.memory_total_bytes = Some(sample.memory_total_bytes);
        metrics.disk_used_bytes = Some(sample.disk_usage_bytes);
        metrics.disk_total_bytes = Some(sample.disk_total_bytes);
        Ok(Some(metrics))
    }

    /// Daytona publishes no log about a sandbox.
    async fn logs(&self, _: SystemTime, _: u32) -> Result<Vec<LogEntry>> {
        self.record().await.map(|_| Vec::new())
    }

    async fn entrypoint_log(&self, max_bytes: usize) -> Result<Vec<u8>> {
        let request = self.request(Method::GET, "/logs")?;
        let tail = async {
            let mut response = match self.api().send(request, Replay::Safe).await {
                Ok(response) => response,
                Err(error) => return Err(self.unless_gone(error).await.into()),
            };
            let mut tail = VecDeque::new();
            while let Some(chunk) = response.chunk().await.map_err(|error| broken(&error))? {
                tail.extend(&*chunk);
                tail.drain(..tail.len().saturating_sub(max_bytes));
            }
            Ok(tail.into())
        };
        DAYTONA.within(self.api().timeout, tail).await?
    }

    async fn build_log(&self, cursor: Option<&str>, wait: Duration) -> Result<BuildLog> {
        build_log::read(self, cursor, wait).await
    }
}
