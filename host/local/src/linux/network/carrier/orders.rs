//! Carrying out the orders of hosts, any number of which may come and go.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io,
    os::{fd::OwnedFd, unix::net},
    sync::Arc,
    time::Duration,
};

use sandplug_sandbox::Network;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UdpSocket, UnixListener, UnixStream, unix::pipe},
    sync::mpsc,
    time::sleep,
};

use super::{
    connection::{ACCEPT_PAUSE, ConnectionLimit},
    egress::{Diverted, Egress},
    forward::{self, Forward},
    proxy::CompanyProxy,
    secrets::SecretServers,
};
use crate::platform::{
    codec,
    liveness::is_readable_within,
    network::messages::{Configuration, Order, Report, Secrets, Status, digest},
    socket,
};

pub(super) struct Carrier {
    egress: Arc<Egress>,
    /// Why the sandbox can have ports but no egress.
    undiverted: Option<io::Error>,
    inbound: ConnectionLimit,
    forwards: BTreeMap<u16, u16>,
    status: Status,
}

impl Carrier {
    pub(super) fn new(
        egress: Arc<Egress>,
        resolver: Option<OwnedFd>,
        [ipv4, ipv6]: [io::Result<Diverted>; 2],
    ) -> io::Result<Self> {
        if let Some(socket) = resolver {
            tokio::spawn(Arc::clone(&egress).answer_queries(UdpSocket::from_std(socket.into())?));
        }
        let undiverted = ipv4.and_then(|diverted| egress.serve(diverted)).err();
        // The kernel may have no IPv6. Names still reach servers that have nothing else.
        let _ = ipv6.and_then(|diverted| egress.serve(diverted));
        let inbound = ConnectionLimit::new(forward::MAX_CONNECTIONS);
        Ok(Self {
            egress,
            undiverted,
            inbound,
            forwards: BTreeMap::new(),
            status: Status::default(),
        })
    }

    /// Takes one order at a time, until the init has ended.
    pub(super) async fn serve(
        mut self,
        orders: net::UnixListener,
        init: OwnedFd,
    ) -> io::Result<()> {
        orders.set_nonblocking(true)?;
        let orders = UnixListener::from_std(orders)?;
        // No pipe, but never read either: this is Tokio's safe way to wait for any descriptor.
        let init = pipe::Receiver::from_owned_fd_unchecked(init)?;
        let (sender, mut received) = mpsc::channel(1);
        tokio::spawn(receive_orders(orders, sender));
        loop {
            let (order, host) = tokio::select! {
                _ = init.readable() => return Ok(()),
                Some(received) = received.recv() => received,
            };
            // The order may be meant for the carrier of the sandbox's next init.
            if is_readable_within(&init, Duration::ZERO) {
                return Ok(());
            }
            let (report, lent) = self.obey(order).await;
            tokio::spawn(reply(host, report, lent));
        }
    }

    /// Also returns the secrets that are to work for as long as the host stays connected.
    async fn obey(&mut self, order: Order) -> (Report, Option<SecretServers>) {
        let report = match order {
            Order::Describe => self.describe(),
            Order::Configure { settings } => match self.configure(settings).await {
                Ok(()) => self.describe(),
                Err(report) => report,
            },
            Order::TakeConnections => Report::Counted { tally: self.egress.dialer.take_tally() },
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
                    Forward { port, token: token.clone() }.open(wanted, self.inbound.clone());
                let outside =
                    opened.await.map_err(|it| failed("listen on the host's loopback", &it))?;
                self.forwards.insert(port, outside);
            }
        }
        Ok(())
    }

    async fn open_secret_proxy(&self, secrets: Secrets) -> io::Result<(u16, SecretServers)> {
        let (servers, Egress { dialer, limit, .. }) = (SecretServers::new(secrets)?, &*self.egress);
        Ok((servers.open_proxy(Arc::clone(dialer), limit.clone()).await?, servers))
    }
}

pub(super) fn failed(step: &str, reason: &dyn Display) -> Report {
    Report::Failed { step: step.into(), reason: reason.to_string() }
}

/// Each in a task of its own, so that a host that is stopped halfway holds up no other.
async fn receive_orders(listener: UnixListener, orders: mpsc::Sender<(Order, UnixStream)>) {
    loop {
        let Ok((mut host, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let orders = orders.clone();
        tokio::spawn(async move {
            match socket::receive_async(&mut host).await {
                Ok((order, _)) => drop(orders.send((order, host)).await),
                Err(error) => {
                    reply(host, failed("read an order for the network", &error), None).await;
                }
            }
        });
    }
}

async fn reply(mut host: UnixStream, report: Report, lent: Option<SecretServers>) {
    if host.write_all(&codec::encode(&report)).await.is_ok() && lent.is_some() {
        let _ = host.read_u8().await;
    }
}
