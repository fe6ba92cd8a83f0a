//! ruff on all Python, and mypy on its source.

use anyhow::Result;
use sandplug_test_guests::{PYTHON, target_dir};

use crate::checkout::run;

pub(super) fn lint() -> Result<()> {
    let Some(python) = PYTHON.set_up()? else { return Ok(()) };
    run(python.command("ruff").args(["format", "--check"]))?;
    run(python.command("ruff").arg("check"))?;
    let cache = target_dir().join("mypy");
    run(python
        .command("mypy")
        .args(["--config-file", "tests/e2b/sdk/mypy.ini", "--cache-dir"])
        .arg(cache))
}
