//! The provider.

use std::{fmt, sync::Arc};

use futures::{StreamExt, stream};
use sandplug_sandbox::{
    FailureKind, Home, Labels, Provider, Result, Sandbox, SandboxInfo, SandboxSpec, Snapshots,
    Templates, Volumes, async_trait, feature,
    templates::{Log, is_image, layered},
};

use crate::{
    DockerBuilder, images,
    link::Link,
    liveness,
    sandbox::{self, DockerSandbox},
    settings::Settings,
    snapshots::DockerSnapshots,
    volumes::DockerVolumes,
};

const LISTED_AT_ONCE: usize = 8;

const FEATURES: &[&str] = &[
    feature::PROCESSES,
    feature::PROCESSES_USER,
    feature::SEPARATE_USERS,
    feature::SESSIONS,
    feature::INTERPRETER,
    feature::TERMINALS,
    feature::FILES,
    feature::FILES_USER,
    feature::FILES_WATCH,
    feature::SANDBOX_CPUS,
    feature::SANDBOX_MEMORY,
    feature::SANDBOX_NETWORK,
    feature::NETWORK_LOG,
    feature::OUTBOUND_PLACEHOLDERS,
    feature::PORTS,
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
    feature::VOLUMES_PAUSE,
    feature::TEMPLATES,
    feature::TEMPLATES_IMAGES,
    feature::TEMPLATES_NESTED,
    feature::TEMPLATES_READY,
    feature::TELEMETRY,
    feature::DESKTOP,
    feature::DESKTOP_HOLD,
    feature::DESKTOP_STREAM,
];

/// Runs sandboxes as containers of Docker or Podman.
///
/// They outlive this value and this process, until they are destroyed or expire.
/// Any process with the same [`Home`] and the same engine finds them.
#[derive(Clone)]
pub struct Docker {
    pub(crate) settings: Arc<Settings>,
    snapshots: Arc<DockerSnapshots>,
    volumes: Arc<DockerVolumes>,
}

impl fmt::Debug for Docker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Docker").field("image", &self.settings.image).finish_non_exhaustive()
    }
}

impl Docker {
    /// A provider with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> DockerBuilder {
        DockerBuilder::default()
    }

    /// Names the engine and its version, or says why it can't be used.
    pub async fn ping_engine(&self) -> Result<String> {
        Ok(self.settings.engine.connect().await?.description)
    }

    pub(crate) fn with(settings: Arc<Settings>) -> Self {
        let snapshots = Arc::new(DockerSnapshots(Arc::clone(&settings)));
        Self { snapshots, volumes: Arc::new(DockerVolumes(Arc::clone(&settings))), settings }
    }
}

#[async_trait]
impl Provider for Docker {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn supports(&self, feature: &str) -> bool {
        FEATURES.contains(&feature)
    }

    fn home(&self) -> Option<&Home> {
        Some(&self.settings.home)
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        spec.check()?;
        spec.require(|name| self.supports(name))?;
        layered::create(self, spec).await
    }

    async fn prepare(&self, template: &str, log: Log<'_>) -> Result<()> {
        if template == "base" || is_image(template) {
            images::obtain(&self.settings, template, log).await?;
        }
        Ok(())
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        let sandbox = DockerSandbox::new(sandbox::find(&self.settings, id).await?);
        // One with no network can still be stopped or destroyed. Its next command tries again.
        let _ = sandbox.network.sandbox_runs().await;
        Ok(Arc::new(sandbox))
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        let mut records = liveness::sweep(&self.settings).await?;
        records.retain(|(_, it)| {
            labels.iter().all(|(name, value)| it.labels.get(name) == Some(value))
        });
        records.sort_by_key(|(_, record)| record.created_at_millis);
        let describing = stream::iter(records)
            .map(|(id, _)| async move { sandbox::info(&Link::to(&self.settings, &id)).await });
        let found: Vec<_> = describing.buffered(LISTED_AT_ONCE).collect().await;
        let has_ended =
            |it: &Result<_>| it.as_ref().is_err_and(|it| it.kind() == FailureKind::Gone);
        found.into_iter().filter(|info| !has_ended(info)).collect()
    }

    fn snapshots(&self) -> Result<&dyn Snapshots> {
        Ok(&*self.snapshots)
    }

    fn volumes(&self) -> Result<&dyn Volumes> {
        Ok(&*self.volumes)
    }

    fn templates(&self) -> Result<&dyn Templates> {
        Ok(self)
    }
}
