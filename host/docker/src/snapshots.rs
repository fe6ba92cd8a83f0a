//! Snapshots and forks. A snapshot is an image that the engine commits from a container.

use std::sync::Arc;

use bollard::{
    models::ContainerConfig,
    query_parameters::{CommitContainerOptions, RemoveImageOptions},
};
use futures::{StreamExt, stream};
use sandplug_init::{commands::Init, conversions::new_life, protocol::Use};
use sandplug_sandbox::{
    Failure, FailureKind, ForkSpec, Result, Sandbox, Snapshots, Stored, Timers, async_trait,
    check_name, feature,
};
use serde::{Deserialize, Serialize};

use crate::{
    container, create,
    engine::unless_missing,
    images::{self, COPY_TIME, Image},
    link::Link,
    record::Record,
    sandbox,
    settings::Settings,
    store::{Store, Turn, random, unusable},
};

const REPOSITORY: &str = "localhost/sandplug-snapshot";
/// Engines allow about 125. A snapshot that would have more than this is made flat.
const MAX_LAYERS: usize = 100;
const FORKS_AT_ONCE: usize = 4;

pub(crate) struct DockerSnapshots(pub(crate) Arc<Settings>);

/// Kept under its id, which is also its image's tag.
#[derive(Serialize, Deserialize)]
struct Snapshot {
    /// The address of its engine.
    engine: String,
    /// None while it is being made, and from its deletion until no container needs its image.
    named: Option<(String, Image)>,
}

/// An image that no sweep removes while this lasts.
struct Capture {
    id: String,
    image: Image,
    turn: Turn<Snapshot>,
}

fn store(settings: &Settings) -> Store<Snapshot> {
    Store::new(&settings.home, "snapshots")
}

#[async_trait]
impl Snapshots for DockerSnapshots {
    async fn create(&self, sandbox: &str, name: &str, memory: Option<bool>) -> Result<Stored> {
        check_name(name)?;
        refuse_memory(memory)?;
        let source = sandbox::find(&self.0, sandbox).await?;
        let _name = Store::<()>::new(&self.0.home, "snapshot-names").take_turn(name).await?;
        if self.list(name).await?.iter().any(|other| other.name == name) {
            let fix = "delete it, or use another name";
            let message = format!("there is already a snapshot `{name}`; {fix}");
            return Err(Failure::new(FailureKind::Conflict, "snapshot.exists", message));
        }
        let Capture { id, image, turn } = capture(&source).await?;
        let engine = source.record()?.engine;
        turn.write(&Snapshot { engine, named: Some((name.into(), image)) }).await?;
        Ok(Stored::new(id, name))
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let all = store(&self.0).all()?.into_iter();
        let named = all.filter_map(|(id, snapshot)| Some(Stored::new(id, snapshot.named?.0)));
        Ok(named.filter(|stored| stored.name.starts_with(prefix)).collect())
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let store = store(&self.0);
        let Some(snapshot) = store.read(id)? else { return Ok(()) };
        store.take_turn(id).await?.write(&Snapshot { named: None, ..snapshot }).await?;
        sweep(&self.0).await;
        Ok(())
    }

    async fn fork(&self, sandbox: &str, spec: &ForkSpec) -> Result<Vec<Result<Arc<dyn Sandbox>>>> {
        spec.check()?;
        refuse_memory(spec.memory)?;
        let source = sandbox::find(&self.0, sandbox).await?;
        let (record, capture) = (source.record()?, capture(&source).await?);
        let starting = stream::iter(0..spec.count).map(|_| {
            let life = new_life(spec.lifetime, &Timers::default(), spec.max_age);
            let (image, volumes) = (capture.image.clone(), Vec::new());
            create::create(&self.0, Record { image, volumes, life, ..record.clone() }, Vec::new())
        });
        // None is claimed before all have started, so that giving up leaves none.
        let forks: Vec<_> = starting.buffered(FORKS_AT_ONCE).collect().await;
        Ok(forks.into_iter().map(|fork| Ok(Arc::new(fork?.claim()) as _)).collect())
    }
}

