//! Declares the `local_sandboxes` configuration.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(local_sandboxes)");
}
