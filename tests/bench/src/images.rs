//! Pulling images from a registry on loopback, and starting local sandboxes from them.

use std::time::Duration;

use anyhow::{Result, ensure};
use sandplug::{
    local::Local,
    sandbox::{Command, Home, Provider, SandboxSpec},
};
use sandplug_standin::images::{Image, Layer, Packing, Registry};

use crate::measure::{median, millis, peak_growth, row, timed};

pub(crate) async fn run() -> Result<()> {
    let (home, registry) = (tempfile::tempdir()?, Registry::start());
    let local = Local::builder().home(Home::at(&home)).build()?;
    let files = |layer: u32, count: u32| {
        let file = |it: Layer, at| {
            let content = format!("{layer} {at}\n").repeat(500);
            it.file(&format!("{layer}/{}/{at}", at / 100), 0o644, 0, content)
        };
        (0..count).fold(Layer::default(), file)
    };
    let push = |tag, layers| {
        registry.push(tag, &[&Image { layers, packing: Packing::Gzip, ..Image::default() }])
    };

    let layers = (0..5).map(|layer| files(layer, 10)).chain([Layer::of_programs("bash")]);
    let image = push("small", layers.collect());
    let on_base = create(&local, SandboxSpec::default()).await?;
    let on_image = create(&local, SandboxSpec::default().template(image)).await?;
    row("Create and first command, on `base`", millis(on_base), "");
    let result = format!("{}, {:.2} times", millis(on_image), on_image.div_duration_f64(on_base));
    row("The same on a cached image of six layers", result, "1.5 times");

    let (few, many) = (push("few", vec![files(5, 5_000)]), push("many", vec![files(6, 50_000)]));
    let pull = async |name: &str| timed(async { Ok(local.pull_image(name, &|_| ()).await?) }).await;
    let (few, _) = pull(&few).await?;
    let (growth, (many, _)) = peak_growth(pull(&many)).await?;
    row("Pulling 5,000 files", millis(few), "");
    let result = format!("{}, {:.1} times", millis(many), many.div_duration_f64(few));
    row("Pulling 50,000", result, "11 times");
    row("Memory for that", format!("host grows {growth:.1} MiB"), "100 MiB");
    Ok(())
}

pub(crate) async fn create(local: &Local, spec: SandboxSpec) -> Result<Duration> {
    median(100, async || {
        let start = async {
            let sandbox = local.create(&spec).await?;
            ensure!(sandbox.processes()?.run(&Command::shell("true")).await?.status.success());
            Ok(sandbox)
        };
        let (time, sandbox) = timed(start).await?;
        sandbox.destroy().await?;
        Ok(time)
    })
    .await
}
