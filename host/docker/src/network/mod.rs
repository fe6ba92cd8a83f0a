//! A sandbox's egress and ports.

#![allow(clippy::unused_async, clippy::unused_self)]

use sandplug_sandbox::{Placeholder, Result};

use crate::link::Link;

pub(crate) struct Networking;

impl Networking {
    pub(crate) fn new(_: Link) -> Self {
        Self
    }

    /// The sandbox has been created or forked. A failure destroys it.
    pub(crate) async fn start(&self, _: &[Placeholder]) -> Result<()> {
        Ok(())
    }

    /// The sandbox has been resumed or opened. It may be stopped.
    pub(crate) async fn sandbox_runs(&self) -> Result<()> {
        Ok(())
    }

    /// Variables for a command that is about to start.
    pub(crate) async fn variables(&self) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }
}
