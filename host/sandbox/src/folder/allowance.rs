//! How much may still be written to a host folder.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Failure, FailureKind, Result};

/// Bytes count once they are written, even if their file is then abandoned or replaced.
#[derive(Debug)]
pub(super) struct Allowance(AtomicU64);

impl Allowance {
    pub(super) fn new(bytes: u64) -> Self {
        Self(AtomicU64::new(bytes))
    }

    /// Refuses early what `spend` would refuse halfway.
    pub(super) fn check(&self, bytes: u64) -> Result<()> {
        let left = self.0.load(Ordering::Relaxed);
        if bytes > left { Err(exceeded(left)) } else { Ok(()) }
    }

    pub(super) fn spend(&self, bytes: u64) -> Result<()> {
        let spend = |left: u64| left.checked_sub(bytes);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).map(drop).map_err(exceeded)
    }
}

fn exceeded(left: u64) -> Failure {
    let message = format!(
        "only {left} more bytes may be written to this host folder; \
         write less, or raise `limits.folder-writes`"
    );
    Failure::new(FailureKind::Limit, "folder.too-large", message)
}
