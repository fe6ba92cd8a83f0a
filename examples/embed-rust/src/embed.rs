//! Runs a command through the toolbox: `embed toolbox.wasm policy.toml`.

use anyhow::{Context, Result};
use sandplug::{Host, Policy};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |n| std::env::args().nth(n).context("usage: embed PLUGIN POLICY");
    let plugin = Host::builder().build()?.load(argument(1)?).await?;
    let mut instance = plugin.start(Policy::from_file(argument(2)?)?).await?;
    let output = instance.call("exec", json!({ "command": "uname -s" })).await;
    instance.close().await?;
    println!("{}", output?);
    Ok(())
}
