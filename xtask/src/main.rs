//! Set-up, tests, the demo and release builds: `cargo xtask TASK`.

mod checkout;

use std::{env, fs, process::Command};

use anyhow::{Context, Result, bail, ensure};
use sandplug_test_guests::{PYTHON, TOOLCHAINS, target_dir};

use crate::checkout::{WASM, cargo, component, crates_in, install_wasm_target, run, stdout_of};

const USAGE: &str = "usage: cargo xtask TASK
  demo          have a plugin copy a small project into a sandbox and run its tests
  test [ARGS]   run every test; ARGS go to `cargo test`
  lint          check the formatting, and run clippy, ruff and mypy
  dist          build target/release/{sandplug,sandplug-standin} and target/plugins/NAME.wasm
  bench [ARGS]  run the benchmarks in a release build";

/// Selecting the whole workspace gives every binary the same features, so Wasmtime is built once.
const BUILD_RELEASE: &str = "build --release --workspace --bin sandplug-standin --bin";

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args.as_slice() {
        ["demo"] => demo(),
        ["test", rest @ ..] => test(rest),
        ["lint"] => lint(),
        ["dist"] => dist(),
        ["bench", rest @ ..] => bench(rest),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!(USAGE),
    }
}

fn demo() -> Result<()> {
    install_wasm_target()?;
    run(cargo("build --package repo-check --profile guest").args(["--target", WASM]))?;
    let mut sandplug = cargo("run --package sandplug-cli -- run");
    sandplug
        .arg(component("repo-check", "guest"))
        .args(["check", r#"{"command": "bash test.sh"}"#])
        .args(["--dir", "repo=examples/demo-project"])
        .args(["--policy", "plugins/repo-check/policy.toml"]);
    let verdict = stdout_of(&mut sandplug)?;
    print!("{verdict}");
    // To `sandplug`, tests that fail are a result like any other.
    ensure!(verdict.contains(r#""passed":true"#), "the demo project's tests failed");
    Ok(())
}

fn test(args: &[&str]) -> Result<()> {
    install_wasm_target()?;
    for toolchain in TOOLCHAINS {
        toolchain.set_up()?;
    }
    run(cargo("test --workspace --no-fail-fast").args(args))
}

fn lint() -> Result<()> {
    const DENY: [&str; 3] = ["--", "--deny", "warnings"];

    install_wasm_target()?;
    run(&mut cargo("fmt --all --check"))?;
    run(cargo("clippy --workspace --all-targets").args(DENY))?;
    let guests = [crates_in("plugins")?, crates_in("tests/guests")?].concat();
    run(cargo("clippy --package sandplug-guest").args(for_wasm(&guests)).args(DENY))?;
    lint_python()
}

fn lint_python() -> Result<()> {
    let Some(python) = PYTHON.set_up()? else { return Ok(()) };
    run(python.command("ruff").args(["format", "--check"]))?;
    run(python.command("ruff").arg("check"))?;
    let cache = target_dir().join("mypy");
    run(python
        .command("mypy")
        .args(["--config-file", "tests/e2b/sdk/mypy.ini", "--cache-dir"])
        .arg(cache))
}

fn dist() -> Result<()> {
    install_wasm_target()?;
    run(cargo(BUILD_RELEASE).arg("sandplug"))?;

    let plugins = crates_in("plugins")?;
    run(cargo("build --release").args(for_wasm(&plugins)))?;
    let folder = target_dir().join("plugins");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for plugin in plugins {
        let file = folder.join(format!("{plugin}.wasm"));
        fs::copy(component(&plugin, "release"), &file)
            .with_context(|| format!("cannot write {}", file.display()))?;
        println!("{}", file.display());
    }
    Ok(())
}

fn bench(args: &[&str]) -> Result<()> {
    install_wasm_target()?;
    PYTHON.set_up()?;
    run(cargo(BUILD_RELEASE).arg("sandplug-bench"))?;
    run(Command::new(target_dir().join("release/sandplug-bench")).args(args))
}

fn for_wasm(packages: &[String]) -> impl Iterator<Item = &str> {
    packages.iter().flat_map(|package| ["--package", package]).chain(["--target", WASM])
}
