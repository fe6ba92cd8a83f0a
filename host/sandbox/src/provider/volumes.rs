//! Folders that outlive sandboxes.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Files, Result, Stored};

/// A provider's volumes. A sandbox mounts them through [`SandboxSpec::volumes`].
///
/// [`SandboxSpec::volumes`]: crate::SandboxSpec::volumes
#[async_trait]
pub trait Volumes: Send + Sync {
    /// Creates an empty volume with a [checked](crate::check_name) name.
    ///
    /// A name that is in use is a conflict, `volume.exists`.
    async fn create(&self, name: &str) -> Result<Stored>;

    /// The volumes whose names start with `prefix`.
    async fn list(&self, prefix: &str) -> Result<Vec<Stored>>;

    /// Deletes a volume with its content. Succeeds if there is none.
    ///
    /// A provider may refuse while a sandbox has it mounted, with the conflict `volume.in-use`.
    async fn delete(&self, id: &str) -> Result<()>;

    /// Its content, with no sandbox: `/` is the top of the volume.
    ///
    /// An unknown id is `volume.not-found`. Moving, linking and watching may be unsupported.
    async fn files(&self, id: &str) -> Result<Arc<dyn Files>>;
}
