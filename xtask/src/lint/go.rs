//! Placeholder.

use anyhow::Result;

pub(super) fn lint() -> Result<()> {
    Ok(())
}
