//! Metrics and logs.

use std::time::SystemTime;

/// The most log entries that one call returns.
pub const MAX_LOG_ENTRIES: u32 = 1000;

/// A part of a build's output.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BuildLog {
    /// The output, of at most a few MiB. It can end in the middle of a character.
    pub bytes: Vec<u8>,
    /// How much output before it the provider no longer has.
    pub dropped_bytes: u64,
    /// Where the next part starts.
    pub cursor: Option<String>,
    /// How the build ended, in the provider's word, if this part is the last.
    pub outcome: Option<String>,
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
