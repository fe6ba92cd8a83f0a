//! Builds plugins from source for tests, and keeps the toolchains of other languages.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "only tests call this"
)]

mod node;
mod projects;
mod puppet;
mod python;
mod tiny;
mod toolchain;
mod wit;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

use serde_json::Value;

pub use crate::{
    node::NODE_FRAMEWORKS,
    projects::{
        ALL_LANGUAGES, SLOW_TESTS, project, tool_cache, wants_all_languages, wants_slow_tests,
        with_project,
    },
    puppet::{Arguments, Manner, puppet},
    python::{OLDER_DEEPAGENTS, PYTHON, PYTHON_BACKENDS, PYTHON_FRAMEWORKS},
    tiny::{wat, with_locals_and_loops},
    toolchain::{DESKTOP_PROBE, Installed, PYTHON_PROBE, Toolchain, machine_has, skip_test},
    wit::{Item, Operation, WIT, Wit},
};

/// Every toolchain that some test needs.
pub const TOOLCHAINS: [Toolchain; 5] =
    [PYTHON, PYTHON_BACKENDS, OLDER_DEEPAGENTS, PYTHON_FRAMEWORKS, NODE_FRAMEWORKS];

/// The root of the checkout.
pub fn workspace() -> PathBuf {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).unwrap_or(here).into()
}

/// Where build outputs go.
pub fn target_dir() -> PathBuf {
    workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The wheel (`whl`) or the npm tarball (`tgz`) that `cargo xtask` has left in a folder of `target`.
pub fn package(folder: &str, extension: &str) -> Option<PathBuf> {
    let mut files = target_dir().join(folder).read_dir().ok()?.flatten().map(|entry| entry.path());
    files.find(|file| file.extension().is_some_and(|it| it == extension))
}

/// The component of one of the workspace's Rust plugins, built once per test binary.
///
/// # Panics
///
/// If it does not build.
pub fn rust(package: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(package.into()).or_insert_with(|| build(package)).clone()
}

fn build(package: &str) -> PathBuf {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--target=wasm32-wasip2", "--profile=guest", "--package", package])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(workspace())
        .output()
        .expect("cargo starts");
    assert!(
        output.status.success(),
        "cannot build `{package}`; `cargo xtask test` installs the wasm target if it is missing\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .filter_map(|message| Some(PathBuf::from(message.ok()?["filenames"][0].as_str()?)))
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .expect("the package makes a component")
}
