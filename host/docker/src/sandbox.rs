//! A handle to one sandbox.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sandplug_init::{
    commands::{self, Init},
    conversions::{self, lifetime_millis, log_entries},
    life::Phase,
    metrics::measure,
    protocol::{FILES_COMMAND, Request, Use},
};
use sandplug_sandbox::{
    Attachment, Command, Desktop, Egress, Failure, FailureKind, Files, Interpreter, Labels,
    Lifecycle, LogEntry, Metrics, Ports, ProcessInfo, Processes, Result, Sandbox, SandboxInfo,
    Telemetry, async_trait, check_env, check_labels, desktop::X11, interpreter::Kernels,
};

use crate::{
    files::DockerFiles, link::Link, liveness, network::Networking, record::Record,
    settings::Settings,
};

#[derive(Clone)]
pub(crate) struct DockerSandbox {
    pub(crate) link: Link,
    pub(crate) network: Arc<Networking>,
}

impl DockerSandbox {
    pub(crate) fn new(link: Link) -> Self {
        Self { network: Arc::new(Networking::new(link.clone())), link }
    }
}

/// To whoever has no handle yet, one that has just ended is like one that never was.
pub(crate) async fn find(settings: &Arc<Settings>, id: &str) -> Result<Link> {
    Record::store(&settings.home).read(id)?.ok_or_else(|| Failure::no_such_sandbox(id))?;
    let link = Link::to(settings, id);
    match link.life().await {
        Err(failure) if failure.kind() == FailureKind::Gone => Err(Failure::no_such_sandbox(id)),
        outcome => outcome.map(|_| link),
    }
}

pub(crate) async fn info(link: &Link) -> Result<SandboxInfo> {
    let (life, record) = (link.life().await?, link.record()?);
    let mut info = conversions::info(link.id(), &record.template, record.created_at_millis, &life);
    (info.labels, info.public_ports) = (record.labels, record.public_ports);
    (info.size.cpus, info.size.memory_mib) = (record.cpus, record.memory_mib);
    Ok(info)
}

#[async_trait]
impl Sandbox for DockerSandbox {
    fn id(&self) -> &str {
        self.link.id()
    }

    async fn info(&self) -> Result<SandboxInfo> {
        info(&self.link).await
    }

    async fn set_lifetime(&self, lifetime: Duration) -> Result<()> {
        self.link.order(Request::ExpireIn { millis: lifetime_millis(lifetime)? }).await?;
        self.link.save_life().await
    }

    async fn destroy(&self) -> Result<()> {
        liveness::remove(&self.link, self.link.take_turn().await?).await
    }

    async fn set_labels(&self, labels: &Labels) -> Result<()> {
        check_labels(labels)?;
        let change = self.link.change_record(|record| {
            record.labels.clone_from(labels);
            Ok(())
        });
        change.await
    }

    async fn update_env(&self, changes: &BTreeMap<String, Option<String>>) -> Result<()> {
        let change = self.link.change_record(|record| {
            for (name, value) in changes.clone() {
                match value {
                    Some(value) => record.env.insert(name, value),
                    None => record.env.remove(&name),
                };
            }
            check_env(&record.env)
        });
        change.await
    }

    fn lifecycle(&self) -> Result<&dyn Lifecycle> {
        Ok(self)
    }

    fn egress(&self) -> Result<&dyn Egress> {
        Ok(&**self.network)
    }

    fn ports(&self) -> Result<&dyn Ports> {
        Ok(&**self.network)
    }

    fn telemetry(&self) -> Result<&dyn Telemetry> {
        Ok(self)
    }

    fn processes(&self) -> Result<&dyn Processes> {
        Ok(self)
    }

    fn interpreter(&self) -> Result<Arc<dyn Interpreter>> {
        Ok(Arc::new(Kernels::new(Arc::new(self.clone()))))
    }

    fn desktop(&self) -> Result<Arc<dyn Desktop>> {
        Ok(Arc::new(X11::new(Arc::new(self.clone()))))
    }

    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        Ok(Arc::new(DockerFiles::new(Arc::new(self.clone()), user)))
    }
}

#[async_trait]
impl Processes for DockerSandbox {
    async fn start(&self, command: &Command) -> Result<Attachment> {
        // File calls need no network, and setting that up makes file calls.
        let is_file_call = command.argv() == FILES_COMMAND;
        let network = if is_file_call { Vec::new() } else { self.network.variables().await? };
        let record = self.link.record()?;
        let own = network.iter().map(|(name, value)| (name, value)).chain(&record.env);
        let start = commands::describe(command, None, &record.image.env, own);
        let request = Use::StartAsUser { command: start, name: commands::user_of(command).into() };
        commands::start(&self.link, command, request).await
    }

    async fn connect(&self, id: &str) -> Result<Attachment> {
        commands::connect(&self.link, id).await
    }

    async fn list(&self) -> Result<Vec<ProcessInfo>> {
        let mut processes = commands::list(&self.link).await?;
        processes.retain(|process| process.argv != FILES_COMMAND);
        Ok(processes)
    }

    async fn is_idle(&self) -> Result<bool> {
        commands::is_idle(&self.link).await
    }

    async fn kill(&self, id: &str) -> Result<()> {
        commands::kill(&self.link, id).await
    }
}

#[async_trait]
impl Telemetry for DockerSandbox {
    async fn metrics(&self) -> Result<Option<Metrics>> {
        if self.link.life().await?.phase == Phase::Stopped {
            return Ok(None);
        }
        let record = self.link.record()?;
        let engine = self.link.settings().engine.client().await?.info().await?;
        let cpus = record.cpus.or_else(|| engine.ncpu?.try_into().ok()).unwrap_or(1);
        let memory = record.memory_bytes().or_else(|| engine.mem_total?.try_into().ok());
        measure(&self.link, cpus.max(1), memory.unwrap_or(u64::MAX)).await.map(Some)
    }

    async fn logs(&self, since: SystemTime, limit: u32) -> Result<Vec<LogEntry>> {
        Ok(log_entries(&self.link.life().await?, since, limit))
    }
}
