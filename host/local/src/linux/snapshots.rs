//! Snapshots and forks. A snapshot is a copy of what a sandbox has written, which
//! new sandboxes take as a lower layer, together with the layers that it lay on.

use std::{io, process::Stdio, sync::Arc};

use futures::{StreamExt, stream};
use sandplug_sandbox::{
    Failure, FailureKind, ForkSpec, Result, Sandbox, Snapshots, Stored, Timers, async_trait,
    check_name, feature,
};

use super::{
    blocking,
    catalog::{Catalog, LockedItem, record_use},
    launch::{self, Plan, as_bytes},
    lifecycle::new_life,
    link::{Link, unexpected},
    on_state, program,
    protocol::{MAX_DEPTH, Merge, Reply, Task, Use},
    store::{StateFolder, host_id},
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
        // Not in the blocking task, so that a caller who has given up gets no snapshot.
        let published = self.catalog().publish(&layer);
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
        let record = source.record()?;
        let layer = Arc::new(self.capture(&source, "").await?);
        let starting = stream::iter(0..spec.count).map(|_| {
            let life = new_life(spec.lifetime, &Timers::default(), spec.max_age);
            let (record, snapshot) = (record.clone(), Some(Arc::clone(&layer)));
            let plan = Plan { record, life, snapshot, volumes: Vec::new() };
            async { launch::create(&self.0, plan).await?.connect().await }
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
        let layers = source.record()?.layers;
        let (kept, merged) =
            if layers.len() < MAX_LAYERS { (layers, Vec::new()) } else { (Vec::new(), layers) };
        let stillness = source.order(Use::Hold).await?.into_lease()?;
        let (catalog, name, source) = (self.catalog(), name.to_owned(), Arc::clone(&source.slot));
        let drafting = blocking(move || {
            let layer = catalog.draft(&name, kept)?;
            Ok((fill(&catalog, &layer, &source, &merged), layer))
        });
        let (filled, layer) = drafting.await.map_err(|error| copy_failure(&error))?;
        // If the source was stopped or destroyed meanwhile, the copy may lack anything.
        let whole = stillness.check().await;
        drop(stillness);
        let outcome = whole.and_then(|()| match filled.map_err(|error| copy_failure(&error))? {
            Reply::Done => Ok(()),
            Reply::Failed { errno, .. } => Err(copy_failure(&io::Error::from_raw_os_error(errno))),
            other => Err(unexpected(other)),
        });
        if let Err(failure) = outcome {
            self.release(layer).await;
            return Err(failure);
        }
        Ok(layer)
    }

    async fn release(&self, layer: LockedItem) {
        let catalog = self.catalog();
        // What this leaves, the next sweep removes.
        let _ = blocking(move || catalog.release(layer)).await;
    }
}

fn fill(
    catalog: &Catalog,
    layer: &LockedItem,
    source: &StateFolder,
    merged: &[String],
) -> io::Result<Reply> {
    if let Some(below) = layer.tag.below.first() {
        record_use(&catalog.slot(below)?, &layer.slot)?;
    }
    let mut sources = vec![as_bytes(&source.path)];
    for id in merged {
        sources.push(as_bytes(&catalog.slot(id)?.path));
    }
    let task = Task::Merge { order: Merge { host_id: host_id(), sources } };
    Ok(program::run(&task, &layer.slot, layer.lock.try_clone()?, Stdio::null())?.0)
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

fn copy_failure(error: &io::Error) -> Failure {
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
