//! The provider on Linux: creating, finding and listing sandboxes.

mod base;
#[path = "../../init/codec.rs"]
mod codec;
mod diagnosis;
mod erase;
mod files;
mod launch;
mod link;
mod namespace;
mod network;
mod processes;
#[path = "../../init/protocol.rs"]
mod protocol;
mod record;
mod sandbox;
mod seccomp;
mod store;

use std::{io, sync::Arc};

use sandplug_sandbox::{Failure, FailureKind, Result, Sandbox, SandboxInfo, SandboxSpec, feature};

pub(crate) use self::diagnosis::doctor;
use self::{launch::Refusal, link::Link, sandbox::LocalSandbox, store::Store};
use crate::provider::Settings;

pub(crate) const FEATURES: &[&str] = &[
    feature::PROCESSES,
    feature::PROCESSES_USER,
    feature::TERMINALS,
    feature::FILES,
    feature::FILES_USER,
    feature::FILES_WATCH,
    feature::SANDBOX_CPUS,
    feature::SANDBOX_NETWORK,
    feature::PORTS,
];

const TEMPLATE: &str = "base";

pub(crate) async fn create(
    settings: &Arc<Settings>,
    spec: &SandboxSpec,
) -> Result<Arc<dyn Sandbox>> {
    refuse_unsupported(spec)?;
    let processors = launch::choose_processors(spec)?;
    let sandbox = start(settings, spec, processors).await?;
    if let Err(failure) = sandbox.network.sandbox_runs().await {
        return sandbox.destroy().await.and(Err(failure));
    }
    Ok(Arc::new(sandbox))
}

async fn start(
    settings: &Arc<Settings>,
    spec: &SandboxSpec,
    processors: Vec<u32>,
) -> Result<LocalSandbox, Refusal> {
    let (settings, spec) = (Arc::clone(settings), spec.clone());
    let launched =
        tokio::task::spawn_blocking(move || launch::launch(&settings, &spec, processors));
    Ok(launched.await.map_err(|error| Refusal::new("start the init", error.into()))??.claim())
}

fn refuse_unsupported(spec: &SandboxSpec) -> Result<()> {
    if spec.template != TEMPLATE {
        let name = &spec.template;
        let message = format!("there is no template `{name:.128}`; local sandboxes have `base`");
        return Err(Failure::new(FailureKind::NotFound, "template.not-found", message));
    }
    let asked = [
        (feature::SANDBOX_MEMORY, spec.size.memory_mib.or(spec.max_size.memory_mib).is_some()),
        (feature::SANDBOX_DISK, spec.size.disk_mib.or(spec.max_size.disk_mib).is_some()),
    ];
    match asked.into_iter().find(|&(_, asked)| asked) {
        Some((name, _)) => Err(Failure::unsupported(name, "leave it out, or use another provider")),
        None => Ok(()),
    }
}

pub(crate) async fn open(settings: &Arc<Settings>, id: &str) -> Result<Arc<dyn Sandbox>> {
    match find(&Store::of(&settings.home), id).await? {
        Some((sandbox, _)) => {
            sandbox.network.sandbox_runs().await?;
            Ok(Arc::new(sandbox))
        }
        None => Err(Failure::no_such_sandbox(id)),
    }
}

pub(crate) async fn list(settings: &Arc<Settings>) -> Result<Vec<SandboxInfo>> {
    let store = Store::of(&settings.home);
    let sweeper = store.clone();
    let ids = blocking(move || sweeper.sweep()).await.map_err(|error| state_failure(&error))?;
    let mut sandboxes = Vec::new();
    for id in ids {
        match find(&store, &id).await {
            Ok(found) => sandboxes.extend(found.map(|(_, info)| info)),
            // Another version of Sandplug shares this home. Its sandboxes are its own.
            Err(failure) if failure.code() == link::OTHER_VERSION => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(sandboxes)
}

/// A sandbox that has not finished starting is not found, like one that has ended.
async fn find(store: &Store, id: &str) -> Result<Option<(LocalSandbox, SandboxInfo)>> {
    let Some(slot) = store.slot(id) else { return Ok(None) };
    let folder = match slot.open() {
        Ok(folder) => folder,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(state_failure(&error)),
    };
    match Link::discover(id, folder).await {
        Ok((link, description)) => {
            let info = sandbox::info(id, &description);
            Ok(Some((LocalSandbox::new(slot, link, description.env), info)))
        }
        Err(failure) if failure.kind() == FailureKind::Gone => Ok(None),
        Err(failure) => Err(failure),
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn state_failure(error: &io::Error) -> Failure {
    let message = format!("cannot use the sandboxes' state folder: {error}; run `sandplug doctor`");
    Failure::new(FailureKind::Unavailable, "local.state", message)
}
