//! The git folders of a working tree whose `.git` is a file: a linked worktree, or a submodule.

use std::path::{Path, PathBuf};

use super::{Filter, config::Config, is_git_folder, read_text};

/// The folders that make a whole `.git` for `tree`, each with what to take of it.
///
/// A plugin may have written the file, so it counts only if the folder that it names points back.
/// There are none if that folder is under `top`, and so is copied anyway.
pub(super) fn git_folders(tree: &Path, top: &Path) -> Option<[(PathBuf, Filter); 2]> {
    let pointer = read_text(&tree.join(".git")).ok()?;
    let own = tree.join(pointer.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    let leads_to = |path: &str, end: &Path| own.join(path).canonicalize().is_ok_and(|it| it == end);

    let is_worktree = own.parent()?.ends_with("worktrees")
        && leads_to(read_text(&own.join("gitdir")).ok()?.trim(), &tree.join(".git"));
    // Not by its `commondir`, which could name any repository.
    let shared = if is_worktree { own.parent()?.parent()? } else { &own };
    let config = Config::parse(&read_text(&shared.join("config")).ok()?);
    let points_back =
        is_worktree || config.get("core", "worktree").is_some_and(|it| leads_to(it, tree));
    (points_back && !own.starts_with(top) && is_git_folder(shared))
        .then(|| [(shared.into(), Filter::SharedHistory), (own.clone(), Filter::Checkout)])
}
