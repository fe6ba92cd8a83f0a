//! The sizes of the programs that users ship.

use anyhow::{Context, Result};
use sandplug_test_guests::target_dir;

use crate::measure::row;

pub(crate) fn run() -> Result<()> {
    for (measure, file, target) in [
        ("The `sandplug` binary", "release/sandplug", "45 MB"),
        ("The edge example", "edge/edge", "10 MB"),
    ] {
        let found = target_dir().join(file).metadata();
        let kb = found.with_context(|| format!("`cargo xtask bench` builds {file}"))?.len() / 1000;
        row(measure, format!("{}.{:02} MB", kb / 1000, kb % 1000 / 10), target);
    }
    Ok(())
}
