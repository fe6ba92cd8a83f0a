//! The Python wheel and the npm tarball, for this machine's platform.

use std::{
    env::consts::{DLL_PREFIX, DLL_SUFFIX},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use sandplug_test_guests::{NODE_FRAMEWORKS, PYTHON_FRAMEWORKS, target_dir, workspace};

use crate::{
    checkout::{cargo, copy_into, emptied, run, stdout_of},
    toolbox,
};

pub(crate) struct Profile {
    name: &'static str,
    /// The flags of the other builds of this profile, so that it shares their work.
    pub(crate) selection: &'static str,
    targets: &'static str,
    output: &'static str,
    compression: &'static str,
}

pub(crate) const FOR_USERS: Profile = Profile {
    name: "release",
    selection: "--workspace --release",
    targets: "--lib",
    output: "packages",
    compression: "deflated",
};

pub(crate) const FOR_TESTS: Profile = Profile {
    name: "debug",
    selection: "--workspace",
    targets: "--lib --tests",
    output: "debug/packages",
    compression: "stored",
};

pub(crate) const FOR_ALL_TESTS: Profile = Profile {
    selection: "--workspace --config .cargo/full-tier.toml --features sandplug-plugin-tests/cloud",
    ..FOR_TESTS
};

impl Profile {
    fn build_command(&self) -> String {
        format!("build {} {}", self.selection, self.targets)
    }
}

pub(crate) fn build(profile: &Profile) -> Result<()> {
    toolbox::embed_in(profile.name)?;
    let output = emptied(target_dir().join(profile.output))?;
    wheel(profile, &output)?;
    tarball(profile, &output)
}

fn wheel(profile: &Profile, output: &Path) -> Result<()> {
    let Some(python) = PYTHON_FRAMEWORKS.set_up()? else { return Ok(()) };
    let mut maturin = python.command("maturin");
    maturin.args(["build", "--manifest-path=host/python/Cargo.toml", "--out"]).arg(output);
    maturin.args(["--compression-method", profile.compression]);
    run(maturin
        .env("CARGO", workspace().join("xtask/workspace-cargo.sh"))
        .env("REAL_CARGO", env!("CARGO"))
        .env("WORKSPACE_BUILD", profile.build_command()))
}

fn tarball(profile: &Profile, output: &Path) -> Result<()> {
    let Some(package) = compile_typescript()? else { return Ok(()) };
    let library = format!("{}/{DLL_PREFIX}sandplug_node{DLL_SUFFIX}", profile.name);
    // The wheel's build has made it, and another would only undo what maturin set for PyO3.
    if PYTHON_FRAMEWORKS.installed().is_none() {
        run(&mut cargo(&profile.build_command()))?;
    }
    fs::copy(target_dir().join(library), package.join("sandplug.node"))?;

    let platform = "`os[0]=${process.platform} cpu[0]=${process.arch}`";
    let platform = stdout_of(Command::new("node").args(["--print", platform]))?;
    let npm = || {
        let mut npm = Command::new("npm");
        npm.current_dir(&package).arg("--loglevel=warn");
        npm
    };
    let version = concat!("version=", env!("CARGO_PKG_VERSION"));
    run(npm().args(["pkg", "set", version]).args(platform.split_whitespace()))?;
    run(npm().args(["pack", "--pack-destination"]).arg(output))
}

/// Lays the Node package out where the types of Node and the AI SDK are found, and runs tsc.
pub(crate) fn compile_typescript() -> Result<Option<PathBuf>> {
    let Some(node) = NODE_FRAMEWORKS.set_up()? else { return Ok(None) };
    let package = emptied(NODE_FRAMEWORKS.folder().join("package"))?;
    copy_into(&workspace().join("host/node"), &package)?;
    run(node.command("tsc").current_dir(&package))?;
    Ok(Some(package))
}
