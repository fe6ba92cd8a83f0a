//! Volumes, which are the engine's own under names that nothing else has.

use std::sync::Arc;

use bollard::{models::VolumeCreateRequest, query_parameters::RemoveVolumeOptions};
use sandplug_sandbox::{
    Failure, FailureKind, Files, Mount, Result, Stored, Volumes, async_trait, check_name, feature,
};
use serde::{Deserialize, Serialize};

use crate::{
    container::name as engine_name,
    engine::{status, unless_missing},
    liveness,
    settings::Settings,
    store::{Store, random, unusable},
};

pub(crate) struct DockerVolumes(pub(crate) Arc<Settings>);

/// Kept under its name.
#[derive(Serialize, Deserialize)]
struct Volume {
    id: String,
}

fn store(settings: &Settings) -> Store<Volume> {
    Store::new(&settings.home, "volumes")
}

#[async_trait]
impl Volumes for DockerVolumes {
    async fn create(&self, name: &str) -> Result<Stored> {
        check_name(name)?;
        let (settings, name) = (Arc::clone(&self.0), name.to_owned());
        // In a task of its own, so that a create that is given up leaves a whole volume or none.
        tokio::spawn(async move { create(&settings, &name).await }).await.map_err(unusable)?
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let all = store(&self.0).all()?.into_iter().filter(|(name, _)| name.starts_with(prefix));
        Ok(all.map(|(name, volume)| Stored::new(volume.id, name)).collect())
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let Some(Stored { name, .. }) = self.list("").await?.into_iter().find(|it| it.id == id)
        else {
            return Ok(());
        };
        // The container of a sandbox that has expired would still hold it.
        liveness::sweep(&self.0).await?;
        let (client, store) = (self.0.engine.client().await?, store(&self.0));
        let turn = store.take_turn(&name).await?;
        if store.read(&name)?.is_none_or(|volume| volume.id != id) {
            return Ok(());
        }
        let removed = client.api.remove_volume(&engine_name(id), None::<RemoveVolumeOptions>).await;
        match unless_missing(removed) {
            Err(error) if status(&error) == Some(409) => {
                let message = format!(
                    "the volume `{name}` is mounted in a sandbox; destroy that sandbox first"
                );
                Err(Failure::new(FailureKind::Conflict, "volume.in-use", message))
            }
            outcome => {
                outcome.map_err(client.cannot("remove a volume")).and_then(|_| turn.remove())
            }
        }
    }

    async fn files(&self, _: &str) -> Result<Arc<dyn Files>> {
        Err(Failure::unsupported(feature::VOLUMES_FILES, "mount it in a sandbox"))
    }
}

async fn create(settings: &Settings, name: &str) -> Result<Stored> {
    let (client, store) = (settings.engine.client().await?, store(settings));
    let turn = store.take_turn(name).await?;
    if store.read(name)?.is_some() {
        let message = format!("there is already a volume `{name}`; use it, or choose another name");
        return Err(Failure::new(FailureKind::Conflict, "volume.exists", message));
    }
    // First, so that the engine never has one that no record names.
    let id = random::<8>()?;
    turn.write(&Volume { id: id.clone() }).await?;
    let (named, labels) = (Some(engine_name(&id)), Some(settings.labels()));
    let request = VolumeCreateRequest { name: named, labels, ..Default::default() };
    match client.api.create_volume(request).await {
        Ok(_) => Ok(Stored::new(id, name)),
        Err(error) => turn.remove().and(Err(client.cannot("create a volume")(error))),
    }
}

/// The engine's name for each volume, and its path in the sandbox.
pub(crate) async fn resolve(
    settings: &Settings,
    mounts: &[Mount],
) -> Result<Vec<(String, String)>> {
    let (client, mut resolved) = (settings.engine.client().await?, Vec::new());
    for Mount { volume, path, .. } in mounts {
        let missing = || Failure::no_such_volume(volume);
        let name = engine_name(&store(settings).read(volume)?.ok_or_else(missing)?.id);
        // The engine would put an empty one in the place of one that has been pruned.
        let found = unless_missing(client.api.inspect_volume(&name).await);
        found.map_err(client.cannot("describe a volume"))?.ok_or_else(missing)?;
        let top = path.as_str().split('/').nth(1).unwrap_or_default();
        if ["proc", "sys", "dev"].contains(&top) || top.starts_with(".sandplug") {
            return Err(bad_path());
        }
        resolved.push((name, path.to_string()));
    }
    Ok(resolved)
}

pub(crate) fn bad_path() -> Failure {
    let message = "the path of a volume must lead to a folder outside /proc, /sys and /dev";
    Failure::invalid("volume.mount", message)
}
