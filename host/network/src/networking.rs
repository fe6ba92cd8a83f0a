//! A sandbox's egress and ports, as one handle to it has them.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use sandplug_sandbox::{
    ConnectionCount, Egress, Failure, FailureKind, Network, Placeholder, PortUrl, Ports, Result,
    SecretProxy, async_trait,
};

use crate::{
    control::{self, Need, Wanted},
    link::{SandboxLink, StoredSettings, manage},
    lock,
    messages::{EGRESS_PORT, Status, TOKEN_HEADER},
    proxy::ProxySettings,
    trust,
};

/// Each handle to a sandbox has its own, so one process may have several for one sandbox.
pub struct Networking<L> {
    proxy: Option<ProxySettings>,
    link: L,
    /// What was set through this handle. Nothing else can give them to a new carrier.
    placeholders: Mutex<Option<Arc<[Placeholder]>>>,
}

impl<L: SandboxLink> Networking<L> {
    /// It does nothing until it is used.
    pub fn new(proxy: Option<ProxySettings>, link: L) -> Self {
        Self { proxy, link, placeholders: Mutex::default() }
    }

    /// Keeps placeholders for the commands of this handle, and for a new carrier.
    pub fn remember(&self, placeholders: &[Placeholder]) {
        *lock(&self.placeholders) = Some(placeholders.into());
    }

    /// The sandbox has been created, forked, resumed, or opened while it is not stopped.
    pub async fn sandbox_runs(&self) -> Result<()> {
        self.update(Need::Nothing).await.map(drop)
    }

    /// Variables for a command that is about to start. The sandbox's and its own override them.
    pub async fn variables(&self) -> Result<Vec<(String, String)>> {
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

    fn settings(&self) -> Result<StoredSettings> {
        self.link.settings().map_err(|error| self.link.explain(&error))
    }

    fn stored_rules(&self) -> Result<Network> {
        let rules = self.settings()?.rules;
        Network::parse(&rules.allow, &rules.deny)
    }

    /// Brings the carrier up to date, and starts one if there is work for it.
    async fn update(&self, need: Need) -> Result<Status> {
        let (folder, placeholders) = (self.link.folder(), lock(&self.placeholders).clone());
        let wanted = Wanted { proxy: self.proxy.clone(), placeholders, need };
        // Most sandboxes never have one, and should not wait for a thread to find that out.
        if !control::has_been_started(folder)
            && !wanted.needs_carrier(folder, &self.settings()?.rules)
        {
            return Ok(Status::default());
        }
        match manage(&self.link, move |link| control::update(link, &wanted)).await? {
            Some(outcome) => outcome,
            None => Err(self.link.why_not_carried().await),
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
impl<L: SandboxLink> Egress for Networking<L> {
    async fn rules(&self) -> Result<Network> {
        self.link.require_existence().await?;
        self.stored_rules()
    }

    async fn set_rules(&self, rules: &Network) -> Result<()> {
        rules.check()?;
        let before = self.stored_rules()?;
        self.link.store_rules(rules.clone()).await?;
        match self.update_unless_stopped(Need::Nothing).await {
            Err(failure) if failure.kind() == FailureKind::Unsupported => {
                self.link.store_rules(before).await.and(Err(failure))
            }
            outcome => outcome,
        }
    }

    async fn take_connections(&self) -> Result<Vec<ConnectionCount>> {
        let rules = self.stored_rules()?;
        manage(&self.link, move |link| control::take_connections(link, &rules)).await
    }

    async fn set_placeholders(&self, placeholders: &[Placeholder]) -> Result<()> {
        let list = placeholders.to_vec();
        manage(&self.link, move |link| control::put_in_force(link.folder(), &list)).await?;
        self.remember(placeholders);
        self.update_unless_stopped(Need::OwnPlaceholders).await
    }

    async fn open_secret_proxy(&self, placeholder: &Placeholder) -> Result<SecretProxy> {
        self.update(Need::Carrier).await?;
        trust::install(&self.link).await?;
        let placeholder = placeholder.clone();
        let opening =
            manage(&self.link, move |link| control::open_secret_proxy(link, &placeholder));
        let (port, connection) = opening.await??;
        let url = format!("http://{}:{port}", Ipv4Addr::LOCALHOST);
        Ok(SecretProxy::new(url, trust::BUNDLE.into(), connection))
    }
}

#[async_trait]
impl<L: SandboxLink> Ports for Networking<L> {
    async fn list(&self) -> Result<Vec<u16>> {
        let mut ports = self.link.listening_ports().await?;
        let own = self.update(Need::Nothing).await?.own_ports;
        ports.retain(|port| !own.contains(port));
        Ok(ports.into_iter().collect())
    }

    async fn url(&self, port: u16) -> Result<PortUrl> {
        if [0, EGRESS_PORT].contains(&port) {
            let message =
                format!("port {port} is reserved; have the server listen on another port");
            return Err(Failure::invalid("port.reserved", message));
        }
        self.link.require_existence().await?;
        manage(&self.link, move |link| control::add_forward(link, port)).await??;
        self.update_unless_stopped(Need::Nothing).await?;
        // The carrier may have found the first choice taken.
        let outside = manage(&self.link, move |link| control::add_forward(link, port)).await??;
        let headers = self.settings()?.token.map(|token| (TOKEN_HEADER.into(), token));
        let url = format!("http://{}:{outside}", Ipv4Addr::LOCALHOST);
        Ok(PortUrl::new(url, headers.into_iter().collect()))
    }
}
