//! How much may still be written to a host folder.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Failure, FailureKind, Result};

/// What a name can take on a disk, even an empty file's.
const BLOCK_BYTES: u64 = 4096;
/// So that a small allowance still has room for a tree.
const SPARE_NAMES: u64 = 1000;

/// Bytes count once they are written, even if their file is then abandoned or replaced.
#[derive(Debug)]
pub(super) struct WriteQuota {
    bytes: AtomicU64,
    names: AtomicU64,
}

impl WriteQuota {
    pub(super) fn new(bytes: u64) -> Self {
        Self { bytes: bytes.into(), names: (SPARE_NAMES + bytes / BLOCK_BYTES).into() }
    }

    /// Refuses early what `spend` would refuse halfway.
    pub(super) fn check(&self, bytes: u64) -> Result<()> {
        let left = self.bytes.load(Ordering::Relaxed);
        if bytes > left { Err(exceeded(left, "bytes")) } else { Ok(()) }
    }

    pub(super) fn spend(&self, bytes: u64) -> Result<()> {
        take(&self.bytes, bytes, "bytes")
    }

    /// For files, links and folders that may be created.
    pub(super) fn spend_names(&self, count: usize) -> Result<()> {
        take(&self.names, count as u64, "files and folders")
    }
}

fn take(left: &AtomicU64, amount: u64, what: &str) -> Result<()> {
    let taken = left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(amount));
    taken.map(drop).map_err(|left| exceeded(left, what))
}

fn exceeded(left: u64, what: &str) -> Failure {
    let message = format!(
        "only {left} more {what} may be written to this host folder; \
         write less, or raise `limits.folder-writes`"
    );
    Failure::new(FailureKind::Limit, "folder.too-large", message)
}
