//! `cargo xtask installs`: each way to get Sandplug, tried outside the checkout on its last commit.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use sandplug_test_guests::{target_dir, workspace};

use crate::checkout::{cargo, run, stdout_of};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Each is a library that the command depends on.
const LIBRARIES: [&str; 11] = [
    "", "-build", "-daytona", "-docker", "-e2b", "-init", "-local", "-network", "-oci", "-remote",
    "-sandbox",
];

const EMBEDDER: &str = r#"
use sandplug::{Host, Policy};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), sandplug::Error> {
    let plugin = Host::builder().build()?.load("word-count.wasm").await?;
    let mut instance = plugin.start(Policy::from_file("policy.toml")?).await?;
    println!("{}", instance.call("count", serde_json::json!({ "text": "one two" })).await?);
    instance.close().await
}
"#;

pub(crate) fn check() -> Result<()> {
    // Cargo takes a git checkout for unchanged, and would install what it built of another commit.
    run(outside_cargo("clean", &workspace()).args(packages().map(|it| format!("--package={it}"))))?;
    let outside = tempfile::tempdir()?;
    let (outside, url) = (outside.path(), format!("file://{}", workspace().display()));

    let mut install = outside_cargo("install --debug --locked sandplug-cli --root git", outside);
    run(install.args(["--git", &url]))?;
    try_out(&outside.join("git"))?;

    unpack_packages(outside)?;
    let mut install = outside_cargo("install --debug --root packages --path", outside);
    install.arg(format!("sandplug-cli-{VERSION}"));
    for name in LIBRARIES.map(|suffix| format!("sandplug{suffix}")) {
        install.arg(format!("--config=patch.crates-io.{name}.path='{name}-{VERSION}'"));
    }
    run(&mut install)?;
    try_out(&outside.join("packages"))?;

    embed(outside, &url)
}

/// The tries share a build folder, apart from the checkout's, so that they can share dependencies.
fn outside_cargo(words: &str, folder: &Path) -> Command {
    let mut cargo = cargo(words);
    cargo.current_dir(folder).env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo.env("CARGO_TARGET_DIR", target_dir().join("installs"));
    cargo
}

fn packages() -> impl Iterator<Item = String> {
    LIBRARIES.iter().chain(&["-cli"]).map(|suffix| format!("sandplug{suffix}"))
}

fn unpack_packages(outside: &Path) -> Result<()> {
    run(cargo("package --no-verify").args(packages().map(|name| format!("--package={name}"))))?;
    packages()
        .map(|name| target_dir().join(format!("package/{name}-{VERSION}.crate")))
        .try_for_each(|package| {
            run(Command::new("tar").arg("-xzf").arg(package).current_dir(outside))
        })
}

/// Scaffolds, builds and runs a plugin with the command that is installed under `root`.
fn try_out(root: &Path) -> Result<()> {
    let sandplug = |words: &str, folder: &Path| {
        let mut command = Command::new(root.join("bin/sandplug"));
        command.args(words.split(' ')).current_dir(folder).env("SANDPLUG_HOME", root.join("home"));
        command.env("CARGO_TARGET_DIR", target_dir().join("scaffolds"));
        command
    };
    let refusal = sandplug("mcp", root).output()?.stderr;
    let refusal = String::from_utf8_lossy(&refusal);
    ensure!(refusal.contains("cargo xtask dist"), "with no toolbox, `mcp` said: {refusal}");

    let project = root.join("word-count");
    run(&mut sandplug("new word-count --lang rust", root))?;
    run(&mut sandplug("test", &project))?;
    counts_two(
        sandplug("run word-count.wasm count --policy policy.toml", &project)
            .arg(r#"{"text": "one two"}"#),
    )
}

fn embed(outside: &Path, url: &str) -> Result<()> {
    let folder = outside.join("embedder");
    run(&mut outside_cargo("new embedder --vcs none", outside))?;
    // Only so that the build finds some of its dependencies already compiled.
    fs::copy(workspace().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    run(outside_cargo("add sandplug --git", &folder).arg(url))?;
    run(&mut outside_cargo("add serde_json tokio --features tokio/macros,tokio/rt", &folder))?;
    fs::write(folder.join("src/main.rs"), EMBEDDER)?;
    let mut embedder = outside_cargo("run --manifest-path", &outside.join("git/word-count"));
    counts_two(embedder.arg(folder.join("Cargo.toml")).env("SANDPLUG_HOME", folder.join("home")))
}

fn counts_two(command: &mut Command) -> Result<()> {
    let printed = stdout_of(command)?;
    ensure!(printed == "{\"words\":2}\n", "the plugin printed {printed}");
    print!("{printed}");
    Ok(())
}
