//! `cargo xtask freeze`: what this release must keep working, as files for later tests.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use sandplug_build::Project;
use sandplug_test_guests::{WIT, puppet, target_dir, with_project, workspace};
use serde_json::json;

use crate::checkout::{WASM, cargo, component, emptied, run, stdout_of};

const STATE_POLICY: &str = "version = 1

[sandboxes]
max-live = 2
max-lifetime = \"365d\"

[processes]
[snapshots]
[volumes]
[templates]
[state]

[kept]
sandboxes = 1
snapshots = 1
volumes = 1
templates = 1
";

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
    state(&draft)?;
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

fn state(draft: &Path) -> Result<()> {
    let home = emptied(target_dir().join("frozen-home"))?;
    let script = |script| json!({ "do": "run", "script": script });
    let steps = json!([
        { "do": "set", "key": "stored", "value": "value" },
        { "do": "build", "name": "built", "kept": true, "script": "echo template > note" },
        { "do": "create-volume", "name": "data", "kept": true },
        { "do": "create" },
        script("echo first > note; rm /etc/passwd"),
        { "do": "snapshot", "name": "saved", "kept": true },
        { "do": "create", "snapshot": "saved", "mounts": { "/mnt/data": "data" } },
        script("echo second >> note; echo volume > /mnt/data/note"),
        { "do": "claim", "key": "desk" },
        { "do": "keep" },
        { "do": "stop" },
    ]);
    fs::write(draft.join("state.toml"), STATE_POLICY)?;
    run(&mut cargo("build --workspace --tests"))?;
    // A sandbox is kept for a year at most, and the tests must open this one for longer.
    let mut sandplug = Command::new("faketime");
    sandplug.args(["--exclude-monotonic", "-m", "-f", "+100y"]).env("NO_FAKE_STAT", "1");
    sandplug.arg(target_dir().join("debug/sandplug"));
    sandplug.args(["run", "probe.wasm", "steps", &steps.to_string(), "--policy", "state.toml"]);
    run(sandplug.current_dir(draft).env("SANDPLUG_HOME", &home))?;
    let mut tar = Command::new("tar");
    tar.args(["--xattrs", "--numeric-owner", "--mtime=@0", "-czf"])
        .arg(draft.join("state.tar.gz"))
        .arg("state");
    run(tar.current_dir(home))
}
