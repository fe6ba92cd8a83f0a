//! Where a volume is mounted.

use crate::SandboxPath;

/// A volume in a sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mount {
    /// The volume's name. An unknown one is `volume.not-found`.
    pub volume: String,
    /// Where it appears. The folder is created.
    pub path: SandboxPath,
}

impl Mount {
    /// Mounts a volume, by its name.
    pub fn new(volume: impl Into<String>, path: SandboxPath) -> Self {
        Self { volume: volume.into(), path }
    }
}
