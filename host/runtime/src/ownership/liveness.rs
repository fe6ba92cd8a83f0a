//! Telling whether the host that made something is still running.
//!
//! All that a host makes carries its mark, `LINEAGE-HOST`. The lineage stands for one home with
//! one state store. While the host runs, it holds a shared lock on the file `hosts/MARK` in that
//! home, which the kernel releases however the process ends.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use same_file::Handle;
use sandplug_sandbox::{Failure, FailureKind, Home, Result, unless_missing};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::{sync::OnceCell, task::spawn_blocking};

use super::ids::random_id;
use crate::store::namespace::Namespace;

const DIGITS: usize = 12;
const MARK_BYTES: usize = 2 * DIGITS + 1;
/// Starts the second part of a mark. Those of 0.1.0, which made no backups, have a hex digit there.
const WITH_BACKUP: char = 'k';
const HOME_ID: &str = "home-id.v1";

pub(crate) struct HostLiveness {
    folder: Option<PathBuf>,
    /// Only for a store that doesn't lie in the home, and so needs an id of its own.
    store_facts: Option<Namespace>,
    lineage: OnceCell<String>,
    own: OnceCell<(String, MarkLock)>,
}

/// Keeps a mark alive until it is dropped.
pub(crate) struct MarkLock {
    path: PathBuf,
    file: File,
}

impl HostLiveness {
    pub(crate) fn new(home: Option<&Home>, store_facts: Option<Namespace>) -> Self {
        let folder = home.map(folder_in);
        Self { folder, store_facts, lineage: OnceCell::new(), own: OnceCell::new() }
    }

    /// This host's mark. With no disk to write to there is none, and nothing is ever an orphan.
    pub(crate) async fn mark(&self) -> Option<&str> {
        let folder = self.folder.as_ref()?;
        let announce = || async {
            let mark = format!("{}-{WITH_BACKUP}{}", self.lineage().await?, random_id(DIGITS - 1));
            let (folder, path) = (folder.clone(), folder.join(&mark));
            let hold = on_disk(move || sweep(&folder).and_then(|()| MarkLock::take(path))).await?;
            Ok::<_, Failure>((mark, hold))
        };
        let own = self.own.get_or_try_init(announce).await;
        let own = own.inspect_err(|failure| tracing::warn!(%failure, "`sandplug sandbox gc` will not find what this host leaves behind"));
        own.ok().map(|(mark, _)| mark.as_str())
    }

    /// Keeps another host's mark alive, for a fork that inherits it.
    pub(crate) async fn adopt(&self, mark: &str) -> Result<Option<MarkLock>> {
        if !is_mark(mark) || self.own.get().is_some_and(|(own, _)| own == mark) {
            return Ok(None);
        }
        let Some(path) = self.folder.as_ref().map(|it| it.join(mark)) else { return Ok(None) };
        on_disk(|| MarkLock::take(path)).await.map(Some)
    }

    /// Whether this is the mark of a host of our lineage that has ended.
    pub(crate) async fn has_ended(&self, mark: &str) -> Result<bool> {
        if !is_mark(mark) || !mark.starts_with(self.lineage().await?) {
            return Ok(false);
        }
        let path = self.folder()?.join(mark);
        on_disk(move || remove_unless_held(&path)).await
    }

    /// Removes the marks of hosts that have ended.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let folder = self.folder()?.to_owned();
        on_disk(move || sweep(&folder)).await
    }

    pub(crate) async fn lineage(&self) -> Result<&str> {
        let find = || async {
            let folder = self.folder()?.to_owned();
            let mut hasher = Sha256::new_with_prefix(on_disk(move || home_id(&folder)).await?);
            if let Some(facts) = &self.store_facts {
                facts.swap("id", None, Some(random_id(32).as_bytes())).await?;
                hasher.update(facts.get("id").await?.unwrap_or_default());
            }
            Ok::<_, Failure>(format!("{:.DIGITS$}", hex::encode(hasher.finalize())))
        };
        self.lineage.get_or_try_init(find).await.map(String::as_str)
    }

    fn folder(&self) -> Result<&Path> {
        let message = "a host with no home folder cannot tell which other hosts have ended; set its home folder";
        self.folder.as_deref().ok_or_else(|| Failure::invalid("home.unknown", message))
    }
}

impl MarkLock {
    fn take(path: PathBuf) -> io::Result<Self> {
        loop {
            let file = File::options().read(true).append(true).create(true).open(&path)?;
            file.lock_shared()?;
            // A sweep can take the file in the moment before it is locked.
            if Handle::from_path(&path).ok() == Some(Handle::from_file(file.try_clone()?)?) {
                return Ok(Self { path, file });
            }
        }
    }
}

impl Drop for MarkLock {
    fn drop(&mut self) {
        let _ = self.file.unlock().and_then(|()| remove_unless_held(&self.path));
    }
}

/// Marks come back from providers, and must not act as paths.
fn is_mark(text: &str) -> bool {
    text.len() == MARK_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Whether the host with this mark made a [backup](super::backup) of what it kept.
pub(super) fn made_backups(mark: &str) -> bool {
    mark.contains(WITH_BACKUP)
}

fn folder_in(home: &Home) -> PathBuf {
    home.state().join("hosts")
}

/// Tells a home from all others, and moves with it.
pub(super) async fn public_home_id(home: &Home) -> Result<String> {
    let folder = folder_in(home);
    let id = on_disk(move || home_id(&folder)).await?;
    Ok(format!("{:.32}", hex::encode(Sha256::digest(id))))
}

fn home_id(folder: &Path) -> io::Result<Vec<u8>> {
    let path = folder.join(HOME_ID);
    if !path.exists() {
        fs::create_dir_all(folder)?;
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(random_id(32).as_bytes())?;
        file.as_file().sync_all()?;
        // If another process was first, its id stands.
        let _ = file.persist_noclobber(&path);
    }
    fs::read(path)
}

/// Removes the files of hosts that were killed.
fn sweep(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_str().is_some_and(is_mark) {
            remove_unless_held(&entry.path())?;
        }
    }
    Ok(())
}

/// Whether nobody held it.
fn remove_unless_held(path: &Path) -> io::Result<bool> {
    let Some(file) = unless_missing(File::open(path))? else { return Ok(true) };
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(false),
        locked => locked?,
    }
    match unless_missing(Handle::from_path(path))? {
        // It was removed and taken again since we opened it.
        Some(current) if current != Handle::from_file(file.try_clone()?)? => Ok(false),
        Some(_) => fs::remove_file(path).map(|()| true),
        None => Ok(true),
    }
}

pub(super) async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
        let message =
            format!("cannot use the state folder ({}); check SANDPLUG_HOME", error.kind());
        Failure::new(FailureKind::Unavailable, "home.unusable", message)
    })
}
