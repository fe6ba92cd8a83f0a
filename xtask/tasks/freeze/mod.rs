//! `cargo xtask freeze`: what this release must keep working, as files for later tests.

mod stored;

use std::{env, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use sandplug_build::Project;
use sandplug_test_guests::{WIT, puppet, target_dir, with_project, workspace};

use crate::checkout::{WASM, cargo, component, emptied, run, stdout_of};

pub(crate) fn freeze() -> Result<()> {
    let folder = workspace().join("tests/frozen").join(env!("CARGO_PKG_VERSION"));
    ensure!(!folder.exists(), "{} is frozen already; raise the version", folder.display());
    ensure!(
        stdout_of(Command::new("id").arg("-u"))?.trim() == "0",
        "run this as root, whose archive any user can open"
    );
    let draft = emptied(target_dir().join("frozen"))?;

    let items = WIT.items().into_iter().map(|item| item.text + "\n");
    fs::write(draft.join("wit.txt"), items.collect::<String>())?;
    fs::write(draft.join("puppet.wasm"), puppet())?;
    fs::copy(workspace().join("tests/frozen/every-key.toml"), draft.join("policy.toml"))?;
    let tour = with_project("examples/tour-c", Project::build)?.context("this needs clang")?;
    fs::copy(tour, draft.join("tour-c.wasm"))?;
    // It has the WASI imports, HTTP's among them.
    let mut build = cargo("build --package probe --profile edge --target");
    run(build.arg(WASM).env("CARGO_ENCODED_RUSTFLAGS", without_paths()?))?;
    fs::copy(component("probe", "edge"), draft.join("probe.wasm"))?;
    stored::write_all(&draft)?;
    Ok(fs::rename(draft, folder)?)
}

/// Flags that keep the builder's folders out of a plugin's panic messages.
fn without_paths() -> Result<String> {
    let cargo =
        PathBuf::from(env::var_os("CARGO_HOME").context("run this through rustup's cargo")?);
    let registries = cargo.join("registry/src").read_dir()?.flatten().map(|it| it.path());
    let folders = registries.chain([workspace()]).chain(env::var_os("RUSTUP_HOME").map(Into::into));
    let flags: Vec<_> =
        folders.map(|it| format!("--remap-path-prefix={}=", it.display())).collect();
    Ok(flags.join("\x1f"))
}
