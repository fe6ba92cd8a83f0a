//! Set-up, tests, the demo and release builds: `cargo xtask TASK`.

mod checkout;
mod dist;
mod freeze;
mod fuzz;
mod installs;
mod lint;
mod packages;
mod peers;

use std::{env, fs, process::Command};

use anyhow::{Result, bail, ensure};
use sandplug_test_guests::{ALL_LANGUAGES, PYTHON, TOOLCHAINS, target_dir};

use crate::{
    checkout::{WASM, cargo, component, install_wasm_target, run, stdout_of},
    dist::{BUILD_RELEASE, dist},
};

const USAGE: &str = "usage: cargo xtask TASK
  demo          have a plugin copy a small project into a sandbox and run its tests
  test [ARGS]   run every test; ARGS go to `cargo test`
  lint [LANG]   check the formatting, and run each language's linter and type checker
  dist          build target/release/sandplug, target/plugins/NAME.wasm and an archive of both
  packages      build the Python wheel and the npm tarball into target/packages
  bench [ARGS]  run the benchmarks in a release build
  fuzz [TIME]   fuzz each parser for this many seconds (default: 60)
  installs      install from git and from packages, outside the checkout, and use the result
  freeze        add this version's plugins, policy, state and WIT to tests/frozen";

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args.as_slice() {
        ["demo"] => demo(),
        ["test", rest @ ..] => test(rest),
        ["lint", only @ ..] => lint::lint(only),
        ["dist"] => dist(),
        ["packages"] => packages::build(&packages::FOR_USERS),
        ["bench", rest @ ..] => bench(rest),
        ["fuzz"] => fuzz::fuzz(60),
        ["fuzz", seconds] => fuzz::fuzz(seconds.parse()?),
        ["installs"] => installs::check(),
        ["freeze"] => freeze::freeze(),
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
    packages::build(&packages::FOR_TESTS)?;
    // Alone, since beside the rest of the workspace it would get a compiler.
    run(&mut cargo("build --package edge"))?;
    fs::copy(target_dir().join("debug/edge"), target_dir().join("debug/packages/edge.bin"))?;
    // Many tests only wait for a timer, so two cores have room for more than two.
    let cores = std::thread::available_parallelism()?.get();
    let threads = env::var("RUST_TEST_THREADS").unwrap_or_else(|_| cores.max(4).to_string());
    let mut tests = cargo("test --workspace --no-fail-fast");
    run(tests.args(args).env(ALL_LANGUAGES, "1").env("RUST_TEST_THREADS", threads))
}

fn bench(args: &[&str]) -> Result<()> {
    dist()?;
    packages::build(&packages::FOR_USERS)?;
    PYTHON.set_up()?;
    peers::set_up()?;
    run(cargo(BUILD_RELEASE).arg("sandplug-bench"))?;
    run(Command::new(target_dir().join("release/sandplug-bench")).args(args))
}
