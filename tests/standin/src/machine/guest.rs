//! The inside of a machine, from one boot until its processes end.

use std::{io, path::PathBuf, sync::Arc};

use sandplug_sandbox::{ChangeStream, Interpreter, Metrics, Result, Sandbox, SandboxPath};
use tokio::sync::OnceCell;

use super::{Agent, User};

pub(crate) struct Guest {
    sandbox: Arc<dyn Sandbox>,
    shared: PathBuf,
    pub(crate) agent: Agent,
    root_agent: OnceCell<Agent>,
}

impl Guest {
    pub(super) async fn start(sandbox: Arc<dyn Sandbox>, shared: PathBuf) -> io::Result<Self> {
        let agent = Agent::start(&*sandbox, &shared, User::Default).await?;
        Ok(Self { sandbox, shared, agent, root_agent: OnceCell::new() })
    }

    /// The agent whose commands run as `user`.
    pub(crate) async fn agent_of(&self, user: User) -> io::Result<&Agent> {
        if user == User::Default {
            return Ok(&self.agent);
        }
        self.root_agent.get_or_try_init(|| Agent::start(&*self.sandbox, &self.shared, user)).await
    }

    /// Real kernels, of which new ones get `variables`.
    pub(crate) async fn interpreter(
        &self,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Arc<dyn Interpreter>> {
        let changes = variables.into_iter().map(|(name, value)| (name, Some(value))).collect();
        self.sandbox.update_env(&changes).await?;
        self.sandbox.interpreter()
    }

    pub(crate) fn desktop(&self) -> Result<Arc<dyn sandplug_sandbox::Desktop>> {
        self.sandbox.desktop()
    }

    pub(crate) fn files(&self) -> Result<Arc<dyn sandplug_sandbox::Files>> {
        self.sandbox.files(None)
    }

    pub(crate) async fn metrics(&self) -> Result<Option<Metrics>> {
        self.sandbox.telemetry()?.metrics().await
    }

    pub(crate) async fn watch(&self, folder: &str, recursive: bool) -> Result<ChangeStream> {
        self.sandbox.files(None)?.watch(&SandboxPath::parse(folder)?, recursive).await
    }
}
