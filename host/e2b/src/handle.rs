//! One E2B sandbox.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::{Method, RequestBuilder};
use sandplug_remote::check_lifetime;
use sandplug_sandbox::{
    Egress, Failure, FailureKind, Files, Interpreter, Lifecycle, Ports, Processes, Result, Sandbox,
    SandboxInfo, Sharing, Telemetry, async_trait,
};
use serde_json::{Value, json};

use crate::{
    E2bFiles, E2bProcesses,
    api::{
        Api, CONFLICT, MISSING, TOO_LONG, sandbox_path,
        wire::{self, Access},
    },
    envd::{Envd, busy},
    interpreter::{Code, ServiceCache},
};

/// How much shorter than asked a lifetime may look, for rounding.
const LIFETIME_SLACK: Duration = Duration::from_secs(3);

/// A sandbox on E2B. It lives until it is destroyed or expires, whatever becomes of this handle.
///
/// It is also its own [`Lifecycle`], [`Egress`], [`Ports`] and [`Telemetry`].
#[derive(Clone)]
pub struct E2bSandbox {
    pub(crate) envd: Envd,
    processes: E2bProcesses,
    pub(crate) service_cache: Arc<ServiceCache>,
}

impl E2bSandbox {
    /// `may_wake` is false if it is known that a request doesn't resume it.
    pub(crate) fn new(api: &Api, access: Access, may_wake: bool) -> Result<Self> {
        Envd::new(api, access, may_wake).map(Self::on)
    }

    /// Takes charge of a new sandbox, or destroys one that is of no use.
    pub(crate) async fn adopt(api: &Api, access: Access, may_wake: bool) -> Result<Self> {
        let id = access.id.clone();
        let sandbox = Self::new(api, access, may_wake);
        if sandbox.is_err() {
            let _ = api.kill(&id).await;
        }
        sandbox
    }

    fn on(envd: Envd) -> Self {
        Self { processes: E2bProcesses::new(envd.clone()), envd, service_cache: Arc::default() }
    }

    /// The same sandbox with another [request timeout](crate::E2bBuilder::request_timeout).
    #[must_use]
    pub fn with_request_timeout(&self, timeout: Duration) -> Self {
        Self::on(self.envd.with_request_timeout(timeout))
    }

    /// Its commands and terminals.
    pub fn commands(&self) -> &E2bProcesses {
        &self.processes
    }

    /// Its files, as the default user.
    pub fn filesystem(&self) -> E2bFiles {
        E2bFiles::new(self.envd.clone(), self.processes.clone())
    }

    /// Whether it answers. A resting one doesn't, unless this request wakes it.
    ///
    /// One that can't be reached is a failure.
    pub async fn is_running(&self) -> Result<bool> {
        self.envd.is_running().await
    }

    /// The host name of one of its ports.
    pub fn host(&self, port: u16) -> String {
        self.envd.host(port)
    }

    /// The version of E2B's agent in it, which comes with its template.
    pub fn envd_version(&self) -> String {
        self.envd.version().to_string()
    }

    pub(crate) fn api(&self) -> &Api {
        &self.envd.api
    }

    /// A request to one of its routes in the control plane.
    pub(crate) fn request(&self, method: Method, route: &str) -> Result<RequestBuilder> {
        Ok(self.api().request(method, &format!("{}/{route}", sandbox_path(self.id())?)))
    }

    /// Changes a setting. E2B answers for a resting sandbox as for one that has gone.
    pub(crate) async fn change(&self, method: Method, route: &str, body: &Value) -> Result<()> {
        match self.api().send(self.request(method, route)?.json(body)).await {
            Err(failure) if matches!(failure.code(), MISSING | CONFLICT) => {
                self.envd.require_running().await.and(Err(busy(failure.message())))
            }
            changed => changed.map(drop),
        }
    }
}

#[async_trait]
impl Sandbox for E2bSandbox {
    fn id(&self) -> &str {
        self.envd.id()
    }

    async fn info(&self) -> Result<SandboxInfo> {
        Ok(self.envd.look().await?.record.into())
    }

    async fn set_lifetime(&self, lifetime: Duration) -> Result<()> {
        check_lifetime(lifetime)?;
        let asked = Instant::now();
        self.change(Method::POST, "timeout", &json!({ "timeout": wire::seconds(lifetime) }))
            .await?;
        if lifetime <= LIFETIME_SLACK {
            return Ok(());
        }

        // E2B shortens a lifetime past the plan's limit, and doesn't say so.
        let left = self.envd.look().await?.time_left();
        if left.saturating_add(asked.elapsed() + LIFETIME_SLACK) < lifetime {
            let message = format!(
                "the E2B plan does not allow that lifetime; the sandbox now ends in {} seconds",
                left.as_secs()
            );
            return Err(Failure::new(FailureKind::Limit, TOO_LONG, message));
        }
        Ok(())
    }

    async fn destroy(&self) -> Result<()> {
        self.api().kill(self.id()).await.map(drop)
    }

    fn lifecycle(&self) -> Result<&dyn Lifecycle> {
        Ok(self)
    }

    fn egress(&self) -> Result<&dyn Egress> {
        Ok(self)
    }

    fn ports(&self) -> Result<&dyn Ports> {
        Ok(self)
    }

    fn telemetry(&self) -> Result<&dyn Telemetry> {
        Ok(self)
    }

    fn sharing(&self) -> Result<&dyn Sharing> {
        Ok(self)
    }

    fn processes(&self) -> Result<&dyn Processes> {
        Ok(&self.processes)
    }

    fn interpreter(&self) -> Result<Arc<dyn Interpreter>> {
        Ok(Arc::new(Code::new(self)))
    }

    fn desktop(&self) -> Result<Arc<dyn sandplug_sandbox::Desktop>> {
        Ok(Arc::new(sandplug_sandbox::desktop::X11::new(Arc::new(self.commands().clone()))))
    }

    async fn service(&self, request: &sandplug_sandbox::Service) -> Result<serde_json::Value> {
        crate::services::serve(self, request).await
    }

    async fn mcp(&self, servers: Option<&serde_json::Value>) -> Result<sandplug_sandbox::PortUrl> {
        crate::services::mcp(self, servers).await
    }

    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        Ok(Arc::new(user.into_iter().fold(self.filesystem(), E2bFiles::as_user)))
    }
}

impl fmt::Debug for E2bSandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("E2bSandbox").field("id", &self.id()).finish_non_exhaustive()
    }
}
