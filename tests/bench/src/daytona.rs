//! Our Daytona client beside the official Python SDK, on one stand-in in a process of its own.

use std::time::Duration;

use anyhow::Result;
use sandplug_daytona::{
    Daytona,
    sandbox::{Sandbox, SandboxSpec},
};

use crate::vendor::{COMMANDS, Sdk, StandIn, compare_cpu};

pub(crate) async fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let standin = StandIn::start("daytona", home.path())?;
    let sdk = Sdk::measure(&standin, &[COMMANDS])?;
    let client = || Daytona::builder().vars(standin.env.clone()).build();

    let spec = SandboxSpec::default().lifetime(Duration::from_hours(1));
    let sandbox = client()?.create_sandbox(&spec).await?;
    compare_cpu(&sandbox, client()?, &sdk).await?;
    Ok(sandbox.destroy().await?)
}
