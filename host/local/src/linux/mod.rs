//! The provider on Linux: creating, finding and listing sandboxes.

mod base;
mod caps;
mod catalog;
mod child;
mod diagnosis;
mod durability;
mod erase;
mod files;
mod hidden;
mod ids;
pub(crate) mod images;
mod incremental;
mod launch;
mod lifecycle;
mod link;
mod liveness;
mod network;
mod processes;
mod processors;
mod program;
mod record;
mod sandbox;
mod snapshots;
mod socket;
mod store;
mod telemetry;
mod users;
mod volumes;

use std::{
    io,
    sync::{Arc, atomic::Ordering},
};

use sandplug_init::{codec, conversions, life, protocol, seccomp};
use sandplug_sandbox::{
    Failure, FailureKind, Result, Sandbox, SandboxInfo, SandboxSpec, Snapshots, Volumes, feature,
};

pub(crate) use self::diagnosis::doctor;
use self::{
    caps::SizeCaps,
    catalog::Catalog,
    launch::Plan,
    life::{Life, Phase},
    link::Link,
    record::Record,
    sandbox::LocalSandbox,
    snapshots::LocalSnapshots,
    store::{StateFolder, Store},
    volumes::LocalVolumes,
};
use crate::provider::Settings;

const FEATURES: &[&str] = &[
    feature::PROCESSES,
    feature::PROCESSES_USER,
    feature::SESSIONS,
    feature::INTERPRETER,
    feature::TERMINALS,
    feature::FILES,
    feature::FILES_USER,
    feature::FILES_WATCH,
    feature::SANDBOX_CPUS,
    feature::SANDBOX_MEMORY,
    feature::SANDBOX_DISK,
    feature::SANDBOX_MAX_DISK,
    feature::SANDBOX_NETWORK,
    feature::NETWORK_LOG,
    feature::OUTBOUND_PLACEHOLDERS,
    feature::SANDBOX_RELABEL,
    feature::SANDBOX_UPDATE_ENV,
    feature::LIFECYCLE,
    feature::LIFECYCLE_CHANGE,
    feature::LIFECYCLE_IDLE,
    feature::LIFECYCLE_RETENTION,
    feature::LIFECYCLE_WAKE,
    feature::SNAPSHOTS,
    feature::FORKS_WITHOUT_MEMORY,
    feature::VOLUMES,
    feature::VOLUMES_FILES,
    feature::VOLUMES_PAUSE,
    feature::PORTS,
    feature::TELEMETRY,
    feature::TEMPLATES,
    feature::TEMPLATES_IMAGES,
    feature::TEMPLATES_NESTED,
    feature::TEMPLATES_READY,
    feature::DESKTOP,
    feature::DESKTOP_HOLD,
    feature::DESKTOP_STREAM,
];

pub(crate) fn supports(name: &str) -> bool {
    FEATURES.contains(&name) || (name == feature::SEPARATE_USERS && ids::range().is_some())
}

/// What is kept apart from any sandbox.
pub(crate) struct Storage {
    snapshots: LocalSnapshots,
    volumes: LocalVolumes,
}

#[expect(clippy::unnecessary_wraps, reason = "other systems have neither")]
impl Storage {
    pub(crate) fn new(settings: &Arc<Settings>) -> Self {
        let snapshots = LocalSnapshots(Arc::clone(settings));
        Self { snapshots, volumes: LocalVolumes(Arc::clone(settings)) }
    }

    pub(crate) fn snapshots(&self) -> Result<&dyn Snapshots> {
        Ok(&self.snapshots)
    }

    pub(crate) fn volumes(&self) -> Result<&dyn Volumes> {
        Ok(&self.volumes)
    }
}

pub(crate) async fn create(
    settings: &Arc<Settings>,
    spec: &SandboxSpec,
) -> Result<Arc<dyn Sandbox>> {
    let mut plan = plan(settings, spec, processors::count(spec)?);
    if let Some(id) = &spec.snapshot {
        let (catalog, wanted) = (Catalog::snapshots(&settings.home), id.clone());
        let snapshot = on_state(move || catalog.hold(&wanted)).await?;
        plan.snapshot = Some(Arc::new(snapshot.ok_or_else(|| Failure::no_such_snapshot(id))?));
    }
    for mount in &spec.volumes {
        let (catalog, name) = (Catalog::volumes(&settings.home), mount.volume.clone());
        let volume =
            on_state(move || catalog.id_of(&name)?.map_or(Ok(None), |id| catalog.hold(&id)));
        let volume = volume.await?.ok_or_else(|| Failure::no_such_volume(&mount.volume))?;
        plan.volumes.push((volume, mount.path.to_string()));
    }
    let created = launch::create(settings, plan).await?;
    Ok(Arc::new(created.connect(&spec.outbound.placeholders).await?.claim()))
}

