//! Compiles the init, which the library embeds.
//!
//! The init has no dependencies, so that plain `rustc` can build it: running
//! cargo from here would not survive `cargo package` or an offline build.

use std::{env, error::Error, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=init");
    println!("cargo::rustc-check-cfg=cfg(local_sandboxes, standalone)");
    let supported = env::var("CARGO_CFG_TARGET_OS")? == "linux"
        && matches!(&*env::var("CARGO_CFG_TARGET_ARCH")?, "x86_64" | "aarch64");
    if !supported {
        return Ok(());
    }
    println!("cargo::rustc-cfg=local_sandboxes");

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args(["init/main.rs", "--crate-name=init", "--edition=2024", "--cfg=local_sandboxes"])
        .arg("--cfg=standalone")
        .args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(["--target", &env::var("TARGET")?])
        .arg("-o")
        .arg(Path::new(&env::var("OUT_DIR")?).join("init"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    // Linked statically it starts a third sooner, but not every system has a static libc.
    let mut with_libc = Command::new(rustc.get_program());
    with_libc.args(rustc.get_args()).arg("-Ctarget-feature=+crt-static");
    let is_built = with_libc.output()?.status.success() || rustc.status()?.success();
    if is_built { Ok(()) } else { Err("the init did not compile".into()) }
}
