//! What a provider has observed of a sandbox.

use std::time::SystemTime;

use async_trait::async_trait;

use crate::Result;

/// The most log entries that one call returns.
pub const MAX_LOG_ENTRIES: u32 = 1000;

/// A sandbox's use of resources, and its provider's log about it.
#[async_trait]
pub trait Telemetry: Send + Sync {
    /// The latest sample, if one has been taken yet.
    async fn metrics(&self) -> Result<Option<Metrics>>;

    /// The first `limit` entries from `since` on, oldest first, and at most [`MAX_LOG_ENTRIES`].
    async fn logs(&self, since: SystemTime, limit: u32) -> Result<Vec<LogEntry>>;
}

/// One sample. What the provider does not measure is absent.
#[derive(Clone, Debug, PartialEq)]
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

impl Metrics {
    /// A sample with nothing measured.
    pub fn new(taken_at: SystemTime) -> Self {
        Self {
            taken_at,
            cpu_load: None,
            memory_used_bytes: None,
            memory_total_bytes: None,
            disk_used_bytes: None,
            disk_total_bytes: None,
        }
    }
}

/// One line of a provider's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogEntry {
    /// When it was written.
    pub written_at: SystemTime,
    /// In the provider's word, such as `info`.
    pub level: String,
    /// What happened.
    pub message: String,
}

impl LogEntry {
    /// Describes one.
    pub fn new(
        written_at: SystemTime,
        level: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self { written_at, level: level.into(), message: message.into() }
    }
}
