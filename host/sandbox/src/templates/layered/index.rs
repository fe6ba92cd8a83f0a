//! The record of the templates: a JSON file for each.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::{self, File},
    io,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use tempfile::Builder;

use super::shell::Shell;
use crate::{Failure, FailureKind, Result, check_name, unless_missing};

const VERSION: u32 = 1;
/// Only the holder of the lock writes, so one name serves every draft.
const DRAFT: &str = "draft";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Entry {
    version: u32,
    /// Those of its latest build, even if that failed, so that the next one goes on from there.
    pub(super) layers: Vec<String>,
    pub(super) built: Option<Built>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Built {
    /// Absent if no step changed a file.
    pub(super) layer: Option<String>,
    pub(super) shell: Shell,
    pub(super) start: Option<String>,
    pub(super) ready: Option<String>,
}

impl Entry {
    fn into_layers(self) -> impl Iterator<Item = String> {
        self.layers.into_iter().chain(self.built.and_then(|built| built.layer))
    }
}

/// Nobody else reads or changes it while this lives.
pub(super) struct TemplateIndex {
    provider: String,
    folder: PathBuf,
    _lock: File,
}

impl TemplateIndex {
    /// Blocks.
    pub(super) fn lock(provider: &str, folder: PathBuf) -> Result<Self> {
        let lock = || {
            fs::create_dir_all(&folder)?;
            // Windows cannot lock a folder.
            let lock =
                if cfg!(unix) { File::open(&folder) } else { File::create(folder.join("lock")) }?;
            lock.lock()?;
            // A writer that was killed leaves it.
            let _ = fs::remove_file(folder.join(DRAFT));
            io::Result::Ok(lock)
        };
        let lock = lock().map_err(|error| unusable(provider, error))?;
        Ok(Self { provider: provider.into(), folder, _lock: lock })
    }

    /// The names of those that any template has, or is being built with.
    pub(super) fn layers(&self) -> Result<Vec<String>> {
        Ok(self.all()?.into_values().flat_map(Entry::into_layers).collect())
    }

    /// An empty entry if there is none.
    pub(super) fn get(&self, name: &str) -> Result<Entry> {
        let Some(path) = self.path(name) else { return Ok(Entry::default()) };
        let text = unless_missing(fs::read(path)).map_err(|error| self.unusable(error))?;
        let Some(text) = text else { return Ok(Entry::default()) };
        let entry = serde_json::from_slice(&text).ok().filter(|it: &Entry| it.version == VERSION);
        entry.ok_or_else(|| {
            self.unusable(format!(
                "`{name}` is damaged, or from a later version; delete it, or upgrade"
            ))
        })
    }

    pub(super) fn all(&self) -> Result<BTreeMap<String, Entry>> {
        let mut all = BTreeMap::new();
        for file in fs::read_dir(&self.folder).map_err(|error| self.unusable(error))? {
            let file = file.map_err(|error| self.unusable(error))?.file_name();
            if let Some(name) = file.to_str().and_then(|name| name.strip_suffix(".json")) {
                all.insert(name.into(), self.get(name)?);
            }
        }
        Ok(all)
    }

    pub(super) fn change(&self, name: &str, change: impl FnOnce(&mut Entry)) -> Result<()> {
        let mut entry = Entry { version: VERSION, ..self.get(name)? };
        change(&mut entry);
        let write = || {
            let mut draft = Builder::new().prefix(DRAFT).rand_bytes(0).tempfile_in(&self.folder)?;
            io::Write::write_all(&mut draft, &serde_json::to_vec(&entry)?)?;
            draft.as_file().sync_all()?;
            draft.persist(self.path(name).ok_or(io::ErrorKind::InvalidInput)?)?;
            if cfg!(unix) { File::open(&self.folder)?.sync_all() } else { Ok(()) }
        };
        write().map_err(|error| self.unusable(error))
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let Some(path) = self.path(name) else { return Ok(()) };
        unless_missing(fs::remove_file(path)).map(drop).map_err(|error| self.unusable(error))
    }

    fn unusable(&self, cause: impl Display) -> Failure {
        unusable(&self.provider, cause)
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        check_name(name).ok().map(|()| self.folder.join(format!("{name}.json")))
    }
}

pub(super) fn unusable(provider: &str, cause: impl Display) -> Failure {
    let message = format!("cannot use the templates under SANDPLUG_HOME: {cause}");
    Failure::new(FailureKind::Failed, format!("{provider}.templates"), message)
}
