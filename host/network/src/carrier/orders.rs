//! Carrying out the orders of hosts, any number of which may come and go.

use std::{collections::BTreeMap, fmt::Display, io, sync::Arc};

use sandplug_init::codec;
use sandplug_sandbox::Network;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
};

use super::{
    connection::ConnectionLimit,
    egress::Egress,
    forward::{self, Forward},
    inside::{Datagrams, Diverted, Inside, Stream},
    proxy::CompanyProxy,
    secrets::SecretServers,
};
use crate::{
    messages::{self, Configuration, Order, Report, Secrets, Status, digest},
    tally::Tally,
};

/// Carries one sandbox's connections. It refuses all until its first order.
pub struct Carrier<I: Inside> {
    egress: Arc<Egress<I>>,
    /// Why the sandbox can have ports but no egress.
    undiverted: Option<io::Error>,
    inbound: ConnectionLimit,
    forwards: BTreeMap<u16, u16>,
    status: Status,
}

impl<I: Inside> Carrier<I> {
    /// Starts to serve the sandbox's socket for DNS, and what is diverted for IPv4 and for IPv6.
    pub fn new(
        inside: I,
        resolver: Option<impl Datagrams>,
        [ipv4, ipv6]: [io::Result<Diverted<I::Listener, impl Datagrams>>; 2],
    ) -> Self {
        let egress = Egress::new(inside);
        if let Some(socket) = resolver {
            tokio::spawn(Arc::clone(&egress).answer_queries(socket));
        }
        let undiverted = ipv4.and_then(|diverted| egress.serve(diverted)).err();
        // The kernel may have no IPv6. Names still reach servers that have nothing else.
        let _ = ipv6.and_then(|diverted| egress.serve(diverted));
        let inbound = ConnectionLimit::new(forward::MAX_CONNECTIONS);
        Self { egress, undiverted, inbound, forwards: BTreeMap::new(), status: Status::default() }
    }

    /// Carries out an order, and sends its report to the host that gave it.
    pub async fn answer(&mut self, order: Order, host: impl Stream) {
        let (report, lent) = self.obey(order).await;
        tokio::spawn(reply(host, report, lent));
    }

    /// The counts that no host has taken yet.
    pub fn take_tally(&self) -> Tally {
        self.egress.dialer.take_tally()
    }

    /// Also returns the secrets that are to work for as long as the host stays connected.
    async fn obey(&mut self, order: Order) -> (Report, Option<SecretServers>) {
        let report = match order {
            Order::Describe => self.describe(),
            Order::Configure { settings } => match self.configure(settings).await {
                Ok(()) => self.describe(),
                Err(report) => report,
            },
            Order::TakeConnections => Report::Counted { tally: self.take_tally() },
            Order::OpenSecretProxy { secrets } => match self.open_secret_proxy(secrets).await {
                Ok((port, servers)) => return (Report::Opened { port }, Some(servers)),
                Err(error) => failed("let the sandbox use a secret", &error),
            },
        };
        (report, None)
    }

    fn describe(&self) -> Report {
        let forwards = self.forwards.clone().into_iter().collect();
        let status = Status { forwards, own_ports: self.egress.own_ports(), ..self.status.clone() };
        Report::Described { status }
    }

    async fn configure(&mut self, settings: Configuration) -> Result<(), Report> {
        let Configuration { rules, forwards, token, proxy, secrets } = settings;
        // First, so that no connection goes round it.
        if let Some(proxy) = proxy {
            let (digest, proxy) = (digest(&proxy), CompanyProxy::new(proxy));
            self.egress.dialer.set_proxy(proxy.map_err(|it| failed("use the proxy", &it))?);
            self.status.proxy = Some(digest);
        }
        let network = Network::parse(&rules.allow, &rules.deny);
        let network = network.map_err(|it| failed("read the network rules", &it))?;
        if let Some(error) = self.undiverted.as_ref().filter(|_| !network.is_closed()) {
            return Err(Report::Unsupported { reason: error.to_string() });
        }
        self.egress.set_rules(network).await;
        self.status.rules = Some(digest(&rules));
        if let Some(secrets) = secrets {
            let (digest, servers) = (digest(&secrets.list), SecretServers::new(secrets));
            self.egress.set_secrets(servers.map_err(|it| failed("use the secrets", &it))?);
            self.status.secrets = Some(digest);
        }
        for (port, wanted) in forwards {
            if !self.forwards.contains_key(&port) {
                let opened =
                    Forward { inside: self.egress.inside.clone(), port, token: token.clone() }
                        .open(wanted, self.inbound.clone());
                let outside =
                    opened.await.map_err(|it| failed("listen on the host's loopback", &it))?;
                self.forwards.insert(port, outside);
            }
        }
        Ok(())
    }

    async fn open_secret_proxy(&self, secrets: Secrets) -> io::Result<(u16, SecretServers)> {
        let (servers, Egress { inside, dialer, limit, .. }) =
            (SecretServers::new(secrets)?, &*self.egress);
        Ok((servers.open_proxy(inside, Arc::clone(dialer), limit.clone()).await?, servers))
    }
}

/// The report of a step that has failed. The step is worded to follow "cannot".
pub fn failed(step: &str, reason: &dyn Display) -> Report {
    Report::Failed { step: step.into(), reason: reason.to_string() }
}

/// Passes on a host's order. Give each a task, so that a host that is stopped holds up no other.
pub async fn receive_order<S: Stream>(mut host: S, orders: mpsc::Sender<(Order, S)>) {
    match messages::receive(&mut host).await {
        Ok(order) => drop(orders.send((order, host)).await),
        Err(error) => {
            reply(host, failed("read a request to the sandbox's network process", &error), None)
                .await;
        }
    }
}

async fn reply(mut host: impl Stream, report: Report, lent: Option<SecretServers>) {
    if host.write_all(&codec::encode(&report)).await.is_ok() && lent.is_some() {
        let _ = host.read_u8().await;
    }
}
