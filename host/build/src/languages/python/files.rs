//! Which of a Python project's files its plugin keeps.
//!
//! A project's folder also holds what must not ship, such as keys and test data.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{Project, sources};

/// Its modules, the data in its packages, and each file or folder that a module names in quotes.
///
/// Never its tests, a hidden file or what git ignores.
pub(super) fn of(project: &Project) -> Vec<PathBuf> {
    let is_module = |path: &Path| path.extension().is_some_and(|it| it == "py");
    let top = project.folder();
    let mut files = sources::public_under(top);
    files.retain(|path| !["test", "tests"].iter().any(|it| path.starts_with(top.join(it))));
    let modules = files.iter().filter(|path| is_module(path));
    let source: String = modules.filter_map(|path| fs::read_to_string(path).ok()).collect();
    let is_named = |name: &str| {
        let ends = |(at, _): (usize, _)| (source.get(..at), source.get(at + name.len()..));
        source.match_indices(name).map(ends).any(|(before, after)| {
            before.is_some_and(|it| it.trim_end_matches("./").ends_with(['"', '\'']))
                && after.is_some_and(|it| it.starts_with(['"', '\'', '/']))
        })
    };
    files.retain(|path| {
        let mut steps = path.ancestors().take_while(|step| *step != top);
        let is_wanted = |step: &Path| {
            step.join("__init__.py").exists()
                || (step.parent() == Some(top)
                    && step.file_name().and_then(|it| it.to_str()).is_some_and(is_named))
        };
        *path != project.plugin_path() && (is_module(path) || steps.any(is_wanted))
    });
    files
}