/// Without the spec's snapshot and volumes.
fn plan(settings: &Settings, spec: &SandboxSpec, cpus: Option<u32>) -> Plan {
    let life = conversions::new_life(spec.lifetime, &spec.timers, spec.max_age);
    let durable = spec.durable || conversions::may_rest(&life);
    let record = Record::new(settings, spec, cpus);
    Plan { record, caps: SizeCaps::of(spec), life, durable, snapshot: None, volumes: Vec::new() }
}

pub(crate) async fn open(settings: &Arc<Settings>, id: &str) -> Result<Arc<dyn Sandbox>> {
    let (link, life) = find(settings, id).await?;
    let sandbox = LocalSandbox::new(Arc::clone(settings), link);
    if life.phase != Phase::Stopped {
        // One with no network can still be stopped or destroyed. Its next command tries again.
        let _ = sandbox.network.sandbox_runs().await;
    }
    Ok(Arc::new(sandbox))
}

pub(crate) async fn list(settings: &Arc<Settings>) -> Result<Vec<SandboxInfo>> {
    let settings = Arc::clone(settings);
    let mut sandboxes = Vec::new();
    for link in on_state(move || sweep(&settings)).await?.into_iter().map(Link::new) {
        match link.life().await.and_then(|life| sandbox::info(&link, &life)) {
            Ok(info) => sandboxes.push(info),
            Err(failure) if failure.kind() == FailureKind::Gone => {}
            // One that cannot be read must not hide the others. Opening it says why.
            Err(failure) if matches!(failure.code(), link::OTHER_VERSION | link::DAMAGED) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(sandboxes)
}

pub(crate) async fn flush(settings: &Arc<Settings>) -> Result<()> {
    let state = settings.home.state().to_owned();
    on_state(move || durability::sync_disk(&state)).await
}

async fn find(settings: &Settings, id: &str) -> Result<(Link, Life)> {
    let slot = Store::sandboxes(&settings.home).slot(id);
    let link = Link::new(slot.ok_or_else(|| Failure::no_such_sandbox(id))?);
    let life = link.life().await.map_err(|failure| missing_if_gone(failure, id))?;
    Ok((link, life))
}

/// To whoever has no handle yet, one that has just ended is like one that never was.
fn missing_if_gone(failure: Failure, id: &str) -> Failure {
    if failure.kind() == FailureKind::Gone { Failure::no_such_sandbox(id) } else { failure }
}

/// Removes what has ended and what only that still used. Returns the sandboxes that are left.
fn sweep(settings: &Settings) -> io::Result<Vec<StateFolder>> {
    let sandboxes = liveness::sweep(&Store::sandboxes(&settings.home))?;
    Catalog::snapshots(&settings.home).sweep()?;
    Catalog::volumes(&settings.home).sweep()?;
    Ok(sandboxes)
}

/// Once a second at most, so that a create costs the same however much the home holds.
fn sweep_if_due(settings: &Settings) -> io::Result<()> {
    let second = life::now() / 1000;
    let is_due = settings.swept_in_second.swap(second, Ordering::Relaxed) != second;
    if is_due { sweep(settings).map(drop) } else { Ok(()) }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Runs work that blocks on the state folder.
async fn on_state<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    blocking(work).await.map_err(|error| state_failure(&error))
}

fn state_failure(error: &io::Error) -> Failure {
    let message = format!("cannot use the sandboxes' state folder: {error}; run `sandplug doctor`");
    Failure::new(FailureKind::Unavailable, "local.state", message)
}

/// Reads bytes as each kind of frame and packet, and as each kind of stored file.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    let _ = (codec::decode::<protocol::Reply>(bytes), codec::decode::<protocol::Request>(bytes));
    let _ = (codec::decode::<protocol::Task>(bytes), codec::from_stored::<Life>(bytes));
    let _ = codec::from_stored::<Record>(bytes)
        .map(|it| sandplug_sandbox::Network::parse(&it.allow, &it.deny));
    sandplug_network::fuzz(bytes);
}
