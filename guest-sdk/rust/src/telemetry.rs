//! What the provider has observed of a sandbox.

use std::time::{Duration, SystemTime};

use crate::{
    BuildLog, Failure, LogEntry, Sandbox,
    host::telemetry,
    time::{millis, millis_since_epoch, moment},
};

impl Sandbox {
    /// The latest sample of what it uses, if one has been taken yet.
    pub fn metrics(&self) -> Result<Option<Metrics>, Failure> {
        Ok(telemetry::latest_metrics(&self.0)?.map(|sample| Metrics {
            taken_at: moment(sample.taken_at_millis()),
            cpu_load: sample.cpu_load(),
            memory_used_bytes: sample.memory_used_bytes(),
            memory_total_bytes: sample.memory_total_bytes(),
            disk_used_bytes: sample.disk_used_bytes(),
            disk_total_bytes: sample.disk_total_bytes(),
        }))
    }

    /// The first 1,000 entries of the provider's log about it, oldest first.
    pub fn logs(&self) -> Result<Vec<LogEntry>, Failure> {
        self.logs_since(SystemTime::UNIX_EPOCH, 1000)
    }

    /// The first `max_entries` entries, and at most 1,000, from `since` on.
    pub fn logs_since(
        &self,
        since: SystemTime,
        max_entries: u32,
    ) -> Result<Vec<LogEntry>, Failure> {
        Ok(telemetry::read_logs(&self.0, millis_since_epoch(since), max_entries)?)
    }

    /// The last `max_bytes` that the program which its template starts has written.
    pub fn entrypoint_log(&self, max_bytes: u32) -> Result<Vec<u8>, Failure> {
        Ok(telemetry::read_entrypoint_log(&self.0, max_bytes)?)
    }

    /// The next part of the output of its template's build, after `cursor` or from the start.
    ///
    /// With nothing new after `wait`, the part is empty. A template that the provider
    /// did not build fails as `build.not-found`.
    pub fn build_log(&self, cursor: Option<&str>, wait: Duration) -> Result<BuildLog, Failure> {
        Ok(telemetry::read_build_log(&self.0, cursor, millis(wait))?)
    }
}

/// One sample of what a sandbox uses. What the provider does not measure is absent.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// When it was taken.
    pub taken_at: SystemTime,
    /// How busy its processors are together, from 0 to 1.
    pub cpu_load: Option<f64>,
    /// The memory in use.
    pub memory_used_bytes: Option<u64>,
    /// The memory that it has.
    pub memory_total_bytes: Option<u64>,
    /// The disk in use.
    pub disk_used_bytes: Option<u64>,
    /// The disk that it has.
    pub disk_total_bytes: Option<u64>,
}

impl LogEntry {
    /// When it was written.
    pub fn written_at(&self) -> SystemTime {
        moment(self.written_at_millis)
    }
}
