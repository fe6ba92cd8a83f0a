//! The files of a project, without what tools leave among them.

use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use crate::{
    context::digest,
    error::{At, Result},
};

const GENERATED: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];
/// What marks a virtual environment, and a cache such as cargo's.
const MARKS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];
/// Ends a walk through links that lead in a circle.
const MAX_DEPTH: usize = 32;

/// Each file under `top` that is not hidden, in order.
pub(crate) fn under(top: &Path) -> Vec<(PathBuf, Metadata)> {
    let (mut files, mut folders) = (Vec::new(), vec![(top.to_owned(), 0)]);
    while let Some((folder, depth)) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name());
            let name = name.to_string_lossy();
            let Ok(facts) = path.metadata() else { continue };
            if name.starts_with('.') || name.ends_with(".egg-info") || GENERATED.contains(&&*name) {
                continue;
            }
            if facts.is_file() {
                files.push((path, facts));
            } else if depth < MAX_DEPTH && !MARKS.iter().any(|mark| path.join(mark).exists()) {
                folders.push((path, depth + 1));
            }
        }
    }
    files.sort_by(|(a, _), (b, _)| a.cmp(b));
    files
}

/// Of their names and their content.
pub(crate) fn digest_of<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Result<String> {
    let one = |path: &PathBuf| {
        let content = fs::read(path).at(path)?;
        Ok(digest([path.as_os_str().as_encoded_bytes(), &content].into_iter()))
    };
    let digests = files.into_iter().map(one).collect::<Result<Vec<_>>>()?;
    Ok(digest(digests.iter().map(String::as_bytes)))
}
