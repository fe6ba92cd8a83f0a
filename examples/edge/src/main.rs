//! Runs a command on E2B through the `toolbox` plugin: `edge COMMAND < toolbox.cwasm`.

use std::{env, io, io::Read};

use anyhow::{Context, Result};
use sandplug::{Host, MemoryStore, Policy, e2b::E2b};
use serde_json::json;

const POLICY: &str = "version = 1\n[sandboxes]\n[processes]";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let command = env::args().nth(1).context("usage: edge COMMAND < toolbox.cwasm")?;
    let mut code = Vec::new();
    io::stdin().read_to_end(&mut code)?;

    let host = Host::builder().provider(E2b::from_env()?).state_store(MemoryStore::default());
    let host = host.build()?;
    // SAFETY: whoever starts this program chooses its input, and could as well run any other.
    #[expect(unsafe_code, reason = "precompiled code is trusted")]
    let plugin = unsafe { host.load_precompiled(code) }.await?;

    let mut instance = plugin.start(POLICY.parse::<Policy>()?).await?;
    let output = instance.call("exec", json!({ "command": command })).await;
    instance.close().await?;
    println!("{}", output?);
    Ok(())
}
