//! Why a project could not be made or built.

use std::{io, path::Path};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Why a project could not be made or built. The message is complete.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The folder, its name or its `sandplug.toml` is unfit.
    #[error("{0}")]
    Project(String),

    /// The machine lacks a tool that can't be installed for it. The message says what to install.
    #[error("{0}")]
    Missing(String),

    /// A step failed. A tool's own messages have gone to stderr.
    #[error("{0}")]
    Failed(String),
}

/// Names the file that an error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::Failed(format!("{}: {error}", path.display())))
    }
}
