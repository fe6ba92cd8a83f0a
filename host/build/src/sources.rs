//! The files of a project, without what tools leave among them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use ignore::{DirEntry, WalkBuilder};

use crate::context::digest;

const GENERATED: [&str; 4] = [".git", ".sandplug", "__pycache__", "node_modules"];
const GENERATED_ENDINGS: [&str; 2] = [".egg-info", ".swp"];
/// What marks a virtual environment, and a cache such as cargo's.
const MARKS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

/// Each file under `top`, in order.
pub(crate) fn under(top: &Path) -> Vec<PathBuf> {
    walk(WalkBuilder::new(top).standard_filters(false))
}

/// The same, without what is hidden, or ignored by a `.gitignore`.
pub(crate) fn public_under(top: &Path) -> Vec<PathBuf> {
    walk(WalkBuilder::new(top).require_git(false))
}

fn walk(builder: &mut WalkBuilder) -> Vec<PathBuf> {
    let is_wanted = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !GENERATED.contains(&&*name)
            && !GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending))
            && !MARKS.iter().any(|mark| entry.path().join(mark).exists())
    };
    let entries =
        builder.follow_links(true).filter_entry(is_wanted).sort_by_file_path(Path::cmp).build();
    entries.flatten().map(DirEntry::into_path).filter(|path| path.is_file()).collect()
}

/// Of their names and their content. What can't be read is no input to a build either.
pub(crate) fn digest_of(files: &[PathBuf]) -> String {
    let one = |path: &PathBuf| {
        let content = fs::read(path).unwrap_or_default();
        digest([path.as_os_str().as_encoded_bytes(), &content].into_iter())
    };
    digest(files.iter().map(one).collect::<Vec<_>>().iter().map(String::as_bytes))
}
