//! Snapshots and forks. A snapshot is a layer: a copy of what a sandbox has written, which lies
//! on the layers of that sandbox's template.
//!
//! A new sandbox shares the template's layers, and gets its own copy of the rest. An overlay could
//! share those too, but it can't rename a folder of a shared layer, and splits its hard links.

use std::{fs::File, io, process::Stdio, sync::Arc};

use futures::{StreamExt, stream};
use sandplug_sandbox::{
    Failure, FailureKind, ForkSpec, Result, Sandbox, Snapshots, Stored, Timers, async_trait,
    check_name, feature, templates::layered::LAYER_PREFIX,
};

use super::{
    blocking,
    catalog::{Catalog, LockedItem, record_use},
    conversions::new_life,
    durability::{is_durable, sync_disk},
    images::{self, ImageSettings},
    incremental::{self, LastSnapshot},
    launch::{self, Plan, as_bytes},
    link::Link,
    on_state, program,
    protocol::{HostIds, MAX_DEPTH, Merge, Task, Use},
    store::StateFolder,
};
use crate::provider::Settings;

/// Each layer slows a start and every lookup, so a snapshot that would have more merges them.
const MAX_LAYERS: usize = 16;
const FORKS_AT_ONCE: usize = 8;

pub(super) struct LocalSnapshots(pub(super) Arc<Settings>);

#[async_trait]
impl Snapshots for LocalSnapshots {
    async fn create(&self, sandbox: &str, name: &str, memory: Option<bool>) -> Result<Stored> {
        check_name(name)?;
        refuse_memory(memory)?;
        let (source, _) = super::find(&self.0, sandbox).await?;
        let (catalog, wanted) = (self.catalog(), name.to_owned());
        if on_state(move || catalog.id_of(&wanted)).await?.is_some() {
            return Err(name_taken(name));
        }
        let layer = self.capture(&source, name).await?;
        let is_lasting = is_durable(&source.slot) || name.starts_with(LAYER_PREFIX);
        let published = self.publish(&layer, is_lasting).await;
        if published.is_ok() {
            incremental::make_last(&layer, &source.slot);
        }
        self.release(layer).await;
        published.map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => name_taken(name),
            _ => copy_failure(&error),
        })
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Stored>> {
        let (catalog, prefix) = (self.catalog(), prefix.to_owned());
        on_state(move || catalog.list(&prefix)).await
    }

    async fn delete(&self, id: &str) -> Result<()> {
        let (catalog, id) = (self.catalog(), id.to_owned());
        on_state(move || catalog.hold_alone(&id)?.map_or(Ok(()), |item| catalog.withdraw(item)))
            .await
    }

    async fn fork(&self, sandbox: &str, spec: &ForkSpec) -> Result<Vec<Result<Arc<dyn Sandbox>>>> {
        spec.check()?;
        refuse_memory(spec.memory)?;
        let (source, _) = super::find(&self.0, sandbox).await?;
        let (record, caps) = (source.record()?, source.caps()?);
        let layer = Arc::new(self.capture(&source, "").await?);
        let starting = stream::iter(0..spec.count).map(|_| {
            let life = new_life(spec.lifetime, &Timers::default(), spec.max_age);
            let (record, snapshot) = (record.clone(), Some(Arc::clone(&layer)));
            let plan =
                Plan { record, caps, life, durable: spec.durable, snapshot, volumes: Vec::new() };
            async { launch::create(&self.0, plan).await?.connect(&[]).await }
        });
        // None is claimed before all have started, so that giving up leaves none.
        let forks: Vec<_> = starting.buffered(FORKS_AT_ONCE).collect().await;
        if let Some(layer) = Arc::into_inner(layer) {
            self.release(layer).await;
        }
        Ok(forks.into_iter().map(|fork| Ok(Arc::new(fork?.claim()) as _)).collect())
    }
}

impl LocalSnapshots {
    fn catalog(&self) -> Catalog {
        Catalog::snapshots(&self.0.home)
    }

    /// Copies a sandbox into a new layer, while its processes are held still.
    async fn capture(&self, source: &Link, name: &str) -> Result<LockedItem> {
        let (catalog, slot) = (self.catalog(), Arc::clone(&source.slot));
        let (layers, wanted) = (source.record()?.layers, name.to_owned());
        let (kept, copying) =
            on_state(move || Ok(plan_copy(&catalog, &slot, layers, &wanted))).await?;

        let stillness = source.order(Use::Hold).await?.into_lease()?;
        let (catalog, name, source) = (self.catalog(), name.to_owned(), Arc::clone(&source.slot));
        let drafting = blocking(move || {
            let layer = catalog.draft(&name, kept)?;
            let filled = match copying {
                Copying::Incremental(last) => incremental::fill(&layer, &source, last),
                Copying::Whole { merged } => fill(&catalog, &layer, &source, &merged),
            };
            Ok((filled, layer))
        });
        let (filled, layer) = drafting.await.map_err(|error| copy_failure(&error))?;
        // If the source was stopped or destroyed meanwhile, the copy may lack anything.
        let whole = stillness.check().await;
        drop(stillness);
        if let Err(failure) = whole.and_then(|()| filled.map_err(|error| copy_failure(&error))) {
            self.release(layer).await;
            return Err(failure);
        }
        Ok(layer)
    }

    /// One that `is_lasting` is on the disk before it has a name, so that it is never found damaged.
    async fn publish(&self, layer: &LockedItem, is_lasting: bool) -> io::Result<Stored> {
        let (catalog, folder) = (self.catalog(), layer.slot.path.clone());
        if is_lasting {
            blocking(move || sync_disk(&folder)).await?;
        }
        // With no wait after it, so that a caller who has given up gets no snapshot.
        let stored = catalog.publish(layer)?;
        if is_lasting { catalog.sync_names().map(|()| stored) } else { Ok(stored) }
    }

