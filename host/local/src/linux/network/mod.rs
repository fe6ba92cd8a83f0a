//! A sandbox's egress and ports, which the host process carries.
//!
//! A sandbox has only a loopback interface. Its init hands out sockets that were made inside, and
//! the host relays between those and its own: outwards in [`proxy`], inwards in [`forward`].
//! Both belong to the process, not to a handle, and end with the sandbox.

mod destination;
mod end;
mod forward;
mod idle;
mod listening;
mod proxy;
mod relay;
mod server;

use std::{
    io,
    net::SocketAddr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use sandplug_sandbox::{
    Egress, Failure, FailureKind, Network, PortUrl, Ports, Result, async_trait,
};
use tokio::net::TcpSocket;

use super::namespace::{Namespace, Purpose};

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
        self.variables().await.map(drop)
    }

    /// The sandbox has been destroyed through this handle.
    pub(super) fn sandbox_ended(&self) {
        forward::close(self.namespace.id());
    }

    /// Variables for a command that is about to start. The sandbox's and its own override them.
    ///
    /// Another process may have changed the rules, or stopped and resumed the sandbox.
    pub(super) async fn variables(&self) -> Result<Vec<(String, String)>> {
        let rules = self.namespace.rules()?;
        if rules.is_closed() {
            return Ok(Vec::new());
        }
        proxy::start(&self.namespace).await?;
        Ok(proxy::variables(&rules))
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
        self.namespace.set_rules(rules).await?;
        match self.sandbox_runs().await {
            // Its resume will start the proxy.
            Err(failure) if failure.code() == "sandbox.not-running" => Ok(()),
            started => started,
        }
    }
}

#[async_trait]
impl Ports for Networking {
    async fn list(&self) -> Result<Vec<u16>> {
        let mut ports = listening::ports(&self.namespace).await?;
        ports.remove(&proxy::PORT);
        Ok(ports.into_iter().collect())
    }

    async fn url(&self, port: u16) -> Result<PortUrl> {
        if [0, proxy::PORT].contains(&port) {
            let message = format!("port {port} is reserved; have the server listen on another");
            return Err(Failure::invalid("port.reserved", message));
        }
        self.namespace.state().await?;
        forward::open(&self.namespace, port)
    }
}

/// A socket inside the sandbox that can bind or connect to `address`.
async fn socket_for(namespace: &Namespace, address: SocketAddr, why: Purpose) -> Result<TcpSocket> {
    let socket = namespace.tcp_socket(address.is_ipv6(), why).await?;
    Ok(TcpSocket::from_std_stream(socket.into()))
}

fn cannot(what: &str, error: &io::Error) -> Failure {
    Failure::new(FailureKind::Unavailable, "local.network", format!("cannot {what}: {error}"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
