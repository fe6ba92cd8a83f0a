//! The sandboxes' state folders, which any number of processes share.
//!
//! Beside each folder lies a lock file, held first by the creator and then by the
//! init. The kernel releases it however they end, so an unlocked folder is rubbish.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags},
    rand::{GetRandomFlags, getrandom},
};
use sandplug_sandbox::Home;

use super::erase::erase_path;

const ID_DIGITS: usize = 16;
const LOCK: &str = "lock";

#[derive(Clone)]
pub(super) struct Store {
    pub(super) path: PathBuf,
}

/// The place of one sandbox.
#[derive(Clone)]
pub(super) struct Slot {
    pub(super) id: String,
    pub(super) path: PathBuf,
}

impl Store {
    pub(super) fn of(home: &Home) -> Self {
        Self { path: home.state().join("local") }
    }

    /// Nothing for a malformed id, so that an id never acts as a path.
    pub(super) fn slot(&self, id: &str) -> Option<Slot> {
        let well_formed = id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        well_formed.then(|| Slot { id: id.into(), path: self.path.join(id) })
    }

    /// A new slot and its lock. Its folder is not made yet.
    pub(super) fn reserve(&self) -> io::Result<(Slot, File)> {
        create_private(&self.path)?;
        loop {
            let id = format!("{:0ID_DIGITS$x}", random()?);
            let slot = Slot { path: self.path.join(&id), id };
            let lock = File::create_new(slot.path.with_extension(LOCK))?;
            lock.lock()?;
            // A sweep can take the file in the moment before it is locked.
            if lock.metadata()?.nlink() > 0 {
                return Ok((slot, lock));
            }
        }
    }

    /// Removes what ended sandboxes left, and returns the ids of the others.
    pub(super) fn sweep(&self) -> io::Result<Vec<String>> {
        let mut live = Vec::new();
        for entry in unless_missing(fs::read_dir(&self.path))?.into_iter().flatten() {
            let path = entry?.path();
            let id = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".lock"));
            let Some(slot) = id.and_then(|id| self.slot(id)) else { continue };
            let Some(lock) = unless_missing(File::open(&path))? else { continue };
            match lock.try_lock() {
                // What cannot be removed now is tried again, and must not stop new sandboxes.
                Ok(()) => drop(slot.remove()),
                Err(TryLockError::WouldBlock) => live.push(slot.id),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(live)
    }
}

impl Slot {
    pub(super) fn open(&self) -> io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(rustix::fs::open(&self.path, flags, Mode::empty())?)
    }

    /// The lock file goes last, so that a removal that is cut short is found again.
    pub(super) fn remove(&self) -> io::Result<()> {
        erase_path(&self.path)?;
        unless_missing(fs::remove_file(self.path.with_extension(LOCK))).map(drop)
    }
}

/// Creates a folder and its parents for this user alone.
pub(super) fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(super) fn unless_missing<T, E: Into<io::Error>>(result: Result<T, E>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u64::from_ne_bytes(bytes))
}
