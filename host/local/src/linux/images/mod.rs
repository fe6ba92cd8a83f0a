//! Container images, which sandboxes start from as they do from a template's layers.

mod entries;
mod index;
mod install;
mod settings;

use std::{collections::BTreeSet, io, path::PathBuf, sync::Arc};

use sandplug_oci::{Image, Reference, parse_docker_reference, parse_reference};
use sandplug_sandbox::{Failure, FailureKind, Result, templates::Log};
use tokio::{runtime::Handle, sync::mpsc, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

pub(super) use self::settings::ImageSettings;
use self::{
    index::{Entry, Index},
    install::{install, on_disk},
};
use super::{catalog::Catalog, on_state};
use crate::{ImageInfo, provider::Settings, templates::wanted_layers};

/// Starts the name of each layer of an image, among the snapshots.
pub(super) const LAYER_PREFIX: &str = "sandplug-image-";

/// The template for what a Dockerfile calls `name`.
pub(crate) fn template_for(name: &str) -> Result<String> {
    parse_docker_reference(name).map(|reference| full_name(&reference))
}

/// The name and the id of the image's last layer. It is pulled only if it is not here.
pub(crate) async fn obtain(
    settings: &Arc<Settings>,
    name: &str,
    log: Log<'_>,
) -> Result<(String, String)> {
    let name = full_name(&parse_reference(name)?);
    if let Some(top) = top_layer(settings, &name).await? {
        return Ok(top);
    }
    pull(settings, &name, log).await?;
    top_layer(settings, &name).await?.ok_or_else(|| not_here(&name))
}

async fn top_layer(settings: &Settings, name: &str) -> Result<Option<(String, String)>> {
    let (home, name) = (settings.home.clone(), name.to_owned());
    on_state(move || {
        let top = Index::new(&home).get(&name)?.and_then(|mut entry| entry.layers.pop());
        let Some(top) = top else { return Ok(None) };
        Ok(Catalog::snapshots(&home).id_of(&top)?.map(|id| (top, id)))
    })
    .await
}

pub(crate) async fn pull(settings: &Arc<Settings>, name: &str, log: Log<'_>) -> Result<ImageInfo> {
    let (reference, cancel) = (parse_reference(name)?, CancellationToken::new());
    let (_cancels, runtime) = (cancel.clone().drop_guard(), Handle::current());
    log(&format!("{}: pulling\n", full_name(&reference)));
    add(settings, log, move |_| {
        Ok((Image::from_registry(&reference, runtime, cancel)?, full_name(&reference)))
    })
    .await
}

pub(crate) async fn import(
    settings: &Arc<Settings>,
    archive: PathBuf,
    name: Option<&str>,
    log: Log<'_>,
) -> Result<ImageInfo> {
    let (given, max_bytes) = (name.map(parse_reference).transpose()?, settings.max_image_size);
    add(settings, log, move |index| {
        let image = Image::from_archive(&archive, index.folder(), max_bytes)?;
        let unnamed = || {
            let message =
                "the archive does not name its image; give a name, as `oci://localhost/NAME`";
            Failure::invalid("image.name", message)
        };
        let own = || parse_docker_reference(image.name.as_ref().ok_or_else(unnamed)?);
        let name = full_name(&given.map_or_else(own, Ok)?);
        Ok((image, name))
    })
    .await
}

/// `open` gives the image, and its name.
async fn add(
    settings: &Arc<Settings>,
    log: Log<'_>,
    open: impl FnOnce(&Index) -> Result<(Image, String)> + Send + 'static,
) -> Result<ImageInfo> {
    let (settings, (tell, mut lines)) = (Arc::clone(settings), mpsc::unbounded_channel());
    let adding = spawn_blocking(move || {
        let index = Index::new(&settings.home);
        let added = index.lock_for_adding().map_err(|error| on_disk(&error)).and_then(|lock| {
            let installed = open(&index).and_then(|(image, name)| {
                install(&settings, &index, &image, name, &|line| drop(tell.send(line)))
            });
            // A child that another thread has just forked may share the descriptor.
            let _ = lock.unlock();
            installed
        });
        // The layers of a failed pull go, and those that a moved tag has left.
        if let Ok(Some(_lock)) = index.try_lock_for_removing() {
            let _ = sweep(&settings, &index);
        }
        added.and_then(|entry| describe(&settings, entry).map_err(|error| on_disk(&error)))
    });
    while let Some(line) = lines.recv().await {
        log(&format!("{line}\n"));
    }
    adding.await.map_err(|error| on_disk(&error.into()))?
}

pub(crate) async fn list(settings: &Arc<Settings>) -> Result<Vec<ImageInfo>> {
    let settings = Arc::clone(settings);
    on_state(move || describe_all(&settings)).await
}

pub(crate) async fn remove(settings: &Arc<Settings>, name: &str) -> Result<()> {
    let (settings, name) = (Arc::clone(settings), full_name(&parse_reference(name)?));
    let missing = not_here(&name);
    let removing = on_state(move || {
        let index = Index::new(&settings.home);
        let _lock = index.lock_for_removing()?;
        let was_there = index.remove(&name)?;
        sweep(&settings, &index).map(|()| was_there)
    });
    removing.await?.then_some(()).ok_or(missing)
}

pub(crate) async fn prune(settings: &Arc<Settings>) -> Result<Vec<ImageInfo>> {
    let settings = Arc::clone(settings);
    on_state(move || {
        let index = Index::new(&settings.home);
        let _lock = index.lock_for_removing()?;
        let mut unused = describe_all(&settings)?;
        unused.retain(|image| !image.in_use);
        unused.iter().try_for_each(|image| index.remove(&image.name).map(drop))?;
        sweep(&settings, &index).map(|()| unused)
    })
    .await
}

fn describe_all(settings: &Settings) -> io::Result<Vec<ImageInfo>> {
    // A sandbox that has expired uses its image until it is swept.
    super::sweep(settings)?;
    Index::new(&settings.home).all()?.into_iter().map(|entry| describe(settings, entry)).collect()
}

fn describe(settings: &Settings, entry: Entry) -> io::Result<ImageInfo> {
    let catalog = Catalog::snapshots(&settings.home);
    let id = entry.layers.last().map(|name| catalog.id_of(name)).transpose()?.flatten();
    let top = id.map(|id| catalog.hold(&id)).transpose()?.flatten();
    let (mut in_use, mut separate_users) = (false, false);
    if let Some(top) = top {
        in_use = top.is_used()?;
        separate_users = ImageSettings::ids_in(&top.slot.path)?.others.is_some();
    }
    Ok(ImageInfo { name: entry.name, id: entry.id, bytes: entry.bytes, in_use, separate_users })
}

/// Takes the names from the layers of no image or template. Each then goes with its last user.
fn sweep(settings: &Settings, index: &Index) -> io::Result<()> {
    let mut wanted: BTreeSet<_> = index.all()?.into_iter().flat_map(|it| it.layers).collect();
    wanted.extend(wanted_layers(&settings.home).map_err(io::Error::other)?);
    let catalog = Catalog::snapshots(&settings.home);
    for layer in catalog.list(LAYER_PREFIX)?.into_iter().filter(|it| !wanted.contains(&it.name)) {
        catalog.hold_alone(&layer.id)?.map_or(Ok(()), |layer| catalog.withdraw(layer))?;
    }
    index.tidy().and_then(|()| catalog.sweep())
}

fn full_name(reference: &Reference) -> String {
    format!("oci://{}", reference.whole())
}

fn not_here(name: &str) -> Failure {
    let message = format!("there is no image {name} here; `sandplug image list` shows them");
    Failure::new(FailureKind::NotFound, "image.not-found", message)
}
