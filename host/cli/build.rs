//! Names the files in which `cargo xtask` leaves the toolbox and its policy, for the library to embed.
//!
//! Running cargo from here would not survive `cargo package`, and a feature or a variable would have
//! `cargo xtask test` and `cargo test` rebuild each other's work. So every build embeds the same two
//! files of the build folder, which are empty until `cargo xtask` fills them.

use std::{env, error::Error, fs, path::PathBuf, time::SystemTime};

fn main() -> Result<(), Box<dyn Error>> {
    let output = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo set no OUT_DIR")?);
    let builds = output.ancestors().find(|folder| folder.ends_with("build"));
    let folder = builds.map_or_else(|| output.clone(), |it| it.with_file_name("embedded"));
    fs::create_dir_all(&folder)?;
    for file in ["toolbox.wasm", "toolbox.toml"].map(|name| folder.join(name)) {
        if !file.exists() {
            // A file that is newer than this run would count as changed at the next build.
            fs::File::create(&file)?.set_modified(SystemTime::UNIX_EPOCH)?;
        }
        println!("cargo::rerun-if-changed={}", file.display());
    }
    println!("cargo::rustc-env=SANDPLUG_EMBEDDED={}", folder.display());
    Ok(())
}
