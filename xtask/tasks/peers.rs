//! What the benchmarks compare us with.

use std::process::Command;

use anyhow::{Context, Result};
use sandplug_test_guests::{PYTHON, target_dir};

use crate::checkout::{WASM, cargo, run};

const EXTISM: &str = "extism-sys==1.41.0";
const E2B_JS: &str = "e2b@2.62.1";
/// What Extism's plugins are built for.
const BARE: &str = "wasm32-unknown-unknown";

pub(crate) fn set_up() -> Result<()> {
    run(Command::new("rustup").args(["target", "add", BARE]))?;
    run(cargo("build --release --package extism-peer --target").arg(BARE))?;
    run(cargo("build --release --package timed --target").arg(WASM))?;

    let (tools, python) = (target_dir().join("toolchains"), PYTHON.installed());
    let mut pip = python.context("the benchmarks need Python")?.command("pip");
    pip.args(["install", "--quiet", "--upgrade", "--no-deps", EXTISM, "--target"]);
    run(pip.arg(tools.join("extism")))?;
    let mut npm = Command::new("npm");
    run(npm.args(["install", "--ignore-scripts", E2B_JS, "--prefix"]).arg(tools.join("e2b-js")))
}
