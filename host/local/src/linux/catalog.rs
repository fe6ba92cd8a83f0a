//! Snapshots' layers and volumes: folders that are kept while they have a name or a user.
//!
//! A name is a hard link to the item's lock file, and so is each use, which lies in
//! the user's own folder. The file system thus does the counting, and a crash cannot
//! make it wrong. Everything here blocks.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use sandplug_sandbox::{Home, Stored, check_name, unless_missing};

use super::{
    codec::{self, Wire, record},
    durability::sync,
    store::{StateFolder, Store, acquired},
};

const NAME: &str = ".name";

record! {
    /// What an item's lock file holds.
    struct Tag {
        id: String,
        /// Empty for a layer that only forks use.
        name: String,
        /// For a layer, those that it lies on, topmost first.
        below: Vec<String>,
    }
}

#[derive(Clone)]
pub(super) struct Catalog(Store);

/// An item that is neither deleted nor swept while this lasts.
pub(super) struct LockedItem {
    pub(super) slot: StateFolder,
    pub(super) tag: Tag,
    pub(super) lock: File,
}

impl Catalog {
    pub(super) fn snapshots(home: &Home) -> Self {
        Self(Store::named(home, "local-snapshots"))
    }

    pub(super) fn volumes(home: &Home) -> Self {
        Self(Store::named(home, "local-volumes"))
    }

