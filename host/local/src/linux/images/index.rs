//! The names of the images: a JSON file for each. Everything here blocks.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use sandplug_sandbox::{Home, unless_missing};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::platform::{
    durability::sync,
    store::{acquired, create_private},
};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    version: u32,
    pub(super) name: String,
    pub(super) id: String,
    pub(super) bytes: u64,
    /// The names of its layers, lowest first.
    pub(super) layers: Vec<String>,
}

impl Entry {
    pub(super) fn new(name: String, id: String, bytes: u64, layers: Vec<String>) -> Self {
        Self { version: VERSION, name, id, bytes, layers }
    }
}

pub(super) struct Index(PathBuf);

impl Index {
    pub(super) fn new(home: &Home) -> Self {
        Self(home.state().join("local-images"))
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// While the file is open, no layer loses its name.
    pub(super) fn lock_for_adding(&self) -> io::Result<File> {
        self.open().and_then(|lock| lock.lock_shared().map(|()| lock))
    }

    /// Waits until nothing is being added.
    pub(super) fn lock_for_removing(&self) -> io::Result<File> {
        self.open().and_then(|lock| lock.lock().map(|()| lock))
    }

    pub(super) fn try_lock_for_removing(&self) -> io::Result<Option<File>> {
        let lock = self.open()?;
        Ok(acquired(lock.try_lock())?.then_some(lock))
    }

    /// Waits until no other process is making this layer.
    pub(super) fn lock_layer(&self, name: &str) -> io::Result<File> {
        let lock = File::create(self.0.join(format!("{name}.lock")))?;
        lock.lock().map(|()| lock)
    }

    pub(super) fn get(&self, name: &str) -> io::Result<Option<Entry>> {
        unless_missing(read(&self.path(name)))
    }

    pub(super) fn all(&self) -> io::Result<Vec<Entry>> {
        let entries = self.files()?.into_iter().filter(|path| is_entry(path));
        let read = entries.filter_map(|path| unless_missing(read(&path)).transpose());
        let mut all = read.collect::<io::Result<Vec<_>>>()?;
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    pub(super) fn put(&self, entry: &Entry) -> io::Result<()> {
        let mut draft = NamedTempFile::new_in(&self.0)?;
        draft.write_all(&serde_json::to_vec(entry)?)?;
        draft.as_file().sync_all()?;
        draft.persist(self.path(&entry.name))?;
        sync(&self.0)
    }

    /// Whether it was there.
    pub(super) fn remove(&self, name: &str) -> io::Result<bool> {
        Ok(unless_missing(fs::remove_file(self.path(name)))?.is_some())
    }

    /// Removes the locks and drafts. It needs the lock for removing.
    pub(super) fn tidy(&self) -> io::Result<()> {
        self.files()?.into_iter().filter(|path| !is_entry(path)).try_for_each(fs::remove_file)
    }

    fn open(&self) -> io::Result<File> {
        create_private(&self.0).and_then(|()| File::open(&self.0))
    }

    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let entries = unless_missing(fs::read_dir(&self.0))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.path())).collect()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{}.json", hex::encode(Sha256::digest(name))))
    }
}

fn is_entry(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "json")
}

fn read(path: &Path) -> io::Result<Entry> {
    let entry = serde_json::from_slice(&fs::read(path)?).ok();
    let fix = "is damaged, or from a later version; delete it, or upgrade";
    let unusable = || io::Error::other(format!("{} {fix}", path.display()));
    entry.filter(|entry: &Entry| entry.version == VERSION).ok_or_else(unusable)
}
