//! Creating a sandbox, so that a create that fails or is given up leaves nothing.

use std::sync::Arc;

use sandplug_init::{conversions::new_life, life::now};
use sandplug_sandbox::{Failure, FailureKind, Placeholder, Result, SandboxSpec, feature};
use tokio::runtime::Handle;

use crate::{
    container::{self, unenforceable},
    engine::Client,
    images::{self, Image},
    link::Link,
    liveness,
    record::Record,
    sandbox::DockerSandbox,
    settings::Settings,
    store::{random, unusable},
    volumes,
};

/// A new sandbox, which is destroyed if its creator has stopped waiting for it.
pub(crate) struct Unclaimed {
    sandbox: DockerSandbox,
    is_claimed: bool,
}

impl Unclaimed {
    pub(crate) fn claim(mut self) -> DockerSandbox {
        self.is_claimed = true;
        self.sandbox.clone()
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        // With no runtime, it is left to expire.
        if let (false, Ok(runtime)) = (self.is_claimed, Handle::try_current()) {
            let link = self.sandbox.link.clone();
            runtime.spawn(async move { liveness::remove(&link, link.take_turn().await?).await });
        }
    }
}

/// The record of a sandbox that starts from `image`.
pub(crate) async fn plan(settings: &Settings, spec: &SandboxSpec, image: Image) -> Result<Record> {
    let client = settings.engine.client().await?;
    let mut record = Record {
        engine: client.endpoint.address.clone(),
        created_at_millis: 0,
        template: spec.template.clone(),
        image,
        labels: spec.labels.clone(),
        env: spec.env.clone(),
        allow: Vec::new(),
        deny: Vec::new(),
        public_ports: spec.public_ports,
        port_token: String::new(),
        is_gvisor: false,
        cpus: processors(client, spec).await?,
        memory_mib: spec.size.memory_mib.or(spec.max_size.memory_mib),
        volumes: volumes::resolve(settings, &spec.volumes).await?,
        life: new_life(spec.lifetime, &spec.timers, spec.max_age),
    };
    record.set_network(&spec.network);
    // An engine that lacks a controller would only warn, and start the container with no cap.
    if record.memory_mib.is_some() && client.info().await?.memory_limit != Some(true) {
        return Err(unenforceable(feature::SANDBOX_MEMORY, "memory"));
    }
    if settings.max_processes.is_some() && client.info().await?.pids_limit != Some(true) {
        return Err(unenforceable("docker.max-processes", "pids"));
    }
    Ok(record)
}

async fn processors(client: &Client, spec: &SandboxSpec) -> Result<Option<u32>> {
    let Some(wanted) = spec.size.cpus.or(spec.max_size.cpus) else { return Ok(None) };
    let info = client.info().await?;
    if info.cpu_cfs_quota != Some(true) {
        return Err(unenforceable(feature::SANDBOX_CPUS, "cpu"));
    }
    let available = info.ncpu.and_then(|count| count.try_into().ok()).unwrap_or(1);
    if spec.size.cpus.is_some_and(|cpus| cpus > available) {
        let advice = format!("the container engine has only {available} processors");
        return Err(Failure::unsupported(feature::SANDBOX_CPUS, advice));
    }
    Ok(Some(wanted.min(available)))
}

/// `record` may be another sandbox's: what is particular to one is filled in.
pub(crate) async fn create(
    settings: &Arc<Settings>,
    mut record: Record,
    placeholders: Vec<Placeholder>,
) -> Result<Unclaimed> {
    (record.created_at_millis, record.port_token) = (now(), random::<16>()?);
    record.is_gvisor = settings.runtime.as_ref().is_some_and(|name| name.contains("runsc"));
    let sandbox = DockerSandbox::new(Link::to(settings, &random::<8>()?));
    // In a task of its own, since the engine would finish a request that was given up.
    let creating = tokio::spawn(async move {
        let mut new = Unclaimed { sandbox, is_claimed: false };
        let Err(failure) = start(&new.sandbox, &record, &placeholders).await else {
            return Ok(new);
        };
        new.is_claimed = true;
        let link = &new.sandbox.link;
        let _ = async { liveness::remove(link, link.take_turn().await?).await }.await;
        Err(failure)
    });
    creating.await.map_err(unusable)?
}

async fn start(
    sandbox: &DockerSandbox,
    record: &Record,
    placeholders: &[Placeholder],
) -> Result<()> {
    let (link, settings) = (&sandbox.link, sandbox.link.settings());
    let (client, turn) = (settings.engine.client().await?, link.take_turn().await?);
    turn.write(record).await?;
    turn.create_folder()?;
    if let Err(failure) = container::create(settings, link.id(), record).await {
        let is_missing = !images::exists(client, &record.image.id).await?;
        return Err(if is_missing { images::removed() } else { failure });
    }
    container::start(client, link.id(), record, true).await?;
    drop(turn);

    let life = link.life().await?;
    if life.events.last().is_some_and(|it| it.cause == sandplug_init::life::Cause::Crash) {
        let message = "the sandbox's init could not run in this container; try the default runtime";
        return Err(Failure::new(FailureKind::Unavailable, "docker.init", message));
    }
    sandbox.network.start(placeholders).await
}
