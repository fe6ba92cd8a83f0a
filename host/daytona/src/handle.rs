//! One Daytona sandbox.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder};
use sandplug_sandbox::{
    Egress, Failure, Files, Interpreter, Labels, Lifecycle, Ports, Processes, Result, Sandbox,
    SandboxInfo, SandboxState, Sharing, Telemetry, async_trait, feature,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    DaytonaFiles, DaytonaProcesses,
    api::{Api, Record},
    http::Error,
    labels, lifecycle,
    toolbox::Toolbox,
};

const SAVED_VERSION: u32 = 1;

/// A sandbox on Daytona. It lives until it is destroyed or expires, whatever becomes of this handle.
///
/// It is also its own [`Lifecycle`], [`Egress`], [`Ports`], [`Telemetry`] and [`Sharing`].
#[derive(Clone)]
pub struct DaytonaSandbox {
    pub(crate) toolbox: Toolbox,
    processes: DaytonaProcesses,
}

/// A handle in a form that can be stored, or sent to another process. It holds no credential.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SavedHandle {
    version: u32,
    id: String,
    toolbox_proxy_url: Option<String>,
}

impl SavedHandle {
    pub(crate) fn restore(&self, api: &Api) -> Result<DaytonaSandbox> {
        if self.version != SAVED_VERSION {
            let message = "this handle was saved by a later version of Sandplug; upgrade, or get \
                the sandbox by its id";
            return Err(Failure::invalid("sandbox.handle", message));
        }
        Toolbox::new(api, &self.id, self.toolbox_proxy_url.as_deref(), None).map(DaytonaSandbox::on)
    }
}

impl DaytonaSandbox {
    pub(crate) fn on(toolbox: Toolbox) -> Self {
        Self { processes: DaytonaProcesses::new(toolbox.clone()), toolbox }
    }

    pub(crate) fn of(api: &Api, record: &Record) -> Result<Self> {
        Toolbox::new(api, &record.id, record.toolbox_proxy_url.as_deref(), None).map(Self::on)
    }

    /// The same sandbox with another [request timeout](crate::DaytonaBuilder::request_timeout).
    #[must_use]
    pub fn with_request_timeout(&self, timeout: Duration) -> Self {
        Self::on(self.toolbox.with_timeout(timeout))
    }

    /// The same sandbox, with commands and files held to an [access token](Sharing::access_token).
    ///
    /// That token is never renewed, or replaced with a wider one.
    #[must_use]
    pub fn with_access_token(&self, token: impl Into<String>) -> Self {
        Self::on(self.toolbox.with_token(token.into().into()))
    }

    /// What [`Daytona::restore`](crate::Daytona::restore) takes.
    pub fn save(&self) -> SavedHandle {
        let (id, toolbox_proxy_url) = (self.id().into(), self.toolbox.proxy_url());
        SavedHandle { version: SAVED_VERSION, id, toolbox_proxy_url }
    }

    /// Its commands, terminals and sessions.
    pub fn commands(&self) -> &DaytonaProcesses {
        &self.processes
    }

    /// Its files.
    pub fn filesystem(&self) -> DaytonaFiles {
        DaytonaFiles::new(self.toolbox.clone())
    }

    pub(crate) fn api(&self) -> &Api {
        &self.toolbox.api
    }

    pub(crate) async fn record(&self) -> Result<Record> {
        self.toolbox.look().await
    }

    /// A request to one of its routes in the control plane.
    pub(crate) fn request(&self, method: Method, route: &str) -> Result<RequestBuilder> {
        self.api().about(self.id(), method, route)
    }

    /// Sends such a request. It must be safe to repeat.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        match self.api().call(request).await {
            Err(error) => Err(self.unless_gone(error).await),
            answer => answer,
        }
    }

    /// What the routes of a sandbox that is being deleted answer is not published.
    pub(crate) async fn unless_gone(&self, error: Error) -> Error {
        let may_be_gone = matches!(error.status(), Some(404 | 409 | 410));
        if may_be_gone && matches!(self.api().find(self.id(), &[]).await, Ok(None)) {
            return Failure::gone(self.id()).into();
        }
        error
    }

    /// Sends a setting.
    pub(crate) async fn change(&self, method: Method, route: &str, body: &Value) -> Result<()> {
        let IgnoredAny = self.call(self.request(method, route)?.json(body)).await?;
        Ok(())
    }

    /// Replaces its labels, the client's own included.
    pub(crate) async fn put_labels(&self, labels: &Labels) -> Result<()> {
        self.change(Method::PUT, "/labels", &json!({ "labels": labels })).await
    }
}

#[async_trait]
impl Sandbox for DaytonaSandbox {
    fn id(&self) -> &str {
        self.toolbox.id()
    }

    async fn info(&self) -> Result<SandboxInfo> {
        Ok(self.record().await?.into())
    }

    async fn set_lifetime(&self, lifetime: Duration) -> Result<()> {
        let policy = lifecycle::timeout(lifetime)?;
        self.record().await?.require_running()?;
        self.set_policy(&policy).await
    }

    async fn destroy(&self) -> Result<()> {
        self.api().delete(self.id()).await
    }

    async fn wait_for(&self, state: &SandboxState, time: Duration) -> Result<bool> {
        Ok(self.api().wait(self.id(), state.as_str(), time, |_| false).await?.is_some())
    }

    async fn set_labels(&self, labels: &Labels) -> Result<()> {
        labels::check(labels)?;
        let mut all = labels::hidden(self.record().await?.labels.unwrap_or_default());
        all.extend(labels.clone());
        self.put_labels(&all).await
    }

    async fn update_env(&self, changes: &BTreeMap<String, Option<String>>) -> Result<()> {
        self.processes.update_env(changes).await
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
        Ok(Arc::new(crate::interpreter::Cells::new(&self.processes)))
    }

    fn desktop(&self) -> Result<Arc<dyn sandplug_sandbox::Desktop>> {
        Ok(Arc::new(crate::desktop::ComputerUse(self.toolbox.clone())))
    }

    async fn service(&self, request: &sandplug_sandbox::Service) -> Result<Value> {
        crate::services::serve(self, request).await
    }

    async fn mcp(&self, servers: Option<&Value>) -> Result<sandplug_sandbox::PortUrl> {
        crate::services::mcp(self, servers).await
    }

    fn files(&self, user: Option<&str>) -> Result<Arc<dyn Files>> {
        if user.is_some() {
            return Err(Failure::unsupported(feature::FILES_USER, "run a command as that user"));
        }
        Ok(Arc::new(self.filesystem()))
    }
}

impl fmt::Debug for DaytonaSandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DaytonaSandbox").field("id", &self.id()).finish_non_exhaustive()
    }
}
