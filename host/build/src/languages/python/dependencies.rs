//! A Python project's dependencies, as pip installs them and as a plugin can use them.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{Package, extensions, make_once, pip_install, read_if_present};
use crate::{
    context::{BuildContext, run, write_if_changed},
    error::{At, Result},
    sources,
};

const REQUIREMENTS: &str = "requirements.txt";

pub(super) fn install(context: &BuildContext<'_>, programs: &Path, package: &Package) -> Result {
    let requirements = read_if_present(&context.project.folder().join(REQUIREMENTS))?;
    let listed = package.dependencies.join("\n") + "\n" + &String::from_utf8_lossy(&requirements);
    let rust = if listed.trim().is_empty() { None } else { extensions::rust(context) };
    let local = sources::digest_of(&local_files(context.project.folder(), &listed));
    let inputs = [&listed, &local, rust.as_deref().unwrap_or_default()].join("\0").into();
    make_once(context, "dependencies", "site-packages", inputs, |target| {
        // The same list can bring newer packages, so each installation counts as a change.
        let time = format!("{:?}", SystemTime::now());
        write_if_changed(&context.path("dependencies/installed"), time.as_bytes())?;
        if package.dependencies.is_empty() && requirements.is_empty() {
            return Ok(());
        }
        let mut pip = pip_install(context, programs);
        pip.args(["--no-compile", "--target"]).arg(target);
        if !requirements.is_empty() {
            pip.args(["--requirement", REQUIREMENTS]);
        }
        run("install the dependencies", pip.arg("--").args(&package.dependencies))?;
        let mut native = Vec::new();
        for module in remove_extensions(target, "")? {
            if !extensions::replace(context, programs, rust.as_deref(), target, &module)? {
                native.push(module);
            }
        }
        let native = native.join("\n");
        write_if_changed(&context.path("dependencies/native"), native.as_bytes())
    })
}

/// Those that requirements name: a wheel, another list of requirements, or all of a source tree.
fn local_files(project: &Path, requirements: &str) -> Vec<PathBuf> {
    let (mut files, mut lists) = (Vec::new(), vec![(project.to_owned(), requirements.to_owned())]);
    while let Some((folder, list)) = lists.pop() {
        let lines = list.lines().filter_map(|line| line.split('#').next());
        for word in lines.flat_map(|line| line.split([' ', '@', '[', ';'])) {
            let word = word.trim_start_matches("file://").trim_start_matches("file:");
            let Ok(path) = folder.join(word).canonicalize() else { continue };
            if path.is_dir() && word.contains('/') {
                // Pip itself writes there.
                let tree = sources::under(&path).into_iter();
                files.extend(tree.filter(|file| !file.starts_with(path.join("build"))));
            } else if path.is_file() && !files.contains(&path) {
                let text = path
                    .extension()
                    .filter(|it| *it == "txt")
                    .and_then(|_| fs::read_to_string(&path).ok());
                lists.extend(path.parent().map(Path::to_owned).zip(text));
                files.push(path);
            }
        }
    }
    files
}

/// Removes this machine's native extensions, and returns the names of their modules.
///
/// Many packages fall back on pure Python, so one is an error only if its import is.
fn remove_extensions(folder: &Path, package: &str) -> Result<Vec<String>> {
    let mut modules = Vec::new();
    for entry in fs::read_dir(folder).at(folder)? {
        let path = entry.at(folder)?.path();
        let module = format!("{package}{}", path.file_prefix().unwrap_or_default().display());
        if path.is_dir() {
            modules.extend(remove_extensions(&path, &format!("{module}."))?);
        } else if path.extension().is_some_and(|it| it == "so" || it == "pyd") {
            fs::remove_file(&path).at(&path)?;
            modules.push(module);
        }
    }
    Ok(modules)
}
