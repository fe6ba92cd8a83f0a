//! A sandbox's network namespace and its settings, as any host process can reach them.

use std::{fs::File, os::fd::OwnedFd};

use sandplug_sandbox::{Network, Result, SandboxState};

use super::{
    link::{Link, unexpected},
    protocol::{Reply, Request, Use},
    sandbox,
};

/// It stays valid when the sandbox is stopped and resumed, though that makes a new namespace.
#[derive(Clone)]
pub(super) struct Namespace {
    link: Link,
}

/// On whose behalf the host reaches into a sandbox.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A caller's. It restarts the idle timer; a paused sandbox wakes, or is `sandbox.not-running`.
    Request,
    /// The provider's own. It works on a paused sandbox too, and leaves it and its timers alone.
    Upkeep,
}

/// Who may use a sandbox's ports.
pub(super) struct PortAccess {
    pub(super) public: bool,
    /// Random, and the same for all of the sandbox's life.
    pub(super) token: String,
}

impl Namespace {
    pub(super) fn new(link: Link) -> Self {
        Self { link }
    }

    /// The sandbox's id.
    pub(super) fn id(&self) -> &str {
        self.link.id()
    }

    /// A new TCP socket inside: unbound and non-blocking. A stopped sandbox has none to give.
    pub(super) async fn tcp_socket(&self, ipv6: bool, purpose: Purpose) -> Result<OwnedFd> {
        let request = match purpose {
            Purpose::Request => Use::OpenSocket { ipv6 }.into(),
            Purpose::Upkeep => Request::OpenSocket { ipv6 },
        };
        self.link.order(request).await?.descriptor()
    }

    /// The sandbox's `/proc/net/tcp` or `tcp6`, as a [`Purpose::Request`].
    pub(super) async fn tcp_table(&self, ipv6: bool) -> Result<File> {
        Ok(self.link.order(Use::OpenTcpTable { ipv6 }).await?.descriptor()?.into())
    }

    /// A descriptor that turns readable when the present namespace ends, whoever ends it.
    pub(super) async fn end_signal(&self) -> Result<OwnedFd> {
        let mut exchange = self.link.send(Request::Describe).await?;
        match exchange.reply().await? {
            Reply::Described { .. } => exchange.descriptor(),
            other => Err(unexpected(other)),
        }
    }

    /// The sandbox's state, or `sandbox.gone`. Asking is no use of it.
    pub(super) async fn state(&self) -> Result<SandboxState> {
        Ok(sandbox::state(&self.link.life().await?))
    }

    /// The rules as they are now. Cheap enough to ask for each connection.
    pub(super) fn rules(&self) -> Result<Network> {
        self.link.record()?.network()
    }

    /// Replaces the rules for every process, in any state of the sandbox.
    pub(super) async fn set_rules(&self, rules: &Network) -> Result<()> {
        let rules = rules.clone();
        let change = self.link.change_record(move |record| {
            record.set_network(&rules);
            Ok(())
        });
        change.await
    }

    pub(super) fn port_access(&self) -> Result<PortAccess> {
        let record = self.link.record()?;
        Ok(PortAccess { public: record.public_ports, token: record.port_token })
    }
}
