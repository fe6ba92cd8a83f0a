//! What a provider has observed of a sandbox.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use crate::{BuildLog, Failure, LogEntry, Metrics, Result, feature};

/// A sandbox's use of resources, and its provider's log about it.
#[async_trait]
pub trait Telemetry: Send + Sync {
    /// The latest sample, if one has been taken yet.
    async fn metrics(&self) -> Result<Option<Metrics>>;

    /// The first `limit` entries from `since` on, oldest first, and at most [`MAX_LOG_ENTRIES`](crate::MAX_LOG_ENTRIES).
    async fn logs(&self, since: SystemTime, limit: u32) -> Result<Vec<LogEntry>>;

    /// The last `max_bytes` that the program which its template starts has written.
    async fn entrypoint_log(&self, max_bytes: usize) -> Result<Vec<u8>> {
        let _ = max_bytes;
        Err(Failure::unsupported(feature::TELEMETRY_ENTRYPOINT, "start the program yourself"))
    }

    /// The next part of the output of its template's build, after `cursor` or from the start.
    ///
    /// With nothing new after `wait`, the part is empty. A template that the provider
    /// did not build is not found, with the code `build.not-found`.
    async fn build_log(&self, cursor: Option<&str>, wait: Duration) -> Result<BuildLog> {
        let _ = (cursor, wait);
        Err(Failure::unsupported(feature::TELEMETRY_BUILD, "use another provider"))
    }
}
