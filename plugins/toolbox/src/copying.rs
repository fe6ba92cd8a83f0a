//! Taking a project from the user's machine, and handing files back.

use model_tools::fitting_items;
use sandplug_guest::{
    Copied, CopiedRepository, CopyOptions, EntryKind, Folder, Result, json, tool,
};

use crate::{
    settings::Settings,
    workspace::{self, Key},
};

#[json]
pub(crate) struct Moved {
    /// The number of files and links.
    files: u64,
    bytes: u64,
    /// Present if files were left out because git ignores them: the first of their paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ignored: Vec<String>,
}

/// Copies a folder of the user's to `path` in the sandbox, without what git ignores.
#[tool(read_only = false, destructive, open_world = false, needs(FoldersRead, FilesWrite))]
pub(crate) fn copy_in(
    /// Its granted name, usually `project`.
    folder: String,
    /// Where to put it.
    path: String,
    workspace: Option<Key>,
) -> Result<Moved> {
    let Settings { result_size, include_ignored, .. } = Settings::read()?;
    let (folder, options) = (Folder::open(&folder)?, CopyOptions::new());
    let CopiedRepository { copied: Copied { files, bytes }, ignored } =
        workspace::with(workspace, |sandbox| {
            let files = sandbox.files();
            Ok(folder.copy_repository_to_sandbox(".", &files, &path, &options, include_ignored)?)
        })?;
    Ok(result_size.fill(|room| Moved { files, bytes, ignored: fitting_items(&ignored, room) }))
}

/// Copies a file, or what is under a folder, to the top of a folder of the user's.
#[tool(read_only = false, destructive, open_world = false, needs(FoldersWrite, FilesRead))]
pub(crate) fn copy_out(
    /// What to copy.
    path: String,
    /// Its granted name, usually `out`.
    folder: String,
    workspace: Option<Key>,
) -> Result<Moved> {
    let folder = Folder::open(&folder)?;
    let Copied { files, bytes } = workspace::with(workspace, |sandbox| {
        let (files, options) = (sandbox.files(), CopyOptions::new());
        let entry = files.stat(&path)?;
        let destination = if entry.kind == EntryKind::Dir { "." } else { &entry.name };
        Ok(folder.copy_from_sandbox(&files, &path, destination, &options)?)
    })?;
    Ok(Moved { files, bytes, ignored: Vec::new() })
}
