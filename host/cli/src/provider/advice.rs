//! Pointing to Docker on a machine that has an engine, and can't run local sandboxes.

use std::{sync::Arc, time::Duration};

use futures::TryFutureExt;
use sandplug::{
    docker::Docker,
    local::Local,
    sandbox::{
        Failure, Home, Labels, Provider, Result, Sandbox, SandboxInfo, SandboxSpec, Snapshots,
        Templates, Volumes, async_trait, templates::Log,
    },
};
use tokio::time::timeout;

/// An engine that hangs must not hold back the error that the user is waiting for.
const PING_TIME: Duration = Duration::from_secs(5);

/// What to tell the user, if an engine answers.
pub(crate) async fn docker_advice() -> Option<&'static str> {
    timeout(PING_TIME, Docker::new().ok()?.ping_engine()).await.ok()?.ok()?;
    Some("Docker or Podman is running here, so you can use `--provider docker` instead")
}

/// Adds that advice where the failure arises, so that plugins and MCP clients get it too.
pub(super) struct LocalWithAdvice(pub(super) Local);

async fn advise<T>(failure: Failure) -> Result<T> {
    if failure.code() == "local.unavailable"
        && let Some(advice) = docker_advice().await
    {
        let message = format!("{}. {advice}", failure.message());
        return Err(Failure::new(failure.kind(), "local.unavailable", message));
    }
    Err(failure)
}

#[async_trait]
impl Provider for LocalWithAdvice {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn supports(&self, feature: &str) -> bool {
        self.0.supports(feature)
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        self.0.create(spec).or_else(advise).await
    }

    async fn prepare(&self, template: &str, log: Log<'_>) -> Result<()> {
        self.0.prepare(template, log).or_else(advise).await
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        self.0.open(id).await
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        Provider::list(&self.0, labels).await
    }

    async fn flush(&self) -> Result<()> {
        self.0.flush().await
    }

    fn home(&self) -> Option<&Home> {
        self.0.home()
    }

    fn snapshots(&self) -> Result<&dyn Snapshots> {
        self.0.snapshots()
    }

    fn volumes(&self) -> Result<&dyn Volumes> {
        self.0.volumes()
    }

    fn templates(&self) -> Result<&dyn Templates> {
        self.0.templates()
    }
}
