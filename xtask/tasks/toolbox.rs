//! Leaves the toolbox and its policy where the command and the packages embed them from.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use sandplug_test_guests::{target_dir, workspace};

use crate::checkout::{WASM, cargo, component, run};

/// For the next builds of the host in `target/FOLDER`. See `host/cli/build.rs`.
pub(crate) fn embed_in(folder: &str) -> Result<()> {
    // The tests' own build of it, so that they compile and cache only one.
    let profile = if folder == "debug" { "guest" } else { folder };
    run(&mut cargo(&format!("build --package toolbox --profile {profile} --target {WASM}")))?;
    let embedded = target_dir().join(folder).join("embedded");
    fs::create_dir_all(&embedded)?;
    update(&workspace().join("plugins/toolbox/policy.toml"), &embedded.join("toolbox.toml"))?;
    update(&component("toolbox", profile), &embedded.join("toolbox.wasm"))
}

/// Leaves an equal file alone, since cargo would build again what embeds it.
fn update(source: &Path, copy: &Path) -> Result<()> {
    let content = fs::read(source).with_context(|| format!("cannot read {}", source.display()))?;
    if fs::read(copy).is_ok_and(|old| old == content) {
        return Ok(());
    }
    fs::write(copy, content).with_context(|| format!("cannot write {}", copy.display()))
}
