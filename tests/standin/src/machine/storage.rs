//! What outlives a machine: images of its files, and disks.
//!
//! The local provider may refuse to delete one that a sandbox uses. It then stays until the sweep.

use std::sync::Arc;

use sandplug_sandbox::{
    Files, Network, Provider, Result, Stored,
    templates::{Base, Log, Recipe},
};

use super::{Machine, Machines};

impl Machines {
    /// Copies a machine's files, and returns the id for a spec's `snapshot`.
    pub(crate) async fn save(&self, machine: &Machine) -> Result<String> {
        let name = self.new_name();
        Ok(self.local.snapshots()?.create(machine.sandbox.id(), &name, Some(false)).await?.id)
    }

    /// Really runs a build's steps, with no network, and returns its image.
    ///
    /// Whatever the base is called, it is `from` or else this machine's own system.
    pub(crate) async fn build(
        &self,
        mut recipe: Recipe,
        from: Option<String>,
        log: Log<'_>,
    ) -> Result<String> {
        (recipe.base, recipe.network) =
            (Base::Template(from.unwrap_or("base".into())), Network::default());
        let name = self.new_name();
        self.local.templates()?.build(&name, &recipe, log).await.and(Ok(name))
    }

    pub(crate) async fn discard_image(&self, id: &str) {
        if let Ok(snapshots) = self.local.snapshots() {
            let _ = snapshots.delete(id).await;
        }
    }

    pub(crate) async fn create_disk(&self) -> Result<(Stored, Arc<dyn Files>)> {
        let volumes = self.local.volumes()?;
        let disk = volumes.create(&self.new_name()).await?;
        let files = volumes.files(&disk.id).await?;
        Ok((disk, files))
    }

    pub(crate) async fn discard_disk(&self, id: &str) {
        if let Ok(volumes) = self.local.volumes() {
            let _ = volumes.delete(id).await;
        }
    }

    /// Deletes all of its images and disks.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let (snapshots, volumes) = (self.local.snapshots()?, self.local.volumes()?);
        for template in self.local.templates()?.list(&self.prefix).await? {
            self.local.templates()?.delete(&template.name).await?;
        }
        for image in snapshots.list(&self.prefix).await? {
            snapshots.delete(&image.id).await?;
        }
        for disk in volumes.list(&self.prefix).await? {
            volumes.delete(&disk.id).await?;
        }
        Ok(())
    }

    fn new_name(&self) -> String {
        format!("{}{:016x}", self.prefix, fastrand::u64(..))
    }
}
