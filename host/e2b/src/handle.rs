//! One E2B sandbox.

use std::{fmt, sync::Arc, time::Duration};

use reqwest::Method;
use sandplug_sandbox::{
    Failure, FailureKind, Files, Processes, Result, Sandbox, SandboxInfo, async_trait,
};
use serde_json::json;

use crate::{
    E2b, E2bFiles, E2bProcesses,
    api::wire::{self, Access, Record},
    client::sandbox_path,
    envd::Envd,
};

/// How much shorter than asked a lifetime may look, for rounding and the time between two requests.
const LIFETIME_SLACK: Duration = Duration::from_mins(1);

/// A sandbox on E2B. It lives until it is destroyed or expires, whatever becomes of this handle.
#[derive(Clone)]
pub struct E2bSandbox {
    client: E2b,
    envd: Envd,
    processes: E2bProcesses,
}

impl E2bSandbox {
    pub(crate) fn new(client: E2b, access: Access) -> Result<Self> {
        let envd = Envd::new(&client.api, access)?;
        Ok(Self { client, processes: E2bProcesses::new(envd.clone()), envd })
    }

    /// The same sandbox with another [request timeout](crate::E2bBuilder::request_timeout).
    #[must_use]
    pub fn with_request_timeout(&self, timeout: Duration) -> Self {
        let envd = self.envd.with_request_timeout(timeout);
        let client = self.client.with_request_timeout(timeout);
        Self { client, processes: E2bProcesses::new(envd.clone()), envd }
    }

    /// Its commands and terminals.
    pub fn commands(&self) -> &E2bProcesses {
        &self.processes
    }

    /// Its files, as the default user.
    pub fn filesystem(&self) -> E2bFiles {
        E2bFiles::new(self.envd.clone(), self.processes.clone())
    }

    /// Whether it answers. A paused one doesn't, and one that can't be reached is a failure.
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

    fn gone_if_missing(&self, failure: Failure) -> Failure {
        if failure.kind() == FailureKind::NotFound { Failure::gone(self.id()) } else { failure }
    }
}

#[async_trait]
impl Sandbox for E2bSandbox {
    fn id(&self) -> &str {
        self.envd.id()
    }

    async fn info(&self) -> Result<SandboxInfo> {
        self.client.info(self.id()).await.map_err(|failure| self.gone_if_missing(failure))
    }

    async fn set_lifetime(&self, lifetime: Duration) -> Result<()> {
        if lifetime.is_zero() {
            return Err(Failure::invalid("sandbox.lifetime", "a lifetime must be more than zero"));
        }
        let api = &self.client.api;
        let request = api.request(Method::POST, &format!("{}/timeout", sandbox_path(self.id())?));
        let request = request.json(&json!({ "timeout": wire::seconds(lifetime) }));
        api.send(request).await.map_err(|failure| self.gone_if_missing(failure))?;
        if lifetime <= LIFETIME_SLACK {
            return Ok(());
        }

        // E2B shortens a lifetime past the plan's limit, and doesn't say so.
        let answer =
            self.client.get(self.id()).await.map_err(|failure| self.gone_if_missing(failure))?;
        let expires_at = SandboxInfo::from(answer.json::<Record>()?).expires_at;
        let left =
            expires_at.and_then(|end| end.duration_since(answer.date).ok()).unwrap_or_default();
        if left.saturating_add(LIFETIME_SLACK) < lifetime {
            let message = format!(
                "the E2B plan does not allow that lifetime; the sandbox now ends in {} seconds",
                left.as_secs()
            );
            return Err(Failure::new(FailureKind::Limit, "sandbox.lifetime", message));
        }
        Ok(())
    }

    async fn destroy(&self) -> Result<()> {
        self.client.kill(self.id()).await.map(drop)
    }

    fn processes(&self) -> Result<&dyn Processes> {
        Ok(&self.processes)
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
