//! Listing a folder.

use model_tools::{ResultSize, fitting_items};
use sandplug_guest::{EntryKind, Result, json, tool};

use crate::workspace::{self, Key};

const MAX_ENTRIES: usize = 10_000;

#[json]
pub(crate) struct Listing {
    entries: Vec<Entry>,
    /// Whether there are more entries than these. `glob` can pick among them.
    truncated: bool,
}

#[json]
#[derive(Clone)]
struct Entry {
    name: String,
    r#type: Kind,
    /// A file's size in bytes; 0 for anything else.
    size: u64,
    /// Where a symlink points.
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
}

#[json]
#[derive(Clone)]
#[serde(rename_all = "lowercase")]
enum Kind {
    File,
    Dir,
    Symlink,
    Other,
}

/// Lists a folder, hidden entries included.
#[tool(read_only, open_world = false, needs(FilesRead))]
pub(crate) fn list_dir(
    /// The folder.
    path: String,
    workspace: Option<Key>,
) -> Result<Listing> {
    let entries = workspace::read(workspace, |sandbox| Ok(sandbox.files().list_dir(&path)?))?;
    let count = entries.len();
    let entries = entries.into_iter().take(MAX_ENTRIES).map(|entry| Entry {
        name: entry.name,
        r#type: match entry.kind {
            EntryKind::File => Kind::File,
            EntryKind::Dir => Kind::Dir,
            EntryKind::Symlink => Kind::Symlink,
            EntryKind::Other => Kind::Other,
        },
        size: entry.size,
        target: entry.target,
    });
    let entries: Vec<_> = entries.collect();
    Ok(ResultSize::as_set()?.fill(|room| {
        let entries = fitting_items(&entries, room);
        Listing { truncated: entries.len() < count, entries }
    }))
}
