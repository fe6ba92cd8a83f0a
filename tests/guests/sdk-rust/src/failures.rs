//! The ways that a tool can fail.

use std::io;

use sandplug_guest::{Context, Failure, FailureKind, Result, Value, bail, json, tool, value};

use crate::in_sandbox;

const FORBIDDEN: &str = "/tmp/forbidden";

/// Catches a denial, and looks whether anything happened.
#[tool]
pub(crate) fn denial() -> Result<Value> {
    in_sandbox(|sandbox| {
        let files = sandbox.files();
        let failure = files.write(FORBIDDEN, "x").err().context("the write was allowed")?;
        Ok(value!({
            "kind": failure.kind().to_string(),
            "code": failure.code(),
            "written": files.exists(FORBIDDEN)?,
        }))
    })
}

#[json]
#[serde(rename_all = "kebab-case")]
pub(crate) enum How {
    /// Lets a denial out, with context.
    Denied,
    /// The same, once it has been the language's own I/O error.
    DeniedIo,
    /// With a failure of its own.
    Custom,
    /// With an ordinary error.
    Plain,
}

/// Fails.
#[tool]
pub(crate) fn fail(how: How) -> Result<()> {
    in_sandbox(|sandbox| {
        let denied = || sandbox.files().write(FORBIDDEN, "x");
        match how {
            How::Denied => denied().context("while saving"),
            How::DeniedIo => denied().map_err(io::Error::from).context("while saving"),
            How::Custom => bail!(Failure::new(FailureKind::Conflict, "scenario.busy", "try later")),
            How::Plain => bail!("it broke"),
        }
    })
}

/// Crashes while it has a sandbox.
#[tool]
#[expect(clippy::panic, reason = "the point of this tool")]
pub(crate) fn panic() -> Result<()> {
    in_sandbox(|_| panic!("on purpose"))
}
