//! The ranges of the numbers that several requests take.

use std::{ops::RangeInclusive, time::Duration};

use serde::Deserialize;

use super::invalid;
use crate::e2b::{Refusal, sandbox::Size};

pub(super) const DEFAULT_SECONDS: i32 = 300;
const RETENTION_SECONDS: RangeInclusive<u64> = 3600..=100 * 365 * 24 * 3600;

pub(super) fn retention(seconds: Option<u64>) -> Result<Option<Duration>, Refusal> {
    if seconds.is_some_and(|seconds| !RETENTION_SECONDS.contains(&seconds)) {
        return Err(invalid("pausedRetentionSeconds must be from 1 hour to 100 years"));
    }
    Ok(seconds.map(Duration::from_secs))
}

#[derive(Deserialize)]
pub(super) struct WantedSize {
    #[serde(rename = "cpuCount")]
    cpus: Option<u32>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
}

impl WantedSize {
    pub(super) fn or(&self, default: Size) -> Result<Size, Refusal> {
        match (self.cpus.unwrap_or(default.cpus), self.memory_mb.unwrap_or(default.memory_mb)) {
            (cpus @ 1..=8, memory_mb @ 128..=8192) => Ok(Size { cpus, memory_mb }),
            (1..=8, _) => Err(Refusal::new(400, "Memory must be from 128 to 8192 MiB")),
            _ => Err(Refusal::new(400, "CPU count must be from 1 to 8")),
        }
    }
}
