//! Cargo sees edits to the embedded files by itself, but not new ones.

fn main() {
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        for folder in ["assets", "templates"] {
            println!("cargo::rerun-if-changed={folder}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
}