/// The image of a snapshot.
pub(crate) fn image(settings: &Settings, id: &str) -> Result<Image> {
    let named = store(settings).read(id)?.and_then(|snapshot| snapshot.named);
    named.map(|(_, image)| image).ok_or_else(|| Failure::no_such_snapshot(id))
}

/// In a task of its own, since the engine would finish a commit that was given up.
async fn capture(source: &Link) -> Result<Capture> {
    let source = source.clone();
    let capturing = tokio::spawn(async move {
        let captured = commit(&source).await;
        if captured.is_err() {
            sweep(source.settings()).await;
        }
        captured
    });
    capturing.await.map_err(unusable)?
}

/// Copies a sandbox while its processes are held still, which a rootless engine often can't do.
async fn commit(source: &Link) -> Result<Capture> {
    let (settings, record, id) = (source.settings(), source.record()?, random::<8>()?);
    let (client, name) = (settings.engine.client().await?, container::name(source.id()));
    let turn = store(settings).take_turn(&id).await?;
    turn.write(&Snapshot { engine: record.engine, named: None }).await?;

    let stillness = source.order(Use::Hold.into()).await?;
    let layers = if record.image.layers < MAX_LAYERS { record.image.layers + 1 } else { 1 };
    let copied = if layers == 1 {
        images::flatten(settings, &name, REPOSITORY, &id).await
    } else {
        let options = CommitContainerOptions {
            container: Some(name),
            repo: Some(REPOSITORY.into()),
            tag: Some(id.clone()),
            pause: false,
            ..Default::default()
        };
        let api = client.api.clone().with_timeout(COPY_TIME);
        let committed = api.commit_container(options, ContainerConfig::default()).await;
        committed.map(drop).map_err(client.cannot("copy a container"))
    };
    // If the source was stopped or destroyed meanwhile, the copy may lack anything.
    stillness.end().await.and(copied)?;

    let found = images::inspect(client, &format!("{REPOSITORY}:{id}")).await?;
    let image_id = found.and_then(|image| image.id).ok_or_else(images::removed)?;
    let image = Image { id: image_id, env: record.image.env, layers, has_user: true };
    Ok(Capture { id, image, turn })
}

/// Removes the images that have no name, and that nothing needs. What fails is tried again later.
pub(crate) async fn sweep(settings: &Settings) {
    let (store, Ok(client)) = (store(settings), settings.engine.client().await) else { return };
    let is_unnamed = |it: &Snapshot| it.named.is_none() && it.engine == client.endpoint.address;
    let remove = async |id: &str| {
        let turn = store.try_turn(id)?;
        store.read(id).ok()?.filter(is_unnamed)?;
        if let Some(image) = images::inspect(client, &format!("{REPOSITORY}:{id}")).await.ok()? {
            let image = image.id?;
            let records = Record::store(&settings.home).all().ok()?;
            records.iter().all(|(_, record)| record.image.id != image).then_some(())?;
            // By its id, so that the engine refuses while another image lies on it. Never by force,
            // with which Podman removes its containers too.
            let options = RemoveImageOptions { noprune: true, ..Default::default() };
            unless_missing(client.api.remove_image(&image, Some(options), None).await).ok()?;
        }
        turn.remove().ok()
    };
    let mut has_removed = true;
    while std::mem::take(&mut has_removed) {
        for (id, snapshot) in store.all().unwrap_or_default() {
            has_removed |= is_unnamed(&snapshot) && remove(&id).await.is_some();
        }
    }
}

fn refuse_memory(memory: Option<bool>) -> Result<()> {
    if memory == Some(true) {
        let advice = "snapshots and forks of containers hold files only, so do not ask for memory";
        return Err(Failure::unsupported(feature::SNAPSHOTS_MEMORY, advice));
    }
    Ok(())
}
