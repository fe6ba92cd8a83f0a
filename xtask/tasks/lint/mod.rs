//! Each language's formatter, linter and type checker.

mod c;
mod go;
mod python;
mod typescript;

use std::{collections::BTreeSet, panic::resume_unwind, thread};

use anyhow::{Result, bail, ensure};
use sandplug_test_guests::workspace;

use crate::checkout::{cargo, crates_in, for_wasm, run, rust_plugins, stdout_of};

const ALL: [&str; 5] = ["rust", "python", "typescript", "go", "c"];

pub(crate) fn lint(only: &[&str]) -> Result<()> {
    if !only.is_empty() {
        return only.iter().copied().try_for_each(language);
    }
    // The others mostly wait for downloads, or use one core.
    thread::scope(|scope| {
        let [first, others @ ..] = ALL;
        let others = scope.spawn(move || others.into_iter().try_for_each(language));
        language(first).and(others.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn language(name: &str) -> Result<()> {
    match name {
        "rust" => rust(),
        "python" => python::lint(),
        "typescript" => typescript::lint(),
        "go" => go::lint(),
        "c" => c::lint(),
        _ => bail!("there is no language `{name}`; there are: {}", ALL.join(", ")),
    }
}

fn rust() -> Result<()> {
    const WRAPPER: &str = "RUSTC_WORKSPACE_WRAPPER";
    let clippy = workspace().join("xtask/clippy.sh");

    run(&mut cargo("fmt --all --check"))?;
    // Now, or the tests would build the command and the packages a second time.
    crate::toolbox::embed_in("debug")?;
    demo_shares_the_build()?;
    run(cargo("build --workspace --lib --bins --tests --examples").env(WRAPPER, &clippy))?;
    let mut guests = [rust_plugins()?, crates_in("tests/guests")?].concat();
    // It cannot be linked as a component, so it is only checked.
    let peer: Vec<_> = guests.extract_if(.., |name| name == "extism-peer").collect();
    run(cargo("check --profile guest").args(for_wasm(&peer)).env(WRAPPER, &clippy))?;
    let mut build = cargo("build --profile guest --package sandplug-guest");
    run(build.args(for_wasm(&guests)).env(WRAPPER, &clippy))
}

fn demo_shares_the_build() -> Result<()> {
    let features = |packages: &str| {
        let mut tree = cargo("tree --prefix none --format {p}:{f}");
        stdout_of(tree.arg(packages)).map(|lines| lines.replace(" (*)", ""))
    };
    let (all, demo) = (features("--workspace")?, features("--package=demo")?);
    let all: BTreeSet<_> = all.lines().collect();
    let is_apart = |line: &&str| !all.contains(line) && !line.starts_with("sandplug ");
    let apart: BTreeSet<_> = demo.lines().filter(is_apart).collect();
    ensure!(
        apart.is_empty(),
        "the demo and the tests would each compile these; in examples/demo/Cargo.toml, give them \
         the features that `cargo tree --workspace --format '{{p}}:{{f}}'` shows: {apart:#?}"
    );
    Ok(())
}

/// The checks that compile the dependencies anew.
pub(crate) fn docs_and_features() -> Result<()> {
    run(cargo("doc --workspace --no-deps --keep-going").env("RUSTDOCFLAGS", "--deny warnings"))?;
    // The workspace turns every feature on, and the edge example has no compiler.
    let mut clippy = cargo("clippy --package sandplug --no-default-features --features compiler");
    run(clippy.args(["--", "--deny", "warnings"]))
}