    async fn release(&self, layer: LockedItem) {
        let catalog = self.catalog();
        // What this leaves, the next sweep removes.
        let _ = blocking(move || catalog.release(layer)).await;
    }
}

/// How a new layer gets a sandbox's files.
enum Copying {
    /// Only what has changed since the last snapshot, if there is one to add to.
    Incremental(Option<LastSnapshot>),
    /// All of them, and those of the `merged` layers below it.
    Whole { merged: Vec<String> },
}

/// Returns those of the sandbox's `layers` that the new one will lie on, and how to fill it.
fn plan_copy(
    catalog: &Catalog,
    sandbox: &StateFolder,
    mut layers: Vec<String>,
    name: &str,
) -> (Vec<String>, Copying) {
    // An image's layers are never merged, however many they are.
    let above_image = image_in(catalog, &layers).map_or(layers.len(), |(at, _)| at);
    let kept = layers.split_off(if above_image < MAX_LAYERS { 0 } else { above_image });
    // A fork's layer serves once, and a template's is mounted as it is. A sandbox from 0.1.0
    // may lie on snapshots, which a restore merges by the rules of an overlay.
    let is_incremental = !name.is_empty()
        && !is_shared(name)
        && layers.is_empty()
        && kept.first().is_none_or(|id| catalog.name_of(id).is_ok_and(|it| is_shared(&it)))
        && incremental::is_possible_in(sandbox);
    if is_incremental {
        (kept, Copying::Incremental(LastSnapshot::of(catalog, sandbox)))
    } else {
        (kept, Copying::Whole { merged: layers })
    }
}

fn fill(
    catalog: &Catalog,
    layer: &LockedItem,
    source: &StateFolder,
    merged: &[String],
) -> io::Result<()> {
    let mut sources = vec![source.clone()];
    for id in merged {
        sources.push(catalog.slot(id)?);
    }
    merge(ImageSettings::ids_in(&source.path)?, &sources, false, &layer.slot, &layer.lock)
}

/// Whether the layer with this name is a template's or an image's, which sandboxes mount.
fn is_shared(name: &str) -> bool {
    [LAYER_PREFIX, images::LAYER_PREFIX].iter().any(|prefix| name.starts_with(prefix))
}

/// The last layer of the image among `layers`, with its place there.
fn image_in(catalog: &Catalog, layers: &[String]) -> Option<(usize, StateFolder)> {
    let slots = layers.iter().enumerate().filter_map(|(at, id)| Some((at, catalog.slot(id).ok()?)));
    slots.into_iter().find(|(_, slot)| ImageSettings::is_in(&slot.path))
}

/// Gives a new sandbox the files of a snapshot. Returns the layers that it shares, topmost first.
pub(super) fn restore(
    catalog: &Catalog,
    snapshot: &LockedItem,
    sandbox: &StateFolder,
    lock: &File,
) -> io::Result<Vec<String>> {
    let (mut copied, mut shared) = (Vec::new(), Vec::new());
    let earlier = incremental::earlier_of(snapshot)?;
    for id in [&snapshot.tag.id].into_iter().chain(&earlier).chain(&snapshot.tag.below) {
        if shared.is_empty() && !is_shared(&catalog.name_of(id)?) {
            copied.push(catalog.slot(id)?);
        } else {
            shared.push(id.clone());
        }
    }
    if let Some(top) = shared.first() {
        record_use(&catalog.slot(top)?, sandbox)?;
    }
    if let Some((_, layer)) = image_in(catalog, &shared) {
        ImageSettings::pass_on(&layer.path, &sandbox.path)?;
    }
    if !copied.is_empty() {
        merge(ImageSettings::ids_in(&sandbox.path)?, &copied, !earlier.is_empty(), sandbox, lock)?;
    }
    Ok(shared)
}

/// `sources` are topmost first. The copier holds the lock of `target`.
fn merge(
    ids: HostIds,
    sources: &[StateFolder],
    is_incremental: bool,
    target: &StateFolder,
    lock: &File,
) -> io::Result<()> {
    let sources = sources.iter().map(|source| as_bytes(&source.path)).collect();
    let task = Task::Merge { order: Merge { ids, sources, is_incremental } };
    program::finish(&task, &target.path, lock.try_clone()?, Stdio::null())
}

fn refuse_memory(memory: Option<bool>) -> Result<()> {
    if memory == Some(true) {
        let advice = "local snapshots and forks hold files only, so do not ask for memory";
        return Err(Failure::unsupported(feature::SNAPSHOTS_MEMORY, advice));
    }
    Ok(())
}

fn name_taken(name: &str) -> Failure {
    let message = format!("there is already a snapshot `{name}`; delete it, or use another name");
    Failure::new(FailureKind::Conflict, "snapshot.exists", message)
}

pub(super) fn copy_failure(error: &io::Error) -> Failure {
    match error.raw_os_error() {
        Some(libc::ENOSPC | libc::EDQUOT) => {
            let message = "the disk has no room for a copy of the sandbox; delete some snapshots";
            Failure::new(FailureKind::Limit, "snapshot.disk-full", message)
        }
        Some(libc::ELOOP) => {
            let message =
                format!("the sandbox has folders more than {MAX_DEPTH} deep; remove them");
            Failure::new(FailureKind::Limit, "snapshot.too-deep", message)
        }
        _ => {
            let message = format!("cannot copy the sandbox's files: {error}");
            Failure::new(FailureKind::Failed, "snapshot.failed", message)
        }
    }
}
