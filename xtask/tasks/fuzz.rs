//! `cargo xtask fuzz`: each parser of `tests/fuzz`, under `cargo fuzz`.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use sandplug_test_guests::{target_dir, workspace};

use crate::checkout::{cargo, run};

pub(crate) fn fuzz(seconds: u32) -> Result<()> {
    run(Command::new("cargo-fuzz").arg("--version")).context("run `cargo install cargo-fuzz`")?;
    let output = target_dir().join("fuzz");
    for seeds in workspace().join("tests/fuzz/seeds").read_dir()? {
        let (seeds, parser) = seeds.map(|it| (it.path(), it.file_name()))?;
        let corpus = output.join("corpus").join(&parser);
        fs::create_dir_all(&corpus)?;
        // The parsers are safe Rust, so a sanitizer would only cost a nightly compiler.
        let mut fuzz =
            cargo("fuzz run parsers --fuzz-dir tests/fuzz --features libfuzzer --sanitizer none");
        fuzz.arg("--debug-assertions")
            .arg("--target-dir")
            .arg(&output)
            .args([&corpus, &seeds])
            .arg("--");
        fuzz.arg(format!("-max_total_time={seconds}"))
            .arg(format!("-artifact_prefix={}/", output.display()));
        fuzz.args(["-timeout=10", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]);
        println!("{}", parser.display());
        // Link-time optimisation would take minutes, and find nothing more.
        run(fuzz.env("CARGO_PROFILE_RELEASE_LTO", "false").env("SANDPLUG_PARSER", parser))?;
    }
    Ok(())
}
