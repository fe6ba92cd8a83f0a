//! What sandboxes must not see of the host's `/usr`: all but programs, libraries and their data.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// The folders of `/usr` and `/usr/local` that always show, as do those named `lib…`.
const PROGRAM_FOLDERS: [&str; 8] =
    ["bin", "games", "include", "info", "local", "man", "sbin", "share"];
/// These never show, whatever they hold.
const PRIVATE_FOLDERS: [&str; 5] = ["etc", "home", "src", "tmp", "var"];
/// Any other folder is an installed program, as `/usr/local/go` is, if it has one of these.
const SIGNS_OF_A_PROGRAM: [&str; 4] = ["bin", "lib", "sbin", "toolchains"];
/// What such a program keeps of its settings, secrets and data, by the name up to the first dot.
const PRIVATE_IN_A_PROGRAM: [&str; 8] =
    ["conf", "config", "credentials", "data", "etc", "log", "logs", "var"];

/// Each path is relative to `/usr`.
pub(super) fn in_usr() -> Vec<PathBuf> {
    let (usr, commands) = (Path::new("/usr"), linked_commands());
    let mut hidden = Vec::new();
    for path in [usr, &usr.join("local")].into_iter().flat_map(entries) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_symlink() || name.starts_with("lib") || PROGRAM_FOLDERS.contains(&&*name) {
            continue;
        }
        let is_program = SIGNS_OF_A_PROGRAM.iter().any(|sign| path.join(sign).is_dir())
            || commands.iter().any(|command| command.starts_with(&path));
        if is_program && !PRIVATE_FOLDERS.contains(&&*name) {
            let is_private = |entry: &PathBuf| {
                PRIVATE_IN_A_PROGRAM.iter().any(|name| entry.file_prefix() == Some(name.as_ref()))
            };
            hidden.extend(entries(&path).filter(is_private));
        } else {
            hidden.push(path);
        }
    }
    hidden.iter().filter_map(|path| Some(path.strip_prefix(usr).ok()?.to_owned())).collect()
}

/// Where the links in `/usr/local/bin` lead.
fn linked_commands() -> BTreeSet<PathBuf> {
    let links = entries(Path::new("/usr/local/bin")).filter(|path| path.is_symlink());
    links.filter_map(|link| link.canonicalize().ok()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
