//! The client: creating, finding and ending an account's sandboxes.

use std::{fmt, sync::Arc, time::Duration};

use futures::stream::BoxStream;
use sandplug_remote::images;
use sandplug_sandbox::{
    AccountRequest, Failure, Labels, Page, Provider, Query, Result, Sandbox, SandboxInfo,
    SandboxSpec, Snapshots, Templates, Volumes, async_trait, feature, templates::Log,
};

use crate::{
    E2bBuilder, E2bSandbox, Filter,
    api::{Api, collect},
    create::create,
    listing,
};

/// A client for one E2B account and region. Clones share their connections.
#[derive(Clone)]
pub struct E2b {
    pub(crate) api: Api,
}

impl E2b {
    /// A client by the variables that E2B's own SDKs read: `E2B_API_KEY`, `E2B_DOMAIN` and the rest.
    pub fn from_env() -> Result<Self> {
        Self::builder().build()
    }

    /// A client with settings of its own, over those variables.
    pub fn builder() -> E2bBuilder {
        E2bBuilder::default()
    }

    /// The same client with another [request timeout](E2bBuilder::request_timeout), for one call or many.
    #[must_use]
    pub fn with_request_timeout(&self, timeout: Duration) -> Self {
        Self { api: self.api.with_timeout(timeout) }
    }

    /// Creates a sandbox. Retries carry one idempotency key, so they never create a second.
    ///
    /// It reaches only what `spec.network` allows, and its ports are private unless it says
    /// otherwise. Dropping the future can leave it to run until it expires.
    pub async fn create_sandbox(&self, spec: &SandboxSpec) -> Result<E2bSandbox> {
        spec.require(|name| self.supports(name))?;
        images::create(&self.api, spec, |spec| async move { create(&self.api, &spec).await })
            .await
            .map_err(|failure| crate::outbound::redact(&spec.outbound, failure))
    }

    /// Connects to a sandbox, and resumes it if it is paused.
    ///
    /// It then lasts at least `lifetime` from now, which E2B defaults to five minutes.
    /// [`Provider::open`] finds one without changing anything.
    pub async fn connect(&self, id: &str, lifetime: Option<Duration>) -> Result<E2bSandbox> {
        let access = self.api.connect(id, lifetime, false).await?;
        E2bSandbox::new(&self.api, access.ok_or_else(|| Failure::no_such_sandbox(id))?, true)
    }

    /// Describes a sandbox.
    pub async fn info(&self, id: &str) -> Result<SandboxInfo> {
        Ok(self.api.detail(id).await?.record.into())
    }

    /// Destroys a sandbox, running or resting, and returns whether there was one.
    pub async fn kill(&self, id: &str) -> Result<bool> {
        self.api.kill(id).await
    }

    /// The account's sandboxes. Each page is fetched when the stream reaches it.
    ///
    /// Each resting one takes a request of its own, to tell paused from stopped.
    pub fn sandboxes(&self, filter: &Filter) -> BoxStream<'static, Result<SandboxInfo>> {
        listing::all(&self.api, filter.clone())
    }
}

#[async_trait]
impl Provider for E2b {
    fn name(&self) -> &'static str {
        "e2b"
    }

    fn supports(&self, name: &str) -> bool {
        matches!(
            name,
            feature::PROCESSES
                | feature::PROCESSES_USER
                | feature::SESSIONS
                | feature::INTERPRETER
                | feature::TERMINALS
                | feature::FILES
                | feature::FILES_USER
                | feature::FILES_WATCH
                | feature::SANDBOX_CPUS
                | feature::SANDBOX_MEMORY
                | feature::SANDBOX_MAX_DISK
                | feature::SANDBOX_NETWORK
                | feature::LIFECYCLE
                | feature::LIFECYCLE_RETENTION
                | feature::LIFECYCLE_WAKE
                | feature::SNAPSHOTS
                | feature::SNAPSHOTS_MEMORY
                | feature::VOLUMES
                | feature::VOLUMES_FILES
                | feature::VOLUMES_PAUSE
                | feature::PORTS
                | feature::TELEMETRY
                | feature::SHARING
                | feature::TEMPLATES
                | feature::TEMPLATES_IMAGES
                | feature::TEMPLATES_NESTED
                | feature::TEMPLATES_LOGIN
                | feature::TEMPLATES_READY
                | feature::TEMPLATES_SIZE
                | feature::DESKTOP
                | feature::DESKTOP_HOLD
                | feature::DESKTOP_STREAM
                | feature::AGENT
                | feature::MCP
                | feature::OUTBOUND_HEADERS
                | feature::OUTBOUND_IDENTITY
                | feature::OUTBOUND_PROXY
                | feature::VENDOR_OPTIONS
                | feature::ACCOUNT_SECRETS
                | feature::ACCOUNT_TEMPLATES
                | feature::ACCOUNT_TAGS
                | feature::ACCOUNT_EVENTS
                | feature::ACCOUNT_WEBHOOKS
                | feature::ACCOUNT_METRICS
        )
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Arc<dyn Sandbox>> {
        Ok(Arc::new(self.create_sandbox(spec).await?))
    }

    async fn prepare(&self, template: &str, log: Log<'_>) -> Result<()> {
        images::prepare(&self.api, template, log).await
    }

    async fn open(&self, id: &str) -> Result<Arc<dyn Sandbox>> {
        let detail = self.api.detail(id).await?;
        Ok(Arc::new(E2bSandbox::new(&self.api, detail.access()?, detail.record.may_wake())?))
    }

    async fn list(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        collect(self.sandboxes(&Filter::labelled(labels)), "sandbox.too-many").await
    }

    async fn search(&self, query: &Query) -> Result<Page> {
        listing::page(&self.api, query).await
    }

    async fn ping(&self) {
        self.api.config.http.ping(&self.api.config.api_url).await;
    }

    fn max_run_time(&self) -> Option<Duration> {
        self.api.config.plan.max_run_time()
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

impl fmt::Debug for E2b {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("E2b").field("domain", &self.api.config.domain).finish_non_exhaustive()
    }
}
