//! Says whether the target can have local sandboxes.

use std::env::{self, VarError};

fn main() -> Result<(), VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(local_sandboxes)");
    if env::var("CARGO_CFG_TARGET_OS")? == "linux"
        && matches!(&*env::var("CARGO_CFG_TARGET_ARCH")?, "x86_64" | "aarch64")
    {
        println!("cargo::rustc-cfg=local_sandboxes");
    }
    Ok(())
}
