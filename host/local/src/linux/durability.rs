//! What must be on the disk, so that a power cut loses nothing. Everything here blocks.
//!
//! Only a durable sandbox pays for that. In any other, a sync does nothing.

use std::{fs::File, io, path::Path};

use sandplug_sandbox::unless_missing;

use super::store::StateFolder;

/// An empty file in the folder of a durable sandbox.
const MARKER: &str = "durable";

pub(super) fn is_durable(slot: &StateFolder) -> bool {
    slot.path.join(MARKER).exists()
}

/// It takes effect with the sandbox's next init.
pub(super) fn make_durable(slot: &StateFolder) -> io::Result<()> {
    File::create(slot.path.join(MARKER)).map(drop)
}

/// Saves a durable sandbox's timers, and the names by which it is found.
pub(super) fn sync_life(slot: &StateFolder) -> io::Result<()> {
    if !is_durable(slot) {
        return Ok(());
    }
    let lock = slot.lock_path();
    [&*lock, &slot.path].into_iter().chain(slot.path.parent()).try_for_each(sync)
}

/// Saves one file, or the names in one folder.
pub(super) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Saves all that lies on the same disk. For a tree, that is far quicker than a file at a time.
pub(super) fn sync_disk(path: &Path) -> io::Result<()> {
    let Some(folder) = unless_missing(File::open(path))? else { return Ok(()) };
    Ok(rustix::fs::syncfs(folder)?)
}
