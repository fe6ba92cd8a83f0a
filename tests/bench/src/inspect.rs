//! An Inspect task on our sandboxes, beside `docker run` and `docker exec` with the same image.

use std::{
    collections::BTreeMap,
    fs,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use sandplug::{local::Local, sandbox::Home};
use sandplug_standin::{
    engine::Engine,
    images::{Image, Layer},
};
use sandplug_test_guests::{PYTHON_BACKENDS, package, workspace};

use crate::measure::row;

pub(crate) async fn run() -> Result<()> {
    let engine = Engine::shared().context("this needs an engine")?;
    let folder = tempfile::tempdir()?;
    let (home, archive) = (folder.path().join("home"), folder.path().join("image.tar"));
    let image = Image::of([Layer::from_tar(fs::read(&engine.base_image().tar)?)]);
    fs::write(&archive, image.docker_archive(engine.image()))?;
    let local = Local::builder().home(Home::at(&home)).build()?;
    local.import_image(archive, Some(&format!("oci://{}", engine.image())), &|_| ()).await?;

    let output = |command: &mut Command| {
        command.current_dir(&folder).envs(engine.env()).env("SANDPLUG_HOME", &home);
        command.env("PYTHONPATH", "site").env("XDG_DATA_HOME", folder.path());
        let output = command.stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{command:?} failed");
        Ok(output.stdout)
    };
    let python = PYTHON_BACKENDS.set_up()?.context("this needs Python")?;
    let wheel = package("packages", "whl").context("`cargo xtask bench` builds the packages")?;
    output(python.command("pip").args(["install", "--no-index", "--target=site"]).arg(wheel))?;
    let script = workspace().join("tests/frameworks/backends/bench.py");
    let printed = output(python.command("python").arg(script).args([engine.image(), "100"]))?;
    let figures: BTreeMap<String, f64> = serde_json::from_slice(&printed)?;
    let figure = |name| figures.get(name).copied().context("a figure is missing");

    let theirs = figure("command")?;
    row("100 samples with the `docker` command", format!("{theirs:.1} s"), "");
    for (provider, target) in [("local", "5 times faster"), ("docker", "")] {
        let ours = figure(provider)?;
        let result = format!("{ours:.1} s, {:.1} times faster", theirs / ours);
        row(&format!("On `sandplug`, with `{provider}`"), result, target);
    }
    Ok(())
}
