//! Compiles the agent, which the library embeds. It has no dependencies, so `rustc` is enough.

use std::{env, error::Error, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=agent");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args(["agent/main.rs", "--crate-name=agent", "--edition=2024"])
        .args(["-Copt-level=1", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(["--target", &env::var("TARGET")?])
        .arg("-o")
        .arg(Path::new(&env::var("OUT_DIR")?).join("agent"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if rustc.status()?.success() { Ok(()) } else { Err("the agent did not compile".into()) }
}