    pub(super) fn slot(&self, id: &str) -> io::Result<StateFolder> {
        self.0.slot(id).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// A new, empty item, which keeps those `below` it. It is swept once it is let go, unless it is
    /// published or used first.
    pub(super) fn draft(&self, name: &str, below: Vec<String>) -> io::Result<LockedItem> {
        let (slot, mut lock) = self.0.reserve()?;
        let tag = Tag { id: slot.id.clone(), name: name.into(), below };
        let keep = |below: &String| record_use(&self.slot(below)?, &slot);
        lock.write_all(&codec::to_stored(&tag))
            .and_then(|()| tag.below.first().map_or(Ok(()), keep))
            .inspect_err(|_| drop(slot.remove()))?;
        Ok(LockedItem { slot, tag, lock })
    }

    /// Gives a draft its name, or fails as `AlreadyExists`.
    pub(super) fn publish(&self, draft: &LockedItem) -> io::Result<Stored> {
        fs::hard_link(draft.slot.lock_path(), self.name_path(&draft.tag.name)?)?;
        Ok(Stored::new(&draft.tag.id, &draft.tag.name))
    }

    pub(super) fn id_of(&self, name: &str) -> io::Result<Option<String>> {
        let tag = self.name_path(name).and_then(|path| read_tag(&path));
        Ok(unless_missing(tag)?.map(|tag| tag.id))
    }

    /// The name that an item was given, whether or not it still has it.
    pub(super) fn name_of(&self, id: &str) -> io::Result<String> {
        Ok(read_tag(&self.slot(id)?.lock_path())?.name)
    }

    /// Saves the names, and so what has been published.
    pub(super) fn sync_names(&self) -> io::Result<()> {
        sync(&self.0.path)
    }

    pub(super) fn list(&self, prefix: &str) -> io::Result<Vec<Stored>> {
        let mut names = self.0.stems(NAME)?;
        names.retain(|name| name.starts_with(prefix));
        names.sort();
        let stored = |name: String| Ok(self.id_of(&name)?.map(|id| Stored::new(id, name)));
        names.into_iter().map(stored).filter_map(Result::transpose).collect()
    }

    /// Finds a published item, which others may hold too.
    pub(super) fn hold(&self, id: &str) -> io::Result<Option<LockedItem>> {
        self.published(id, File::lock_shared)
    }

    /// Finds a published item, and waits until nobody else holds it.
    pub(super) fn hold_alone(&self, id: &str) -> io::Result<Option<LockedItem>> {
        self.published(id, File::lock)
    }

    /// Takes the name from an item that is held alone. Its folder goes when its last user has.
    pub(super) fn withdraw(&self, item: LockedItem) -> io::Result<()> {
        fs::remove_file(self.name_path(&item.tag.name)?)?;
        self.release(item)
    }

    /// Lets go of an item, and removes it if it has neither a name nor a user.
    pub(super) fn release(&self, item: LockedItem) -> io::Result<()> {
        // A child that another thread has just forked may share the descriptor.
        item.lock.unlock()?;
        drop(item);
        self.sweep()
    }

    /// Removes what has no name, user or holder.
    pub(super) fn sweep(&self) -> io::Result<()> {
        for path in self.0.stems(NAME)?.iter().filter_map(|name| self.name_path(name).ok()) {
            if fs::metadata(&path).is_ok_and(|tag| tag.len() == 0) {
                unless_missing(fs::remove_file(path))?;
            }
        }
        let mut slots = self.0.slots()?;
        // A layer that goes may have been the last user of another.
        loop {
            let count = slots.len();
            // What cannot be removed now is tried again by the next sweep.
            slots.retain(|slot| !self.remove_if_unused(slot).unwrap_or(false));
            if slots.len() == count {
                return Ok(());
            }
        }
    }

    fn remove_if_unused(&self, slot: &StateFolder) -> io::Result<bool> {
        let is_unused = || fs::metadata(slot.lock_path()).map(|file| file.nlink() == 1);
        if !is_unused()? {
            return Ok(false);
        }
        let lock = slot.open_lock()?;
        // A copy of the state folder may have lost its hard links, but not its names.
        let is_named = || read_tag(&slot.lock_path()).and_then(|tag| self.is_published(&tag));
        if !acquired(lock.try_lock())? || !is_unused()? || is_named().unwrap_or(false) {
            return Ok(false);
        }
        // Nor its records of use, by which a snapshot keeps the deleted ones that it builds on.
        if self.0.slots()?.iter().any(|user| use_path(slot, user).exists()) {
            return Ok(false);
        }
        slot.remove().map(|()| true)
    }

    fn published(
        &self,
        id: &str,
        take: fn(&File) -> io::Result<()>,
    ) -> io::Result<Option<LockedItem>> {
        let holding = self.slot(id).and_then(|slot| {
            let lock = slot.open_lock()?;
            take(&lock)?;
            Ok(LockedItem { tag: read_tag(&slot.lock_path())?, slot, lock })
        });
        match unless_missing(holding)? {
            Some(item) if self.is_published(&item.tag)? => Ok(Some(item)),
            _ => Ok(None),
        }
    }

    fn is_published(&self, tag: &Tag) -> io::Result<bool> {
        Ok(self.id_of(&tag.name)?.is_some_and(|id| id == tag.id))
    }

    /// `NotFound` for a malformed name, so that a name never acts as a path.
    fn name_path(&self, name: &str) -> io::Result<PathBuf> {
        check_name(name).map_err(|_| io::ErrorKind::NotFound)?;
        Ok(self.0.path.join(format!("{name}{NAME}")))
    }
}

impl LockedItem {
    /// Whether a published item has a user.
    pub(super) fn is_used(&self) -> io::Result<bool> {
        Ok(self.lock.metadata()?.nlink() > 2)
    }
}

/// Keeps `item` for as long as the folder of `user` exists.
pub(super) fn record_use(item: &StateFolder, user: &StateFolder) -> io::Result<()> {
    match fs::hard_link(item.lock_path(), use_path(item, user)) {
        // One volume at two paths.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        linked => linked,
    }
}

fn use_path(item: &StateFolder, user: &StateFolder) -> PathBuf {
    user.path.join(format!("uses-{}", item.id))
}

/// An empty tag is what a power cut leaves of an item that was never synced: `NotFound`.
fn read_tag(path: &Path) -> io::Result<Tag> {
    let bytes = fs::read(path)?;
    if bytes.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { codec::from_stored(&bytes) }
}
