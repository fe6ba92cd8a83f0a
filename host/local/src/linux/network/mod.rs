//! A sandbox's egress and ports, which the host process carries.

#![allow(clippy::unused_async, clippy::unused_self, reason = "the proxy is still to come")]

use sandplug_sandbox::{Egress, Failure, Network, PortUrl, Ports, Result, async_trait, feature};

use super::namespace::Namespace;

/// Each handle to a sandbox has its own, so one process may have several for one sandbox.
pub(super) struct Networking {
    namespace: Namespace,
}

impl Networking {
    pub(super) fn new(namespace: Namespace) -> Self {
        Self { namespace }
    }

    /// The sandbox has been created, forked, resumed, or opened while it is not stopped.
    ///
    /// A failure fails that call, and undoes a create or a fork.
    pub(super) async fn sandbox_runs(&self) -> Result<()> {
        Ok(())
    }

    /// The sandbox has been destroyed through this handle.
    pub(super) fn sandbox_ended(&self) {}

    /// Variables for a command that is about to start. The sandbox's and its own override them.
    ///
    /// Another process may have changed the rules, or stopped and resumed the sandbox.
    pub(super) async fn variables(&self) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }
}

#[async_trait]
impl Egress for Networking {
    async fn rules(&self) -> Result<Network> {
        self.namespace.state().await?;
        self.namespace.rules()
    }

    async fn set_rules(&self, rules: &Network) -> Result<()> {
        rules.check()?;
        self.namespace.set_rules(rules).await
    }
}

#[async_trait]
impl Ports for Networking {
    async fn list(&self) -> Result<Vec<u16>> {
        Err(Failure::unsupported(feature::PORTS, "use another provider"))
    }

    async fn url(&self, _: u16) -> Result<PortUrl> {
        Err(Failure::unsupported(feature::PORTS, "use another provider"))
    }
}
