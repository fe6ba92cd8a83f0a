//! Snapshots that hold only what has changed since the sandbox's last one. Everything here blocks.
//!
//! Such a snapshot lists the earlier ones that it adds to, and keeps them on the disk. The
//! sandbox's own folder has the index with which the next one finds the changes.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    process::Stdio,
};

use rustix::fs::statfs;
use sandplug_sandbox::unless_missing;

use super::{
    catalog::{Catalog, LockedItem, record_use},
    codec,
    images::ImageSettings,
    launch::as_bytes,
    program,
    protocol::{Capture, EARLIER, INDEX, Task},
    store::StateFolder,
};

/// Each slows a restore, so a snapshot that would add to more is a whole copy.
const MAX_EARLIER: usize = 32;

/// A sandbox's last snapshot, which is not deleted while this lasts.
pub(super) struct LastSnapshot {
    item: LockedItem,
    /// Its id, and those of the snapshots that it adds to.
    chain: Vec<String>,
    index: File,
}

/// Whether the file system gives a file a new change time for the first write through a mapping.
pub(super) fn is_possible_in(sandbox: &StateFolder) -> bool {
    let kinds = [libc::EXT4_SUPER_MAGIC, libc::XFS_SUPER_MAGIC, libc::BTRFS_SUPER_MAGIC];
    statfs(&sandbox.path).is_ok_and(|disk| kinds.map(i128::from).contains(&disk.f_type.into()))
}

impl LastSnapshot {
    /// Nothing if the next snapshot must be a whole copy.
    pub(super) fn of(catalog: &Catalog, sandbox: &StateFolder) -> Option<Self> {
        let index = File::open(sandbox.path.join(INDEX)).ok()?;
        let mut start = [0; 32];
        index.read_exact_at(&mut start, 0).ok()?;
        let item = catalog.hold(&codec::from_stored::<String>(&start).ok()?).ok()??;
        let chain = [vec![item.tag.id.clone()], earlier_of(&item).ok()?].concat();
        (chain.len() <= MAX_EARLIER).then_some(Self { item, chain, index })
    }
}

/// Copies the files of `sandbox` into the draft `layer`, or only those that are not in `last`.
pub(super) fn fill(
    layer: &LockedItem,
    sandbox: &StateFolder,
    last: Option<LastSnapshot>,
) -> io::Result<()> {
    let (item, earlier, index) = match last {
        Some(LastSnapshot { item, chain, index }) => (Some(item), chain, index.into()),
        None => (None, Vec::new(), Stdio::null()),
    };
    let order = Capture {
        ids: ImageSettings::ids_in(&sandbox.path)?,
        source: as_bytes(&sandbox.path),
        snapshot: layer.tag.id.clone(),
        earlier,
    };
    program::finish(&Task::Capture { order }, &layer.slot.path, layer.lock.try_clone()?, index)?;
    match item {
        Some(last) if !earlier_of(layer)?.is_empty() => record_use(&last.slot, &layer.slot),
        _ => Ok(()),
    }
}

/// Makes a published snapshot the one that the sandbox's next adds to.
pub(super) fn make_last(snapshot: &LockedItem, sandbox: &StateFolder) {
    // If there is no index, or the sandbox has gone, the next one adds to an older one or to none.
    let _ = fs::rename(snapshot.slot.path.join(INDEX), sandbox.path.join(INDEX));
}

/// The snapshots that this one adds to, newest first. A whole copy has none.
pub(super) fn earlier_of(snapshot: &LockedItem) -> io::Result<Vec<String>> {
    let stored = unless_missing(fs::read(snapshot.slot.path.join(EARLIER)))?;
    stored.map_or(Ok(Vec::new()), |bytes| codec::from_stored(&bytes))
}
