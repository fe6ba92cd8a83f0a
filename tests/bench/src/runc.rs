//! runc, with its own default spec, on this machine's programs.

use std::{fs, os::unix::fs::symlink, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::measure::{median, timed};

/// From nothing to the end of a first command, without the clean-up, as we time our own.
pub(crate) async fn create_and_run() -> Result<Duration> {
    let bundle = tempfile::tempdir()?;
    let runc = |words: &str| {
        let mut command = Command::new("runc");
        command.args(["--root", "state"]).args(words.split(' ')).current_dir(&bundle);
        let output = command.output().context("this needs runc")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    runc(if rustix::process::geteuid().is_root() { "spec" } else { "spec --rootless" })?;
    let (root, config) = (bundle.path().join("rootfs"), bundle.path().join("config.json"));
    fs::create_dir(&root)?;
    for name in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{name}"), root.join(name))?;
    }
    let mut spec: Value = serde_json::from_slice(&fs::read(&config)?)?;
    let usr = json!({ "destination": "/usr", "source": "/usr", "options": ["rbind", "ro"] });
    spec.get_mut("mounts").and_then(Value::as_array_mut).context("no mounts")?.push(usr);
    for (key, value) in [("terminal", json!(false)), ("args", json!(["bash", "-c", "true"]))] {
        *spec.pointer_mut(&format!("/process/{key}")).context("no process")? = value;
    }
    fs::write(config, spec.to_string())?;

    let name = format!("sandplug-bench-{}", std::process::id());
    let sample = async || {
        let (time, ()) = timed(async { runc(&format!("run --keep {name}")) }).await?;
        runc(&format!("delete {name}")).and(Ok(time))
    };
    median(50, sample).await
}
