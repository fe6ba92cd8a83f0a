//! The client: creating and finding a project's sandboxes.

use std::{fmt, sync::Arc, time::Duration};

use futures::stream::BoxStream;
use sandplug_remote::images;
use sandplug_sandbox::{
    AccountRequest, Failure, Labels, Provider, Result, Sandbox, SandboxInfo, SandboxSpec,
    Snapshots, Templates, Volumes, async_trait, feature, templates::Log,
};

use crate::{
    DaytonaBuilder, DaytonaSandbox, Filter, SavedHandle, api::Api, create::create, listing,
};

/// A client for one Daytona project. Clones share their connections.
#[derive(Clone)]
pub struct Daytona {
    pub(crate) api: Api,
}

impl Daytona {
    /// A client by the variables that Daytona's own SDKs read: `DAYTONA_API_KEY` and the rest.
    pub fn from_env() -> Result<Self> {
        Self::builder().build()
    }

    /// A client with settings of its own, over those variables.
    pub fn builder() -> DaytonaBuilder {
        DaytonaBuilder::default()
    }

    /// The same client with another [request timeout](DaytonaBuilder::request_timeout).
    #[must_use]
    pub fn with_request_timeout(&self, timeout: Duration) -> Self {
        Self { api: self.api.with_timeout(timeout) }
    }

    /// Creates a sandbox. Retries carry one idempotency key, so they never create a second.
    ///
    /// It is persistent unless it is ephemeral or has GPUs, and reaches only what `spec.network`
    /// allows. Dropping the future can leave it to run until it expires.
    pub async fn create_sandbox(&self, spec: &SandboxSpec) -> Result<DaytonaSandbox> {
        spec.require(|name| self.supports(name))?;
        images::create(&self.api, spec, |spec| async move { create(&self.api, &spec).await }).await
    }

    /// Finds a sandbox, and changes nothing.
    pub async fn get(&self, id: &str) -> Result<DaytonaSandbox> {
        let record = self.api.find(id, &[]).await?;
        DaytonaSandbox::of(&self.api, &record.ok_or_else(|| Failure::no_such_sandbox(id))?)
    }

    /// Takes up a [saved](DaytonaSandbox::save) handle, with no request.
    ///
    /// The sandbox's token goes to the address in it, so keep it where only you can write.
    pub fn restore(&self, saved: &SavedHandle) -> Result<DaytonaSandbox> {
        saved.restore(&self.api)
    }

    /// Searches every region, oldest first. Each page is fetched when the stream reaches it.
    ///
    /// Daytona's index lags by seconds. [`Provider::list`] does only where there is nothing else.
    pub fn sandboxes(&self, filter: &Filter) -> BoxStream<'static, Result<SandboxInfo>> {
        listing::search(&self.api, filter.clone())
    }
}

#[async_trait]
impl Provider for Daytona {
    fn name(&self) -> &'static str {
        "daytona"
    }

    fn supports(&self, name: &str) -> bool {
        matches!(
            name,
            feature::PROCESSES
                | feature::PROCESSES_USER
                | feature::PROCESSES_REPLAY
                | feature::SESSIONS
                | feature::INTERPRETER
                | feature::TERMINALS
                | feature::FILES
                | feature::FILES_WATCH
                | feature::SANDBOX_CPUS
                | feature::SANDBOX_MEMORY
                | feature::SANDBOX_DISK
                | feature::SANDBOX_MAX_DISK
                | feature::SANDBOX_NETWORK
                | feature::SANDBOX_RELABEL
                | feature::SANDBOX_UPDATE_ENV
                | feature::SANDBOX_REGION
                | feature::SANDBOX_SPOT
                | feature::SANDBOX_EPHEMERAL
                | feature::SANDBOX_GPUS
                | feature::SANDBOX_MACOS
                | feature::LIFECYCLE
                | feature::LIFECYCLE_CHANGE
                | feature::LIFECYCLE_IDLE
                | feature::LIFECYCLE_WAKE
                | feature::SNAPSHOTS
                | feature::SNAPSHOTS_MEMORY
                | feature::FORKS_WITHOUT_MEMORY
                | feature::VOLUMES
                | feature::PORTS
                | feature::TELEMETRY
                | feature::TELEMETRY_ENTRYPOINT
                | feature::TELEMETRY_BUILD
                | feature::SHARING
                | feature::SHARING_PORTS
                | feature::SHARING_REVOKE
                | feature::SHARING_TOKENS
                | feature::TEMPLATES
                | feature::TEMPLATES_IMAGES
                | feature::DESKTOP
                | feature::DESKTOP_HELPERS
                | feature::DESKTOP_ACCESSIBILITY
                | feature::DESKTOP_RECORDING
                | feature::DOCKER
                | feature::MCP
                | feature::VOLUMES_PULL
                | feature::PORTS_EXPOSED
                | feature::OUTBOUND_PROXY
                | feature::OUTBOUND_SECRETS
                | feature::VENDOR_OPTIONS
                | feature::ACCOUNT_SECRETS
                | feature::ACCOUNT_TEMPLATES
        )
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        Ok(Arc::new(self.create_sandbox(spec).await?))
    }

    async fn prepare(&self, template: &str, log: Log<'_>) -> Result<()> {
        images::prepare(&self.api, template, log).await
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        Ok(Arc::new(self.get(id).await?))
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        listing::current(&self.api, labels).await
    }

    async fn ping(&self) {
        self.api.config.http.ping(&self.api.config.api_url).await;
    }

    fn snapshots(&self) -> Result<&dyn Snapshots> {
        Ok(&self.api)
    }

    fn volumes(&self) -> Result<&dyn Volumes> {
        Ok(&self.api)
    }

    fn templates(&self) -> Result<&dyn Templates> {
        Ok(&self.api)
    }

    async fn account(&self, request: &AccountRequest) -> Result<serde_json::Value> {
        self.api.account(request).await.map_err(|failure| request.redact(failure))
    }
}

impl fmt::Debug for Daytona {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let api_url = self.api.config.api_url.as_str();
        f.debug_struct("Daytona").field("api_url", &api_url).finish_non_exhaustive()
    }
}
