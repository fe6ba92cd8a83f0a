//! `telemetry`: a sandbox's metrics and logs.

use std::time::{Duration, UNIX_EPOCH};

use sandplug_sandbox::{BuildLog, LogEntry, MAX_LOG_ENTRIES, Metrics};
use wasmtime::component::Resource;

use super::{
    HostResult, InstanceState, check_answer, millis, read_limit, unix_millis, wit::telemetry as wit,
};
use crate::gate::SandboxHandle;

/// The end of the year 9999, which every system's clock can hold.
const LATEST_MILLIS: u64 = 253_402_300_799_999;

impl wit::Host for InstanceState {
    async fn latest_metrics(
        &mut self,
        sandbox: Resource<SandboxHandle>,
    ) -> HostResult<Option<Resource<Metrics>>> {
        let telemetry = self
            .gate
            .sandboxes()
            .observe("telemetry.metrics", self.table.get(&sandbox)?)
            .await?
            .telemetry()?;
        let metrics = self.gate.wait(telemetry.metrics()).await?;
        Ok(metrics.map(|metrics| self.add(metrics)).transpose()?)
    }

    async fn read_logs(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        since_millis: u64,
        max_entries: u32,
    ) -> HostResult<Vec<wit::LogEntry>> {
        let since = UNIX_EPOCH + Duration::from_millis(since_millis.min(LATEST_MILLIS));
        let telemetry = self
            .gate
            .sandboxes()
            .observe("telemetry.logs", self.table.get(&sandbox)?)
            .await?
            .telemetry()?;
        let entries =
            self.gate.wait(telemetry.logs(since, max_entries.min(MAX_LOG_ENTRIES))).await?;
        Ok(entries.into_iter().map(Into::into).collect())
    }

    async fn read_entrypoint_log(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        max_bytes: u32,
    ) -> HostResult<Vec<u8>> {
        let telemetry = self
            .gate
            .sandboxes()
            .observe("telemetry.entrypoint", self.table.get(&sandbox)?)
            .await?
            .telemetry()?;
        let most = read_limit(max_bytes);
        let mut log = self.gate.wait(telemetry.entrypoint_log(most)).await?;
        log.drain(..log.len().saturating_sub(most));
        Ok(log)
    }

    async fn read_build_log(
        &mut self,
        sandbox: Resource<SandboxHandle>,
        cursor: Option<String>,
        wait_millis: u32,
    ) -> HostResult<wit::BuildLog> {
        let telemetry = self
            .gate
            .sandboxes()
            .observe("telemetry.build", self.table.get(&sandbox)?)
            .await?
            .telemetry()?;
        let BuildLog { bytes, dropped_bytes, cursor, outcome, .. } =
            self.gate.wait(telemetry.build_log(cursor.as_deref(), millis(wait_millis))).await?;
        check_answer(bytes.len())?;
        Ok(wit::BuildLog { bytes, dropped_bytes, cursor, outcome })
    }
}

impl wit::HostMetrics for InstanceState {
    async fn taken_at_millis(&mut self, metrics: Resource<Metrics>) -> wasmtime::Result<u64> {
        Ok(unix_millis(self.table.get(&metrics)?.taken_at))
    }

    async fn cpu_load(&mut self, metrics: Resource<Metrics>) -> wasmtime::Result<Option<f64>> {
        Ok(self.table.get(&metrics)?.cpu_load)
    }

    async fn memory_used_bytes(
        &mut self,
        metrics: Resource<Metrics>,
    ) -> wasmtime::Result<Option<u64>> {
        Ok(self.table.get(&metrics)?.memory_used_bytes)
    }

    async fn memory_total_bytes(
        &mut self,
        metrics: Resource<Metrics>,
    ) -> wasmtime::Result<Option<u64>> {
        Ok(self.table.get(&metrics)?.memory_total_bytes)
    }

    async fn disk_used_bytes(
        &mut self,
        metrics: Resource<Metrics>,
    ) -> wasmtime::Result<Option<u64>> {
        Ok(self.table.get(&metrics)?.disk_used_bytes)
    }

    async fn disk_total_bytes(
        &mut self,
        metrics: Resource<Metrics>,
    ) -> wasmtime::Result<Option<u64>> {
        Ok(self.table.get(&metrics)?.disk_total_bytes)
    }

    async fn drop(&mut self, metrics: Resource<Metrics>) -> wasmtime::Result<()> {
        self.release(metrics)
    }
}

impl From<LogEntry> for wit::LogEntry {
    fn from(LogEntry { written_at, level, message, .. }: LogEntry) -> Self {
        Self { written_at_millis: unix_millis(written_at), level, message }
    }
}
