//! What a sandbox's files were at its last snapshot, and which of them have changed since.
//!
//! Linux sets a file's change time whenever the file changes, and no program can set it back.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    time::{Duration, SystemTime},
};

use crate::{
    codec::{Wire, record},
    copy::inside,
    protocol::{MAX_DEPTH, UPPERS},
    sys::{abi::ELOOP, files},
};

/// A larger tree gets no index, which would take too much memory.
const MAX_ENTRIES: usize = 1 << 20;
/// Roughly what a name and an inode take on a disk.
const ENTRY_BYTES: u64 = 512;

pub(crate) type Name = Box<[u8]>;

record! {
    struct Index {
        /// First, so that the host can read it alone.
        snapshot: String,
        /// A power cut may have torn the index, so it is valid only until the next boot.
        boot_id: String,
        /// What that snapshot takes on the disk, with those that it adds to.
        stored_bytes: u64,
        /// The inodes that could change without getting a new change time.
        unsettled: Vec<u64>,
        root: Entry,
    }
}

record! {
    #[derive(Default)]
    struct Entry {
        inode: u64,
        /// Seconds and nanoseconds.
        changed_at: (u64, u32),
        bytes: u64,
        /// Those of a folder, sorted by name.
        children: Option<Vec<(Name, Entry)>>,
    }
}

/// What a snapshot must store for one name.
pub(crate) enum Change<'a> {
    Removed,
    Leaf(&'a Entry),
    Folder(&'a Entry, Vec<(&'a [u8], Self)>),
}

/// One pass over a sandbox's files.
pub(crate) struct Scan {
    began: Duration,
    entries: usize,
    /// The inodes that changed so lately that the next change could get the same time.
    pub(crate) recent: Vec<u64>,
}

impl Scan {
    pub(crate) fn new() -> Self {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { began, entries: 0, recent: Vec::new() }
    }

    /// The tree of a sandbox's state folder, unless it is too large.
    pub(crate) fn tree(&mut self, source: &File) -> io::Result<Option<Entry>> {
        let mut uppers = Vec::new();
        for name in UPPERS {
            let found = fs::symlink_metadata(inside(source, name))?;
            uppers.push((name.as_bytes().into(), self.entry(source, name.as_ref(), &found, 0)?));
        }
        let root = Entry { children: Some(uppers), ..Entry::default() };
        Ok(Some(root).filter(|_| self.entries <= MAX_ENTRIES))
    }

    fn entry(
        &mut self,
        parent: &File,
        name: &OsStr,
        found: &Metadata,
        depth: usize,
    ) -> io::Result<Entry> {
        let changed_at =
            (found.ctime().cast_unsigned(), found.ctime_nsec().try_into().unwrap_or(0));
        // The kernel's clock for files moves in ticks, and some disks keep only whole seconds.
        let precision = Duration::from_millis(if changed_at.1 == 0 { 2000 } else { 20 });
        if Duration::new(changed_at.0, changed_at.1) >= self.began.saturating_sub(precision) {
            self.recent.push(found.ino());
        }
        self.entries += 1;
        let children = found.is_dir().then(|| self.children(parent, name, depth)).transpose()?;
        let bytes = ENTRY_BYTES + found.blocks() * 512;
        Ok(Entry { inode: found.ino(), changed_at, bytes, children })
    }

    fn children(
        &mut self,
        parent: &File,
        name: &OsStr,
        depth: usize,
    ) -> io::Result<Vec<(Name, Entry)>> {
        if depth > MAX_DEPTH {
            return Err(io::Error::from_raw_os_error(ELOOP));
        }
        let (folder, mut children) = (files::open_entry(parent, name)?, Vec::new());
        for child in fs::read_dir(inside(&folder, ""))? {
            if self.entries > MAX_ENTRIES {
                break;
            }
            let (name, found) = child.and_then(|it| Ok((it.file_name(), it.metadata()?)))?;
            let entry = self.entry(&folder, &name, &found, depth + 1)?;
            children.push((Name::from(name.as_bytes()), entry));
        }
        children.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Ok(children)
    }
}

impl Entry {
    /// Everything in it, as a first snapshot must store it.
    pub(crate) fn whole(&self) -> Change<'_> {
        let Some(children) = &self.children else { return Change::Leaf(self) };
        Change::Folder(self, children.iter().map(|(name, it)| (&**name, it.whole())).collect())
    }

    pub(crate) fn changes_since<'a>(&'a self, index: &'a Index) -> Option<Change<'a>> {
        let mut stale = index.unsettled.iter().copied().collect();
        // The names of one file are copied together, or they would be restored as several files.
        self.changes(&index.root, &stale)?.visit(&mut |entry| _ = stale.insert(entry.inode));
        self.changes(&index.root, &stale)
    }

    fn changes<'a>(&'a self, earlier: &'a Self, stale: &HashSet<u64>) -> Option<Change<'a>> {
        let is_same = (self.inode, self.changed_at) == (earlier.inode, earlier.changed_at)
            && !stale.contains(&self.inode);
        let (Some(children), Some(before)) = (&self.children, &earlier.children) else {
            return (!is_same).then(|| self.whole());
        };
        let removed = before.iter().filter(|(name, _)| find(children, name).is_none());
        let changed = children.iter().filter_map(|(name, child)| match find(before, name) {
            Some(earlier) => Some((&**name, child.changes(earlier, stale)?)),
            None => Some((&**name, child.whole())),
        });
        let all: Vec<_> =
            removed.map(|(name, _)| (&**name, Change::Removed)).chain(changed).collect();
        (!is_same || !all.is_empty()).then_some(Change::Folder(self, all))
    }
}

impl Change<'_> {
    /// About how much of the disk it takes to store.
    pub(crate) fn bytes(&self) -> u64 {
        let mut bytes = 0;
        self.visit(&mut |entry| bytes += entry.bytes);
        bytes
    }

    fn visit(&self, visitor: &mut impl FnMut(&Entry)) {
        match self {
            Self::Removed => {}
            Self::Leaf(entry) => visitor(entry),
            Self::Folder(entry, changes) => {
                visitor(entry);
                for (_, change) in changes {
                    change.visit(visitor);
                }
            }
        }
    }
}

fn find<'a>(children: &'a [(Name, Entry)], name: &[u8]) -> Option<&'a Entry> {
    let at = children.binary_search_by(|child| (*child.0).cmp(name)).ok()?;
    children.get(at).map(|(_, entry)| entry)
}
