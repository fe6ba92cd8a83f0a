//! Volumes: folders in the state folder, which are bound into the sandboxes that mount them.

use std::{io, sync::Arc};

use sandplug_sandbox::{
    Failure, FailureKind, Files, Result, Stored, Volumes, async_trait, check_name,
};

use super::{catalog::Catalog, files::LocalFiles, liveness, on_state, store::Store};
use crate::provider::Settings;

pub(super) struct LocalVolumes(pub(super) Arc<Settings>);

#[async_trait]
impl Volumes for LocalVolumes {
    async fn create(&self, name: &str) -> Result<Stored> {
        check_name(name)?;
        let (catalog, wanted) = (self.catalog(), name.to_owned());
        let creating = on_state(move || {
            let draft = catalog.draft(&wanted, Vec::new())?;
            draft.lock.sync_all()?;
            match catalog.publish(&draft) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    draft.slot.remove().map(|()| None)
                }
                published => catalog.sync_names().and(published).map(Some),
            }
        });
        creating.await?.ok_or_else(|| {
            let message = format!("there is already a volume `{name}`; use it, or another name");
            Failure::new(FailureKind::Conflict, "volume.exists", message)
        })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let (catalog, prefix) = (self.catalog(), prefix.to_owned());
        on_state(move || catalog.list(&prefix)).await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let (catalog, sandboxes, id) =
            (self.catalog(), Store::sandboxes(&self.0.home), id.to_owned());
        let deleting = on_state(move || {
            // A sandbox that has expired uses it until it is swept.
            liveness::sweep(&sandboxes)?;
            let Some(volume) = catalog.hold_alone(&id)? else { return Ok(Ok(())) };
            if volume.is_used()? {
                let fix = "destroy the sandboxes that mount it, including paused and stopped ones";
                let message = format!("volume `{}` is in use; {fix}", volume.tag.name);
                return Ok(Err(Failure::new(FailureKind::Conflict, "volume.in-use", message)));
            }
            catalog.withdraw(volume).map(Ok)
        });
        deleting.await?
    }

    async fn files(&self, id: &str) -> Result<Arc<dyn Files>> {
        let (catalog, wanted) = (self.catalog(), id.to_owned());
        let volume = on_state(move || catalog.hold(&wanted)).await?;
        let volume = volume.ok_or_else(|| Failure::no_such_volume(id))?;
        Ok(Arc::new(LocalFiles::Volume(volume.slot)))
    }
}

impl LocalVolumes {
    fn catalog(&self) -> Catalog {
        Catalog::volumes(&self.0.home)
    }
}
