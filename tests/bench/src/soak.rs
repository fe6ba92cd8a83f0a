//! An hour of mixed work over MCP, and what the server holds at its start and at its end.

use std::{env, process::Stdio};

use anyhow::{Context, Result, ensure};
use sandplug_test_guests::{PYTHON_FRAMEWORKS, workspace};

/// The script prints the rows itself, as each tenth of the time ends.
pub(crate) fn run() -> Result<()> {
    let minutes = env::var("SANDPLUG_SOAK_MINUTES").unwrap_or_else(|_| "60".into());
    let python = PYTHON_FRAMEWORKS.installed().context("`cargo xtask bench` sets up Python")?;
    let (home, mut script) = (tempfile::tempdir()?, python.command("python"));
    script.arg("-B").arg(workspace().join("tests/frameworks/python/soak.py"));
    script.arg(env::current_exe()?.with_file_name("sandplug")).arg(minutes);
    script.env("SANDPLUG_HOME", home.path()).env("NO_PROXY", "127.0.0.1").stdin(Stdio::null());
    ensure!(script.status()?.success(), "the soak failed");
    Ok(())
}
