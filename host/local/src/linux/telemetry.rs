//! Figures from a sandbox's `/proc`, and the log of its life.

use std::{num::NonZero, thread, time::SystemTime};

use sandplug_init::{conversions::log_entries, metrics::measure};
use sandplug_sandbox::{LogEntry, Metrics, Result, Telemetry, async_trait};

use super::{life::Phase, sandbox::LocalSandbox, state_failure};

#[async_trait]
impl Telemetry for LocalSandbox {
    async fn metrics(&self) -> Result<Option<Metrics>> {
        if self.link.life().await?.phase == Phase::Stopped {
            return Ok(None);
        }
        let all = || thread::available_parallelism().map_or(1, NonZero::get).try_into().ok();
        let cpus = self.link.record()?.cpus.or_else(all).unwrap_or(1);
        let machine = rustix::system::sysinfo();
        let cap = self.link.caps()?.memory_mib.map(|mib| u64::from(mib) << 20);
        let total = cap.unwrap_or(machine.totalram * u64::from(machine.mem_unit));
        let mut metrics = measure(&self.link, cpus, total).await?;

        let disk = rustix::fs::statvfs(&self.link.slot.path);
        let disk = disk.map_err(|errno| state_failure(&errno.into()))?;
        metrics.disk_used_bytes = Some(disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize);
        metrics.disk_total_bytes = Some(disk.f_blocks * disk.f_frsize);
        Ok(Some(metrics))
    }

    async fn logs(&self, since: SystemTime, limit: u32) -> Result<Vec<LogEntry>> {
        Ok(log_entries(&self.link.life().await?, since, limit))
    }
}
