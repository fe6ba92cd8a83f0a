//! `sandplug run` of each language's tour, as `cargo xtask dist` built them.

use std::{env, path::Path, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use sandplug_test_guests::{target_dir, workspace};

use crate::measure::{median, millis, row, timed};

pub(crate) async fn run() -> Result<()> {
    for language in ["rust", "c", "go", "js", "python"] {
        let name = format!("tour-{language}");
        let plugin = target_dir().join("plugins").join(&name).with_extension("wasm");
        let size =
            plugin.metadata().with_context(|| format!("`cargo xtask dist` builds {name}"))?;

        let home = tempfile::tempdir()?;
        let first = tour(&name, &plugin, home.path()).await?;
        let second = tour(&name, &plugin, home.path()).await?;
        let later = median(10, async || tour(&name, &plugin, home.path()).await).await?;
        let result = format!(
            "first {}, second {} ({:.0} times faster), later {}",
            millis(first),
            millis(second),
            first.div_duration_f64(second),
            millis(later)
        );
        let target = if language == "python" { "20 times" } else { "" };
        row(&format!("{name}, {} KiB", size.len() / 1024), result, target);
    }
    Ok(())
}

async fn tour(name: &str, plugin: &Path, home: &Path) -> Result<Duration> {
    let mut command = Command::new(env::current_exe()?.with_file_name("sandplug"));
    command.arg("run").arg(plugin).args(["tour", r#"{"text": "hello"}"#, "--policy"]);
    command.arg(workspace().join("examples").join(name).join("policy.toml"));
    let (time, output) = timed(async { Ok(command.env("SANDPLUG_HOME", home).output()?) }).await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(time)
}
