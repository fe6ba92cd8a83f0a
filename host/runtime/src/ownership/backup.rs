//! A second copy of each ledger entry, in a file, for when the state store is lost or emptied.
//!
//! A copy is written after its entry and removed before it. So a copy with no entry means that the
//! store has lost something, and never that a plugin has let go of it.

use std::{
    collections::HashSet,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use sandplug_sandbox::{Home, Result, unless_missing};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::liveness::on_disk;
use crate::store::namespace::{decode, encode};

const LOCK_PAUSE: Duration = Duration::from_millis(2);
const DRAFT: &str = ".draft";

/// The copies of all ledgers.
pub(crate) struct Backup(PathBuf);

/// The copies of one ledger's entries.
#[derive(Clone)]
pub(super) struct LedgerBackup(PathBuf);

#[derive(Serialize, Deserialize)]
pub(super) struct EntryCopy {
    pub(super) name: String,
    pub(super) id: String,
    /// As the store has it.
    pub(super) entry: Value,
}

impl Backup {
    pub(crate) fn new(home: &Home) -> Self {
        Self(home.state().join("kept"))
    }

    pub(super) fn of(&self, ledger: &str) -> LedgerBackup {
        LedgerBackup(self.0.join(digest(ledger)))
    }

    /// The providers' ids for all that is kept.
    pub(super) async fn ids(&self) -> Result<HashSet<String>> {
        let (folder, mut ids) = (self.0.clone(), HashSet::new());
        for ledger in on_disk(move || paths_in(&folder)).await? {
            ids.extend(LedgerBackup(ledger).other_than(&[]).await?.into_iter().map(|it| it.id));
        }
        Ok(ids)
    }

    /// Removes the drafts of hosts that were killed in mid-write.
    pub(super) async fn sweep(&self) -> Result<()> {
        let folder = self.0.clone();
        on_disk(move || paths_in(&folder)?.iter().try_for_each(|ledger| remove_drafts(ledger)))
            .await
    }
}

impl LedgerBackup {
    /// Until the file is dropped, no other host changes the ledger or its copies.
    pub(super) async fn lock(&self) -> Result<File> {
        loop {
            let folder = self.0.clone();
            // A thread that waited here would be missing where the holder needs one.
            if let Some(lock) = on_disk(move || try_lock(&folder)).await? {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub(super) async fn get(&self, name: &str) -> Result<Option<EntryCopy>> {
        read(self.path(name)).await
    }

    pub(super) async fn other_than(&self, names: &[String]) -> Result<Vec<EntryCopy>> {
        let known: HashSet<_> = names.iter().map(|name| self.path(name)).collect();
        let (folder, mut copies) = (self.0.clone(), Vec::new());
        for path in on_disk(move || paths_in(&folder)).await? {
            if path.extension().is_some_and(|it| it == "json") && !known.contains(&path) {
                copies.extend(read(path).await?);
            }
        }
        Ok(copies)
    }

    pub(super) async fn put(&self, copy: &EntryCopy) -> Result<()> {
        let (folder, path, bytes) = (self.0.clone(), self.path(&copy.name), encode(copy)?);
        on_disk(move || {
            let mut draft = NamedTempFile::with_suffix_in(DRAFT, &folder)?;
            draft.write_all(&bytes)?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
            sync_names(&folder)
        })
        .await
    }

    pub(super) async fn remove(&self, name: &str) -> Result<()> {
        let (folder, path) = (self.0.clone(), self.path(name));
        on_disk(move || match unless_missing(fs::remove_file(path))? {
            Some(()) => sync_names(&folder),
            None => Ok(()),
        })
        .await
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(digest(name)).with_extension("json")
    }
}

/// A plugin's text never acts as a path.
fn digest(text: &str) -> String {
    format!("{:.32}", hex::encode(Sha256::digest(text)))
}

async fn read(path: PathBuf) -> Result<Option<EntryCopy>> {
    on_disk(move || unless_missing(fs::read(path))).await?.as_deref().map(decode).transpose()
}

fn try_lock(folder: &Path) -> io::Result<Option<File>> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder)?;
    let lock = File::options().append(true).create(true).read(true).open(folder.join("lock"))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => Ok(locked.map(|()| Some(lock))?),
    }
}

fn remove_drafts(folder: &Path) -> io::Result<()> {
    let mut drafts = paths_in(folder)?;
    drafts.retain(|path| path.to_string_lossy().ends_with(DRAFT));
    if !drafts.is_empty()
        && let Some(_lock) = try_lock(folder)?
    {
        for draft in drafts {
            unless_missing(fs::remove_file(draft))?;
        }
    }
    Ok(())
}

fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.path())).collect()
}

/// Windows can't open a folder, and needs no such call.
fn sync_names(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
