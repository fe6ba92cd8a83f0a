//! Plugins that `sandplug build` builds: those in other languages than Rust.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use anyhow::Result;
use sandplug_build::{Error, Project};

use crate::{
    target_dir,
    toolchain::{skip, skip_test},
    workspace,
};

/// Set to 1, it adds the tests that install and run other languages' tools.
pub const ALL_LANGUAGES: &str = "SANDPLUG_ALL_LANGUAGES";
/// Set to 1, it adds the cases that take minutes.
pub const SLOW_TESTS: &str = "SANDPLUG_SLOW_TESTS";

/// Where `sandplug build` keeps its tools for this checkout.
pub fn tool_cache() -> PathBuf {
    target_dir().join("toolchains")
}

/// Whether this test may use other languages. If not, a notice names it as skipped.
pub fn wants_all_languages() -> bool {
    let wanted = env::var_os(ALL_LANGUAGES).is_some_and(|value| value == "1");
    if !wanted {
        skip_test("`cargo xtask test` runs it");
    }
    wanted
}

/// Whether this is the full tier, in which a test also takes the steps that cost minutes.
pub fn wants_slow_tests() -> bool {
    env::var_os(SLOW_TESTS).is_some_and(|value| value == "1")
}

/// The component of the project in a folder of the checkout, built once per test binary.
///
/// In the quick tier, or on a machine that lacks its language, the test is skipped with a notice.
///
/// # Panics
///
/// If it does not build, or would be skipped under `CI=true`.
pub fn project(folder: impl AsRef<Path>) -> Option<PathBuf> {
    type Outcome = Arc<OnceLock<Result<PathBuf, Error>>>;
    static BUILT: Mutex<BTreeMap<PathBuf, Outcome>> = Mutex::new(BTreeMap::new());

    if !wants_all_languages() {
        return None;
    }
    let folder = workspace().join(folder);
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let outcome = Arc::clone(built.entry(folder.clone()).or_default());
    drop(built);
    match outcome.get_or_init(|| Project::open(&folder)?.build(&tool_cache())) {
        Err(Error::Missing(what)) => {
            skip_test(what);
            None
        }
        built => Some(built.as_ref().expect("the project builds").clone()),
    }
}

/// Does something with a project of the checkout, such as [`Project::prepare`].
///
/// A machine that lacks its language gets a notice and `None`, or an error under `CI=true`.
pub fn with_project<T>(
    folder: impl AsRef<Path>,
    work: impl FnOnce(&Project, &Path) -> Result<T, Error>,
) -> Result<Option<T>> {
    let project = Project::open(&workspace().join(folder))?;
    match work(&project, &tool_cache()) {
        Err(Error::Missing(what)) => skip(&format!("{}: {what}", project.name())).map(|()| None),
        done => Ok(Some(done?)),
    }
}
