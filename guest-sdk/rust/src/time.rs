//! Times and durations, in the host's units.

use std::time::{Duration, SystemTime};

/// Rounds up, so that a short time does not become none, and stops at about 49 days.
pub(crate) fn millis(duration: Duration) -> u32 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u32::MAX)
}

/// Rounds up too.
pub(crate) fn seconds(duration: Duration) -> u32 {
    duration.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(u32::MAX)
}

pub(crate) fn moment(millis_since_epoch: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis_since_epoch)
}

pub(crate) fn millis_since_epoch(moment: SystemTime) -> u64 {
    let elapsed = moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(u64::MAX)
}
