//! Release builds, and the archive that holds them.

use std::{
    env::consts::{ARCH, EXE_SUFFIX, OS},
    fs,
    process::Command,
};

use anyhow::{Context, Result};
use sandplug_build::Project;
use sandplug_test_guests::{target_dir, with_project, workspace};

use crate::{
    checkout::{cargo, component, emptied, for_wasm, run, rust_plugins, stdout_of},
    toolbox,
};

/// Selecting the whole workspace gives every binary the same features, so Wasmtime is built once.
pub(crate) const BUILD_RELEASE: &str = "build --release --workspace --bin";

pub(crate) fn dist() -> Result<()> {
    toolbox::embed_in("release")?;
    run(cargo(BUILD_RELEASE).arg("sandplug"))?;

    let folder = target_dir().join("plugins");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let publish = |name: &str, built| {
        let file = folder.join(format!("{name}.wasm"));
        fs::copy(built, &file).with_context(|| format!("cannot write {}", file.display()))?;
        println!("{}", file.display());
        anyhow::Ok(())
    };

    let crates = rust_plugins()?;
    run(cargo("build --release").args(for_wasm(&crates)))?;
    for name in crates {
        publish(&name, component(&name, "release"))?;
    }
    let tours = ["tour-python", "tour-js", "tour-go", "tour-c"].map(|name| ("examples", name));
    for (parent, name) in tours.into_iter().chain([("plugins", "analyst")]) {
        if let Some(built) = with_project(format!("{parent}/{name}"), Project::build)? {
            publish(name, built)?;
        }
    }
    archive()
}

fn archive() -> Result<()> {
    let name = format!("sandplug-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let output = emptied(target_dir().join("dist"))?;
    let top = output.join(&name);
    let (plugins, completions) = (emptied(top.join("plugins"))?, emptied(top.join("completions"))?);

    let program = format!("sandplug{EXE_SUFFIX}");
    fs::copy(target_dir().join("release").join(&program), top.join(&program))?;
    for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
        fs::copy(workspace().join(file), top.join(file))?;
    }
    for source in workspace().join("plugins").read_dir()? {
        let source = source?;
        let built = target_dir().join("plugins").join(source.file_name()).with_extension("wasm");
        let place = plugins.join(source.file_name());
        // A language that the machine lacks has been named as skipped.
        if built.exists() {
            fs::copy(built, place.with_extension("wasm"))?;
            fs::copy(source.path().join("policy.toml"), place.with_extension("toml"))?;
        }
    }
    for (shell, file) in
        [("bash", "sandplug.bash"), ("fish", "sandplug.fish"), ("zsh", "_sandplug")]
    {
        let script = stdout_of(Command::new(top.join(&program)).args(["completions", shell]))?;
        fs::write(completions.join(file), script)?;
    }

    let file = output.join(format!("{name}.tar.gz"));
    run(Command::new("tar").arg("-czf").arg(&file).arg(name).current_dir(output))?;
    println!("{}", file.display());
    Ok(())
}
