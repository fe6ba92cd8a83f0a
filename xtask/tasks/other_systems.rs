//! `cargo xtask other-systems`: the command and its providers type-check for macOS and Windows.

use std::process::Command;

use anyhow::{Result, ensure};
use sandplug_test_guests::{target_dir, workspace};
use serde_json::{Deserializer, Value, json};

use crate::checkout::{cargo, run, stdout_of};

const SYSTEMS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];
/// There, the first process of a container is compiled for these.
const CONTAINERS: [&str; 2] = ["aarch64-unknown-linux-musl", "x86_64-unknown-linux-musl"];

pub(crate) fn check() -> Result<()> {
    run(Command::new("rustup").args(["target", "add"]).args(SYSTEMS).args(CONTAINERS))?;
    let mut check = cargo("check --keep-going --package sandplug-cli");
    // Its own folder, since it shares nothing with the other builds and would hold their lock.
    check.env("CARGO_TARGET_DIR", target_dir().join("other-systems"));
    check.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_INCREMENTAL", "0");
    for system in SYSTEMS {
        check.args(["--target", system]);
        // Nothing is linked, so the dependencies' C need not be compiled, and no SDK is needed.
        check.envs(
            ["CC", "AR"].map(|tool| (format!("{tool}_{}", system.replace('-', "_")), "true")),
        );
    }
    check.env("AR_x86_64_pc_windows_msvc", workspace().join("xtask/empty-library.sh"));
    let messages = stdout_of(check.arg("--message-format=json-render-diagnostics"))?;

    // The init's build script only warns if it fails, since the other providers work without it.
    let messages = Deserializer::from_str(&messages).into_iter::<Value>().flatten();
    let linked = messages.filter(|it| it.get("cfgs") == Some(&json!(["static_init"]))).count();
    ensure!(linked == SYSTEMS.len(), "host/init/program does not build for one of {CONTAINERS:?}");
    Ok(())
}
