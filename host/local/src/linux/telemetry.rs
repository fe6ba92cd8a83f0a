//! Figures from a sandbox's `/proc`, and the log of its life.

use std::{
    num::NonZero,
    thread,
    time::{Duration, Instant, SystemTime},
};

use sandplug_sandbox::{LogEntry, Metrics, Result, Telemetry, async_trait};

use super::{
    life::{Cause, Event, Phase},
    link::unexpected,
    protocol::{Reply, Request},
    sandbox::LocalSandbox,
    state_failure,
};

/// The unit of processor time in `/proc`.
const TICK: Duration = Duration::from_millis(10);
/// Load is the difference between two samples.
const SAMPLING_TIME: Duration = Duration::from_millis(100);

struct Sample {
    at: Instant,
    cpu_ticks: u64,
    memory_bytes: u64,
}

#[async_trait]
impl Telemetry for LocalSandbox {
    async fn metrics(&self) -> Result<Option<Metrics>> {
        if self.link.life().await?.phase == Phase::Stopped {
            return Ok(None);
        }
        let first = self.sample().await?;
        tokio::time::sleep(SAMPLING_TIME).await;
        let last = self.sample().await?;

        let all = || thread::available_parallelism().map_or(1, NonZero::get).try_into().ok();
        let cpus = self.link.record()?.cpus.or_else(all).unwrap_or(1);
        let ticks = last.cpu_ticks.saturating_sub(first.cpu_ticks).try_into().unwrap_or(u32::MAX);
        let load = (TICK * ticks).div_duration_f64((last.at - first.at) * cpus);
        let machine = rustix::system::sysinfo();
        let disk = rustix::fs::statvfs(&self.link.slot.path);
        let disk = disk.map_err(|errno| state_failure(&errno.into()))?;

        let mut metrics = Metrics::new(SystemTime::now());
        metrics.cpu_load = Some(load.min(1.0));
        let cap = self.link.caps()?.memory_mib.map(|mib| u64::from(mib) << 20);
        let total = cap.unwrap_or(machine.totalram * u64::from(machine.mem_unit));
        // Pages that processes share are counted for each of them.
        metrics.memory_used_bytes = Some(last.memory_bytes.min(total));
        metrics.memory_total_bytes = Some(total);
        metrics.disk_used_bytes = Some(disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize);
        metrics.disk_total_bytes = Some(disk.f_blocks * disk.f_frsize);
        Ok(Some(metrics))
    }

    async fn logs(&self, since: SystemTime, limit: u32) -> Result<Vec<LogEntry>> {
        let entries = self.link.life().await?.events.into_iter().map(entry);
        Ok(entries.filter(|entry| entry.written_at >= since).take(limit as usize).collect())
    }
}

impl LocalSandbox {
    async fn sample(&self) -> Result<Sample> {
        match self.link.send(Request::Measure).await?.reply().await? {
            Reply::Measured { cpu_ticks, memory_bytes } => {
                Ok(Sample { at: Instant::now(), cpu_ticks, memory_bytes })
            }
            other => Err(unexpected(other)),
        }
    }
}

fn entry(event: Event) -> LogEntry {
    let what = match event.phase {
        Phase::Running if event.cause == Cause::Creation => "created",
        Phase::Running => "resumed",
        Phase::Paused => "paused",
        Phase::Stopped => "stopped",
        Phase::Ended => "ended",
    };
    let (level, why) = match event.cause {
        Cause::Creation | Cause::Order => ("info", ""),
        Cause::Timeout => ("info", " at its timeout"),
        Cause::Idleness => ("info", " because it was idle"),
        Cause::Waking => ("info", " by a request that reached it"),
        Cause::Crash => ("warn", " because its init died, as in a restart of the machine"),
    };
    let written_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(event.at_nanos);
    LogEntry::new(written_at, level, format!("{what}{why}"))
}
