//! Tests, linters and release builds: every task of `cargo xtask` but the demo.

mod checkout;
mod dist;
mod docs;
mod freeze;
mod fuzz;
mod installs;
mod lint;
mod other_systems;
mod packages;
mod peers;
mod test;
mod toolbox;

use std::{env, process::Command};

use anyhow::{Result, bail};
use sandplug_test_guests::{PYTHON, target_dir};

use crate::{
    checkout::{cargo, run},
    dist::{BUILD_RELEASE, dist},
};

const USAGE: &str = "usage: cargo xtask TASK
  demo          have a plugin copy a small project into a sandbox and run its tests
  test [ARGS]   test every feature, provider and language; ARGS go to `cargo test`
  test --all    add every language on every provider, the slow cases and the edge example
  lint [LANG]   check the formatting, and run each language's linter and type checker
  dist          build target/release/sandplug, target/plugins/NAME.wasm and an archive of both
  packages      build the Python wheel and the npm tarball into target/packages
  docs          build each guest SDK's API reference into target/reference
  bench [ARGS]  run the benchmarks in a release build
  fuzz [TIME]   fuzz each parser for this many seconds (default: 60)
  other-systems type-check the command for macOS and Windows
  installs      install from git and from packages, outside the checkout, and use the result
  freeze        add this version's plugins, policy, state and WIT to tests/frozen";

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args.as_slice() {
        ["test", "--all", rest @ ..] => test::full(rest),
        ["test", rest @ ..] => test::standard(rest),
        ["lint", only @ ..] => lint::lint(only),
        ["dist"] => dist(),
        ["packages"] => packages::build(&packages::FOR_USERS),
        ["docs"] => docs::build(),
        ["bench", rest @ ..] => bench(rest),
        ["fuzz"] => fuzz::fuzz(60),
        ["fuzz", seconds] => fuzz::fuzz(seconds.parse()?),
        ["other-systems"] => other_systems::check(),
        ["installs"] => installs::check(),
        ["freeze"] => freeze::freeze(),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!(USAGE),
    }
}

fn bench(args: &[&str]) -> Result<()> {
    dist()?;
    packages::build(&packages::FOR_USERS)?;
    PYTHON.set_up()?;
    peers::set_up()?;
    run(&mut cargo("edge"))?;
    run(cargo(BUILD_RELEASE).args(["sandplug-bench", "--bin", "sandplug-standin"]))?;
    run(Command::new(target_dir().join("release/sandplug-bench")).args(args))
}
