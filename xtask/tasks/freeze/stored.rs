//! One sample of each format in which Sandplug stores something, made by this very build.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use sandplug_test_guests::target_dir;
use serde_json::{Value, json};

use crate::checkout::{cargo, emptied, run};

const IMAGE: &str = "oci://example.com/frozen:1";
const POLICY: &str = r#"version = 1

[sandboxes]
templates = ["base", "oci://example.com/frozen:1"]
max-live = 2
max-lifetime = "365d"

[processes]
[snapshots]
[volumes]
[templates]
[state]

[files]
read = ["/"]
write = ["/"]

[kept]
sandboxes = 1
snapshots = 1
volumes = 1
templates = 1
"#;

/// `draft` must have `probe.wasm`.
pub(super) fn write_all(draft: &Path) -> Result<()> {
    fs::write(draft.join("state.toml"), POLICY)?;
    run(&mut cargo("build --workspace --tests"))?;
    local(draft)?;
    image(draft)?;
    docker(draft)?;
    postgres(draft)?;
    recording(draft)
}

/// One of each kind of thing that a plugin can keep.
fn keep_everything() -> Value {
    let script = |script| json!({ "do": "run", "script": script });
    json!([
        { "do": "set", "key": "stored", "value": "value" },
        { "do": "build", "name": "built", "kept": true, "script": "echo template > note" },
        { "do": "create-volume", "name": "data", "kept": true },
        { "do": "create" },
        script("yes | head -c 300000 > large; echo draft > note; touch gone; sleep 0.1"),
        // It is deleted with the instance, and the next one builds on it.
        { "do": "snapshot", "name": "earlier" },
        script("echo first > note; rm gone; rm /etc/passwd || true"),
        { "do": "snapshot", "name": "saved", "kept": true },
        { "do": "create", "snapshot": "saved", "mounts": { "/mnt/data": "data" } },
        script("echo second >> note; echo volume > /mnt/data/note"),
        { "do": "claim", "key": "desk" },
        { "do": "keep" },
        { "do": "stop" },
    ])
}

fn local(draft: &Path) -> Result<()> {
    let home = new_home()?;
    run(probe(draft, &home, &keep_everything()).arg("--audit=audit.jsonl"))?;
    archive(&home, "state", &draft.join("state.tar.gz"))
}

fn image(draft: &Path) -> Result<()> {
    let (home, layout) = (new_home()?, emptied(target_dir().join("frozen-image"))?);
    let script = "umoci init --layout oci && umoci new --image oci:1 && echo image > note &&
        umoci insert --image oci:1 note /note && tar -C oci -cf image.tar .";
    run(Command::new("sh").args(["-c", script]).current_dir(&layout))?;
    run(sandplug(&home).args(["image", "import"]).arg(layout.join("image.tar")).arg(IMAGE))?;
    let steps = json!([
        { "do": "create", "template": IMAGE },
        { "do": "write", "path": "/home/user/mine", "text": "kept" },
        { "do": "claim", "key": "desk" },
        { "do": "keep" },
        { "do": "stop" },
    ]);
    run(&mut probe(draft, &home, &steps))?;
    archive(&home, "state", &draft.join("image.tar.gz"))
}

/// Only our records of the containers, since the rest is the engine's.
fn docker(draft: &Path) -> Result<()> {
    let mut engine = Command::new(target_dir().join("debug/sandplug-standin"));
    let mut engine = engine.arg("docker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut line = String::new();
    BufReader::new(engine.stdout.as_mut().context("no stdout")?).read_line(&mut line)?;
    let variables: BTreeMap<String, String> = serde_json::from_str(&line)?;

    let home = new_home()?;
    run(probe(draft, &home, &keep_everything()).arg("--provider=docker").envs(variables))?;
    // This closes its stdin, at which it ends.
    engine.wait()?;
    archive(&home, "state/docker", &draft.join("docker.tar.gz"))
}

fn postgres(draft: &Path) -> Result<()> {
    let script = r#"
        export SANDPLUG_STATE_URL="postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT/postgres"
        "$0" run probe.wasm steps '[{"do": "set", "key": "stored", "value": "value"}]' --policy state.toml
        pg_dump --no-owner --inserts postgres | grep -vE '^(--|\\|$)' > postgres.sql"#;
    let mut server = Command::new("pg_virtualenv");
    server.args(["sh", "-ec", script]).arg(target_dir().join("debug/sandplug"));
    run(server.current_dir(draft).env("SANDPLUG_HOME", new_home()?))
}

fn recording(draft: &Path) -> Result<()> {
    let steps = json!([{ "do": "create" }, { "do": "run", "script": "echo recorded" }]);
    run(probe(draft, &new_home()?, &steps).arg("--record=probe.recording"))
}

fn new_home() -> Result<PathBuf> {
    emptied(target_dir().join("frozen-home"))
}

/// A sandbox is kept for a year at most, and the tests must open these for longer.
fn sandplug(home: &Path) -> Command {
    let mut sandplug = Command::new("faketime");
    sandplug.args(["--exclude-monotonic", "-m", "-f", "+100y"]).env("NO_FAKE_STAT", "1");
    sandplug.arg(target_dir().join("debug/sandplug")).env("SANDPLUG_HOME", home);
    sandplug
}

fn probe(draft: &Path, home: &Path, steps: &Value) -> Command {
    let mut sandplug = sandplug(home);
    sandplug.args(["run", "probe.wasm", "steps", &steps.to_string(), "--policy", "state.toml"]);
    sandplug.current_dir(draft);
    sandplug
}

fn archive(home: &Path, folder: &str, file: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    // The base is a copy of this machine's settings, and a start makes it again.
    tar.arg("--exclude=state/local-base");
    tar.args(["--xattrs", "--numeric-owner", "--mtime=@0", "-czf"]).arg(file).arg(folder);
    run(tar.current_dir(home))
}
