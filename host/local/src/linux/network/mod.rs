//! A sandbox's egress and ports.
//!
//! A sandbox has only a loopback interface. Its [`carrier`], a process outside it, relays between
//! sockets inside and its own. It starts at first need, outlives the host, and ends with the init.
//! This side gives it its orders, in [`control`].

mod carrier;
mod control;
mod listening;
mod messages;
mod query;
mod tally;
mod trust;

use std::{
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sandplug_sandbox::{
    ConnectionCount, Egress, Failure, FailureKind, Network, Placeholder, PortUrl, Ports, Result,
    SecretProxy, async_trait,
};

use self::{
    control::{Need, Wanted},
    messages::{EGRESS_PORT, Status, TOKEN_HEADER},
};
use super::link::Link;
use crate::provider::Settings;

/// Each handle to a sandbox has its own, so one process may have several for one sandbox.
pub(super) struct Networking {
    settings: Arc<Settings>,
    link: Link,
    /// What was set through this handle. Nothing else can give them to a new carrier.
    placeholders: Mutex<Option<Arc<[Placeholder]>>>,
}

impl Networking {
    pub(super) fn new(settings: Arc<Settings>, link: Link) -> Self {
        Self { settings, link, placeholders: Mutex::default() }
    }

    pub(super) fn remember(&self, placeholders: &[Placeholder]) {
        *lock(&self.placeholders) = Some(placeholders.into());
    }

    /// The sandbox has been created, forked, resumed, or opened while it is not stopped.
    pub(super) async fn sandbox_runs(&self) -> Result<()> {
        self.update(Need::Nothing).await.map(drop)
    }

    /// Variables for a command that is about to start. The sandbox's and its own override them.
    pub(super) async fn variables(&self) -> Result<Vec<(String, String)>> {
        // The carrier may have died.
        self.sandbox_runs().await?;
        let placeholders = lock(&self.placeholders).clone().unwrap_or_default();
        let mut variables: Vec<_> =
            placeholders.iter().map(|it| (it.variable.clone(), it.text())).collect();
        if placeholders.iter().any(|it| it.origin.is_secure()) {
            // Without the file TLS fails, and a command can still make room for it.
            let _ = trust::install(&self.link).await;
            variables.extend(trust::VARIABLES.map(|name| (name.into(), trust::BUNDLE.into())));
        }
        Ok(variables)
    }

    /// Brings the carrier up to date, and starts one if there is work for it.
    async fn update(&self, need: Need) -> Result<Status> {
        let (settings, placeholders) =
            (Arc::clone(&self.settings), lock(&self.placeholders).clone());
        let wanted = Wanted { settings, placeholders, need };
        // Most sandboxes never have one, and should not wait for a thread to find that out.
        if !control::has_been_started(&self.link.slot)
            && !wanted.needs_carrier(&self.link.slot, &self.link.record()?)
        {
            return Ok(Status::default());
        }
        match self.link.manage(move |slot| control::update(slot, &wanted)).await? {
            Some(outcome) => outcome,
            None => Err(self.link.interruption().await),
        }
    }

    /// The same, for a change that a stopped sandbox gets when it resumes.
    async fn update_unless_stopped(&self, need: Need) -> Result<()> {
        match self.update(need).await {
            Err(failure) if failure.code() == "sandbox.not-running" => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

#[async_trait]
impl Egress for Networking {
    async fn rules(&self) -> Result<Network> {
        self.link.life().await?;
        self.link.record()?.network()
    }

    async fn set_rules(&self, rules: &Network) -> Result<()> {
        rules.check()?;
        let store = |rules: Network| {
            self.link.change_record(move |record| {
                record.set_network(&rules);
                Ok(())
            })
        };
        let before = self.link.record()?.network()?;
        store(rules.clone()).await?;
        match self.update_unless_stopped(Need::Nothing).await {
            Err(failure) if failure.kind() == FailureKind::Unsupported => {
                store(before).await.and(Err(failure))
            }
            outcome => outcome,
        }
    }

    async fn take_connections(&self) -> Result<Vec<ConnectionCount>> {
        let rules = self.link.record()?.network()?;
        self.link.manage(move |slot| control::take_connections(slot, &rules)).await
    }

    async fn set_placeholders(&self, placeholders: &[Placeholder]) -> Result<()> {
        let list = placeholders.to_vec();
        self.link.manage(move |slot| control::put_in_force(slot, &list)).await?;
        self.remember(placeholders);
        self.update_unless_stopped(Need::OwnPlaceholders).await
    }

    async fn open_secret_proxy(&self, placeholder: &Placeholder) -> Result<SecretProxy> {
        self.update(Need::Carrier).await?;
        trust::install(&self.link).await?;
        let placeholder = placeholder.clone();
        let opening = self.link.manage(move |slot| control::open_secret_proxy(slot, &placeholder));
        let (port, connection) = opening.await??;
        let url = format!("http://{}:{port}", Ipv4Addr::LOCALHOST);
        Ok(SecretProxy::new(url, trust::BUNDLE.into(), connection))
    }
}

#[async_trait]
impl Ports for Networking {
    async fn list(&self) -> Result<Vec<u16>> {
        let mut ports = listening::ports(&self.link).await?;
        let own = self.update(Need::Nothing).await?.own_ports;
        ports.retain(|port| !own.contains(port));
        Ok(ports.into_iter().collect())
    }

    async fn url(&self, port: u16) -> Result<PortUrl> {
        if [0, EGRESS_PORT].contains(&port) {
            let message = format!("port {port} is reserved; have the server listen on another");
            return Err(Failure::invalid("port.reserved", message));
        }
        self.link.life().await?;
        self.link.manage(move |slot| control::add_forward(slot, port)).await??;
        self.update_unless_stopped(Need::Nothing).await?;
        // The carrier may have found the first choice taken.
        let outside = self.link.manage(move |slot| control::add_forward(slot, port)).await??;
        let record = self.link.record()?;
        let headers = (!record.public_ports).then(|| (TOKEN_HEADER.into(), record.port_token));
        let url = format!("http://{}:{outside}", Ipv4Addr::LOCALHOST);
        Ok(PortUrl::new(url, headers.into_iter().collect()))
    }
}

fn cannot(what: &str, error: &io::Error) -> Failure {
    Failure::new(FailureKind::Unavailable, "local.network", format!("cannot {what}: {error}"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads bytes as each thing that a sandbox can send.
#[cfg(fuzzing)]
pub(super) fn fuzz(bytes: &[u8]) {
    let _ =
        query::Query::parse(bytes).map(|query| (query.name(), query.answer(query::Answer::Empty)));
    carrier::fuzz(bytes);
}
