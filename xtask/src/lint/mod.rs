//! Each language's formatter, linter and type checker.

mod c;
mod go;
mod python;
mod typescript;

use anyhow::{Result, bail};

use crate::checkout::{cargo, crates_in, for_wasm, install_wasm_target, run, rust_plugins};

const ALL: [&str; 5] = ["rust", "python", "typescript", "go", "c"];

pub(crate) fn lint(only: &[&str]) -> Result<()> {
    let languages = if only.is_empty() { &ALL } else { only };
    languages.iter().try_for_each(|language| match *language {
        "rust" => rust(),
        "python" => python::lint(),
        "typescript" => typescript::lint(),
        "go" => go::lint(),
        "c" => c::lint(),
        _ => bail!("there is no language `{language}`; there are: {}", ALL.join(", ")),
    })
}

fn rust() -> Result<()> {
    const DENY: [&str; 3] = ["--", "--deny", "warnings"];

    install_wasm_target()?;
    run(&mut cargo("fmt --all --check"))?;
    run(cargo("clippy --workspace --all-targets").args(DENY).arg("--cfg=fuzzing"))?;
    // The workspace turns every feature on, and `test` builds the edge example's.
    run(cargo("clippy --package sandplug --no-default-features --features compiler").args(DENY))?;
    run(cargo("doc --workspace --no-deps --keep-going").env("RUSTDOCFLAGS", "--deny warnings"))?;
    let guests = [rust_plugins()?, crates_in("tests/guests")?].concat();
    run(cargo("clippy --package sandplug-guest").args(for_wasm(&guests)).args(DENY))
}
