//! Prettier and `ESLint` on all TypeScript and JavaScript, and tsc on the source.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use sandplug_build::{Language, Project};
use sandplug_test_guests::{target_dir, tool_cache, with_project, workspace};

use crate::{
    checkout::{copy_into, run},
    packages::compile_typescript,
};

const SDK: &str = "guest-sdk/js";
/// What is run with the Node package.
const EMBEDDERS: [&str; 2] = ["examples/embed-node", "tests/frameworks/node"];
/// The page of `sandplug show --html`.
const PAGE: &str = "host/cli/src/show/page";
const PROJECTS: [&str; 2] = ["examples/tour-js", "tests/guests/sdk-js"];

pub(super) fn lint() -> Result<()> {
    for folder in PROJECTS {
        if with_project(folder, Project::prepare)?.is_none() {
            return Ok(());
        }
    }
    let linters = install()?;
    let tool = |name: &str, folder: &Path| {
        let mut command = Command::new(linters.join("node_modules/.bin").join(name));
        command.current_dir(folder);
        command
    };
    let sources = [SDK, "host/build/templates/ts", "host/node", "tests/guests/libraries/js"]
        .into_iter()
        .chain([PAGE])
        .chain(PROJECTS)
        .chain(EMBEDDERS);
    let patterns = sources.map(|folder| format!("{folder}/**/*.{{ts,mts,js,mjs}}"));
    run(tool("prettier", &workspace()).args(["--check", "--print-width=100"]).args(patterns))?;

    // The SDK has its bindings only inside a project, so it is checked in a new one.
    let template = linters.join("template");
    if template.exists() {
        fs::remove_dir_all(&template)?;
    }
    Project::create(&template, Language::TypeScript)?.prepare(&tool_cache())?;
    let sdk = template.join(".sandplug").join(SDK);
    let node_types = linters.join("node_modules/@types");
    run(tool("tsc", &sdk.join("toolchain")).arg("--typeRoots").arg(node_types))?;
    let eslint = |folder: &Path| {
        let mut eslint = tool("eslint", folder);
        eslint.arg("--config").arg(linters.join("eslint.config.js")).arg("--max-warnings=0");
        run(eslint.args(["--ignore-pattern=.sandplug", "--ignore-pattern=dist"]))
    };
    eslint(&workspace().join(PAGE))?;
    if let Some(package) = compile_typescript()? {
        EMBEDDERS
            .iter()
            .try_for_each(|it| copy_into(&workspace().join(it), &package.join("users")))?;
        eslint(&package)?;
    }
    let projects = PROJECTS.map(|folder| workspace().join(folder));
    for folder in [&sdk, &template].into_iter().chain(&projects) {
        run(&mut tool("tsc", folder))?;
        eslint(folder)?;
    }
    Ok(())
}

/// Installs the pinned linters, again only when the pins change.
fn install() -> Result<PathBuf> {
    let (pins, linters) = (workspace().join(SDK).join("lint"), target_dir().join("js-lint"));
    fs::create_dir_all(&linters)?;
    for file in ["package.json", "package-lock.json", "eslint.config.js"] {
        fs::copy(pins.join(file), linters.join(file))?;
    }
    let (lock, stamp) = (fs::read(pins.join("package-lock.json"))?, linters.join("installed"));
    if !fs::read(&stamp).is_ok_and(|installed| installed == lock) {
        let mut npm = Command::new("npm");
        run(npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(&linters))?;
        fs::write(stamp, lock)?;
    }
    Ok(linters)
}
