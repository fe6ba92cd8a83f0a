//! Builds the project in the given folder, with its tools under `target/toolchains`.

use std::{env, path::Path};

use sandplug_build::Project;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = env::args_os().nth(1).ok_or("name a project's folder")?;
    let cache = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/toolchains");
    println!("{}", Project::open(folder.as_ref())?.build(&cache)?.display());
    Ok(())
}
