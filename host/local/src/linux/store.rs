//! Folders in the state folder, which any number of processes share.
//!
//! Beside each lies a lock file, held first by the creator. The kernel releases it
//! however the holder ends, so a sweep can tell work in progress from its remains.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, chown},
    path::{Path, PathBuf},
};

use rustix::{
    process::getegid,
    rand::{GetRandomFlags, getrandom},
};
use sandplug_sandbox::{Home, unless_missing};

use super::{caps::remove_cgroup, erase::erase_path, ids::host_id};

const ID_DIGITS: usize = 16;

#[derive(Clone)]
pub(super) struct Store {
    pub(super) path: PathBuf,
}

/// The place of one sandbox, layer or volume.
#[derive(Clone)]
pub(super) struct StateFolder {
    pub(super) id: String,
    pub(super) path: PathBuf,
}

impl Store {
    pub(super) fn sandboxes(home: &Home) -> Self {
        Self::named(home, "local")
    }

    pub(super) fn named(home: &Home, name: &str) -> Self {
        let path = home.state().join(name);
        // An init starts in another working folder.
        Self { path: std::path::absolute(&path).unwrap_or(path) }
    }

    /// Nothing for a malformed id, so that an id never acts as a path.
    pub(super) fn slot(&self, id: &str) -> Option<StateFolder> {
        let well_formed = id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        well_formed.then(|| StateFolder { id: id.into(), path: self.path.join(id) })
    }

    pub(super) fn slots(&self) -> io::Result<Vec<StateFolder>> {
        Ok(self.stems(".lock")?.iter().filter_map(|id| self.slot(id)).collect())
    }

    /// The names of the files that end in `suffix`, without it.
    pub(super) fn stems(&self, suffix: &str) -> io::Result<Vec<String>> {
        let mut stems = Vec::new();
        for entry in unless_missing(fs::read_dir(&self.path))?.into_iter().flatten() {
            let name = entry?.file_name();
            stems.extend(name.to_str().and_then(|name| name.strip_suffix(suffix)).map(Into::into));
        }
        Ok(stems)
    }

    /// A new slot, with an empty folder that sandboxes own, and its lock.
    pub(super) fn reserve(&self) -> io::Result<(StateFolder, File)> {
        create_private(&self.path)?;
        loop {
            let id = format!("{:0ID_DIGITS$x}", random()?);
            let slot = StateFolder { path: self.path.join(&id), id };
            let lock = File::create_new(slot.lock_path())?;
            lock.lock()?;
            // A sweep can take the file in the moment before it is locked.
            if lock.metadata()?.nlink() > 0 {
                let group = host_id().unwrap_or_else(|| getegid().as_raw());
                fs::create_dir(&slot.path)
                    .and_then(|()| chown(&slot.path, host_id(), Some(group)))
                    .inspect_err(|_| drop(slot.remove()))?;
                return Ok((slot, lock));
            }
        }
    }
}

impl StateFolder {
    pub(super) fn lock_path(&self) -> PathBuf {
        self.path.with_extension("lock")
    }

    pub(super) fn open_lock(&self) -> io::Result<File> {
        File::options().read(true).write(true).open(self.lock_path())
    }

    /// Waits until no other host changes what is here. The turn lasts as long as the file.
    pub(super) fn take_turn(&self) -> io::Result<File> {
        let folder = File::open(&self.path)?;
        folder.lock().map(|()| folder)
    }

    /// The lock file goes last, so that a removal that is cut short is found again.
    pub(super) fn remove(&self) -> io::Result<()> {
        remove_cgroup(self);
        erase_path(&self.path)?;
        unless_missing(fs::remove_file(self.lock_path())).map(drop)
    }
}

/// Whether an attempt at a lock got it.
pub(super) fn acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Creates a folder and its parents for this user alone.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(super) fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
