//! The container images that local sandboxes start from.

use std::path::PathBuf;

use sandplug_sandbox::{Result, templates::Log};

use crate::{Local, platform::images};

/// An image on this machine.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct ImageInfo {
    /// The template that it is: `oci://REGISTRY/NAME:TAG`.
    pub name: String,
    /// The digest of its configuration, which Docker shows as its id.
    pub id: String,
    /// The size of its layers as they came.
    pub bytes: u64,
    /// Whether a sandbox, a snapshot or a template's step lies on it.
    pub in_use: bool,
    /// Whether it was unpacked with a range of ids, so that its users have their own rights.
    pub separate_users: bool,
}

impl Local {
    /// Gets what `oci://REGISTRY/NAME:TAG` is now, with the login that `docker login` has stored.
    ///
    /// A create does this by itself for an image that is not here. Dropping the future cancels it.
    pub async fn pull_image(&self, name: &str, log: Log<'_>) -> Result<ImageInfo> {
        images::pull(&self.settings, name, log).await
    }

    /// Adds the one image in an archive from `docker save`, or in an OCI archive.
    ///
    /// `name` is like `oci://localhost/app:1`. Default: the name in the archive.
    pub async fn import_image(
        &self,
        archive: impl Into<PathBuf>,
        name: Option<&str>,
        log: Log<'_>,
    ) -> Result<ImageInfo> {
        images::import(&self.settings, archive.into(), name, log).await
    }

    /// The images that are here, by name.
    pub async fn images(&self) -> Result<Vec<ImageInfo>> {
        images::list(&self.settings).await
    }

    /// Forgets an image. Its layers stay for as long as anything needs them.
    pub async fn remove_image(&self, name: &str) -> Result<()> {
        images::remove(&self.settings, name).await
    }

    /// Removes the images that are not in use, and returns them.
    pub async fn prune_images(&self) -> Result<Vec<ImageInfo>> {
        images::prune(&self.settings).await
    }
}
