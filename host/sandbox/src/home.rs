//! Where Sandplug keeps things on the host.

use std::{
    env,
    path::{Path, PathBuf},
};

use directories::ProjectDirs;

use crate::{Failure, Result};

/// The host folders for Sandplug's cache and state.
#[derive(Clone, Debug)]
pub struct Home {
    cache: PathBuf,
    state: PathBuf,
}

impl Home {
    /// Keeps everything under one folder.
    pub fn at(folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        Self { cache: folder.join("cache"), state: folder.join("state") }
    }

    /// `SANDPLUG_HOME` if it is set, else the platform's usual folders.
    pub fn from_env() -> Result<Self> {
        if let Some(folder) = env::var_os("SANDPLUG_HOME").filter(|folder| !folder.is_empty()) {
            return Ok(Self::at(folder));
        }
        let usual = ProjectDirs::from("", "", "sandplug").ok_or_else(|| {
            Failure::invalid("home.unknown", "this user has no home folder; set SANDPLUG_HOME")
        })?;
        let state = usual.state_dir().unwrap_or(usual.data_local_dir());
        Ok(Self { cache: usual.cache_dir().into(), state: state.into() })
    }

    /// For what can be made again. It may not exist yet.
    pub fn cache(&self) -> &Path {
        &self.cache
    }

    /// For what cannot. It may not exist yet.
    pub fn state(&self) -> &Path {
        &self.state
    }
}
