//! Where things are in the checkout, and running tools in it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use sandplug_test_guests::{target_dir, workspace};

pub(crate) const WASM: &str = "wasm32-wasip2";

/// Where cargo leaves a plugin that was built with `profile`.
pub(crate) fn component(package: &str, profile: &str) -> PathBuf {
    target_dir().join(WASM).join(profile).join(package.replace('-', "_") + ".wasm")
}

/// The crates directly under `folder`, each of which is named after its own folder.
pub(crate) fn crates_in(folder: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in
        fs::read_dir(workspace().join(folder)).with_context(|| format!("cannot list {folder}"))?
    {
        let entry = entry?;
        if entry.path().join("Cargo.toml").is_file() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    names.sort();
    Ok(names)
}

pub(crate) fn emptied(folder: PathBuf) -> Result<PathBuf> {
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub(crate) fn copy_into(source: &Path, destination: &Path) -> Result<()> {
    run(Command::new("cp").arg("-R").arg(source.join(".")).arg(destination))
}

/// The first-party plugins and the example that are written in Rust.
pub(crate) fn rust_plugins() -> Result<Vec<String>> {
    let mut names = crates_in("plugins")?;
    // The library that they share has none.
    names.retain(|name| workspace().join("plugins").join(name).join("policy.toml").exists());
    Ok([names, vec!["tour-rust".into()]].concat())
}

pub(crate) fn cargo(words: &str) -> Command {
    let mut cargo = tool(env!("CARGO"), words);
    cargo.env("CARGO_TARGET_DIR", target_dir());
    cargo
}

fn tool(program: &str, words: &str) -> Command {
    let mut command = Command::new(program);
    command.args(words.split(' ')).current_dir(workspace());
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    stdout_of(command.stdout(Stdio::inherit())).map(drop)
}

pub(crate) fn stdout_of(command: &mut Command) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed ({})", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(crate) fn for_wasm(packages: &[String]) -> impl Iterator<Item = &str> {
    packages.iter().flat_map(|package| ["--package", package]).chain(["--target", WASM])
}
