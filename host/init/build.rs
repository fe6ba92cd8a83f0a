//! Compiles the program, which the library embeds.
//!
//! It has no dependencies, so that plain `rustc` can build it: running cargo from here would not
//! survive `cargo package` or an offline build.

use std::{env, error::Error, fs, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=program");
    for shared in "accounts codec container files life protocol relay seccomp sockets".split(' ') {
        let paths = [format!("src/{shared}"), format!("src/{shared}.rs")];
        for path in paths.iter().filter(|path| Path::new(path).exists()) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    println!("cargo::rustc-check-cfg=cfg(runs_init, standalone, static_init)");
    let (output, architecture) =
        (Path::new(&env::var("OUT_DIR")?).join("init"), env::var("CARGO_CFG_TARGET_ARCH")?);
    fs::write(&output, [])?;
    if !matches!(&*architecture, "x86_64" | "aarch64") {
        return Ok(());
    }

    let compiler = env::var("RUSTC")?;
    let rustc = |target: &str| {
        let mut rustc = Command::new(&compiler);
        rustc.args(["program/main.rs", "--crate-name=init", "--edition=2024"]);
        rustc.args(["--cfg=runs_init", "--cfg=standalone", "--target", target]);
        rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols", "-o"]).arg(&output);
        rustc
    };
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        // Rust brings all that this target links with, so it needs no C toolchain for Linux.
        let target = format!("{architecture}-unknown-linux-musl");
        if rustc(&target).arg("-Clinker=rust-lld").output()?.status.success() {
            println!("cargo::rustc-cfg=static_init");
        } else {
            println!("cargo::warning=the docker provider needs `rustup target add {target}`");
            // A file that is missing counts as changed, so the next build tries again.
            println!("cargo::rerun-if-changed=target-{target}-is-missing");
        }
        return Ok(());
    }

    println!("cargo::rustc-cfg=runs_init");
    let target = env::var("TARGET")?;
    let native = || {
        let mut rustc = rustc(&target);
        rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        rustc
    };
    // Linked statically it runs in any image, but not every system has a static libc.
    if native().arg("-Ctarget-feature=+crt-static").output()?.status.success() {
        println!("cargo::rustc-cfg=static_init");
    } else if !native().status()?.success() {
        return Err("the init did not compile".into());
    }
    Ok(())
}
