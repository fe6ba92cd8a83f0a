//! Which of a working tree's files may go into a sandbox.
//!
//! Git is not run: a plugin may have written the repository's settings, and those can name programs.

mod config;
mod ignoring;
mod index;
mod linked;

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

pub(super) use self::config::public_config;
use self::ignoring::IgnoreRules;

/// What git needs to read the history, beside a checkout. The rest, such as `logs` and `FETCH_HEAD`, can quote a login.
const HISTORY: [&str; 8] =
    ["info", "lfs", "modules", "objects", "packed-refs", "refs", "reftable", "shallow"];
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Decides on the entries of one folder.
#[derive(Clone)]
pub(super) enum Filter {
    All,
    /// Without rules, ignored files go in too.
    WorkingTree(PathBuf, Option<IgnoreRules>),
    GitFolder(PathBuf),
    /// `.git/modules` or a folder in it, on the way to a submodule's own.
    Modules(PathBuf),
    /// A git folder elsewhere, without what belongs to one working tree.
    SharedHistory,
    /// What says which commit one working tree has, and what is staged there.
    Checkout,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Copy,
    Ignored,
    /// A part of `.git` that stays on the host.
    Private,
    /// It goes in as its [`public_config`].
    Config,
    /// The same, without where its own working tree is.
    SharedConfig,
}

impl Filter {
    pub(super) fn for_tree(top: &Path, include_ignored: bool) -> io::Result<Self> {
        let top = top.canonicalize()?;
        let rules = (!include_ignored).then(|| IgnoreRules::for_tree(&top)).transpose()?;
        Ok(if is_git_folder(&top) { Self::GitFolder(top) } else { Self::WorkingTree(top, rules) })
    }

    pub(super) fn judge(&self, name: &OsStr, is_dir: bool) -> Verdict {
        match self {
            Self::WorkingTree(folder, Some(rules))
                if name != ".git" && rules.leaves_out(&folder.join(name), is_dir) =>
            {
                Verdict::Ignored
            }
            Self::GitFolder(_) if name == "config" => Verdict::Config,
            Self::GitFolder(_) if !is_history(name) => Verdict::Private,
            Self::SharedHistory if name == "config" => Verdict::SharedConfig,
            Self::SharedHistory if !is_history(name) || is_checkout(name) || name == "modules" => {
                Verdict::Private
            }
            Self::Checkout if !is_checkout(name) => Verdict::Private,
            _ => Verdict::Copy,
        }
    }

    /// The filter for a folder in this one.
    pub(super) fn enter(&self, name: &str) -> io::Result<Self> {
        Ok(match self {
            Self::WorkingTree(folder, _) if name == ".git" => Self::GitFolder(folder.join(name)),
            Self::WorkingTree(folder, rules) => {
                let folder = folder.join(name);
                let rules = rules.as_ref().map(|rules| rules.enter(&folder)).transpose()?;
                Self::WorkingTree(folder, rules)
            }
            Self::GitFolder(folder) if name == "modules" => Self::Modules(folder.join(name)),
            Self::Modules(folder) => match folder.join(name) {
                folder if is_git_folder(&folder) => Self::GitFolder(folder),
                folder => Self::Modules(folder),
            },
            Self::GitFolder(_) | Self::SharedHistory | Self::Checkout | Self::All => Self::All,
        })
    }

    /// What takes the place of this folder's file `name`, if that is a `.git` that leads out of `top`.
    pub(super) fn git_folders(&self, name: &str, top: &Self) -> Option<[(PathBuf, Self); 2]> {
        match (self, name, top) {
            (Self::WorkingTree(tree, _), ".git", Self::WorkingTree(top, _)) => {
                linked::git_folders(tree, top)
            }
            _ => None,
        }
    }
}

fn is_history(name: &OsStr) -> bool {
    HISTORY.iter().any(|part| name == *part) || is_checkout(name)
}

fn is_checkout(name: &OsStr) -> bool {
    name == "HEAD" || name == "index" || name.as_encoded_bytes().starts_with(b"sharedindex.")
}

fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

/// A regular file's content, or nothing if there is none.
fn read_optional(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    if fs::metadata(path).is_ok_and(|found| found.is_file()) {
        read_up_to(File::open(path)?, max_bytes)
    } else {
        Ok(Vec::new())
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    read_optional(path, MAX_TEXT_BYTES).map(|bytes| as_text(&bytes))
}

fn read_up_to(file: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        let reason = format!("one of git's files is larger than {} MiB", max_bytes >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
    }
    Ok(bytes)
}

/// Git skips a BOM.
fn as_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').into()
}
