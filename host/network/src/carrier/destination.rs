//! Holding each connection to the rules, from before it is made until it ends.

use std::{
    fmt, io, mem,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use hyper::StatusCode;
use sandplug_init::life::now_nanos;
use sandplug_sandbox::{Destination, Hosts, Network};
use tokio::{net::TcpStream, time::timeout};

use super::{
    connection::{Connection, WeakConnection},
    http::Refusal,
    names::Lookups,
    proxy::CompanyProxy,
};
use crate::{
    lock,
    tally::{Count, Tally},
};

const MAX_ATTEMPTS: usize = 4;
const CONNECT_TIME: Duration = Duration::from_secs(15);

/// Where a client asks to be connected.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Target {
    Name(String, u16),
    Address(SocketAddr),
}

impl Target {
    /// Nothing unless it is one host, with a port.
    pub(super) fn of(server: &Destination) -> Option<Self> {
        match server.hosts() {
            Hosts::Name(name) => Some(Self::Name(name.clone(), server.port()?)),
            _ => server.exact().map(Self::Address),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name, port) => write!(f, "{name}:{port}"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

/// One way to a target.
#[derive(Clone, PartialEq, Eq)]
struct Route {
    target: Target,
    /// None for a name that only the company's proxy can look up.
    address: Option<SocketAddr>,
    /// Even with a public address, the host is no part of the internet.
    is_host: bool,
}

impl Route {
    fn is_permitted(&self, rules: &Network) -> bool {
        match (&self.target, self.address) {
            (_, Some(address)) if self.is_host && !has_own_rule(rules, address) => false,
            (Target::Name(name, port), None) => rules.permits_name(name, *port),
            (Target::Name(name, _), Some(address)) => rules.permits(Some(name), address),
            (Target::Address(address), _) => rules.permits(None, *address),
        }
    }
}

/// Makes every connection that leaves the sandbox, and counts them.
pub(super) struct Dialer {
    rules: Mutex<Network>,
    proxy: Mutex<Option<Arc<CompanyProxy>>>,
    lookups: Lookups,
    open: Mutex<Vec<(Route, WeakConnection)>>,
    tally: Mutex<Tally>,
}

impl Dialer {
    pub(super) fn new() -> Self {
        let (rules, proxy, open, tally) = Default::default();
        Self { rules, proxy, lookups: Lookups::new(), open, tally }
    }

    /// Cuts the connections that the new rules would refuse.
    pub(super) fn set_rules(&self, rules: Network) {
        for (route, connection) in lock(&self.open).iter() {
            if !route.is_permitted(&rules) {
                connection.cut();
            }
        }
        *lock(&self.rules) = rules;
    }

    pub(super) fn set_proxy(&self, proxy: CompanyProxy) {
        *lock(&self.proxy) = Some(Arc::new(proxy));
    }

    pub(super) fn take_tally(&self) -> Tally {
        mem::take(&mut lock(&self.tally))
    }

    pub(super) fn count(&self, destination: &dyn fmt::Display, is_refused: bool) {
        let count = Count { attempts: 1, last_at_nanos: now_nanos() };
        lock(&self.tally).add(destination.to_string(), is_refused, count);
    }

    pub(super) fn permits_lookup(&self, name: &str) -> bool {
        lock(&self.rules).permits_lookup(name)
    }

    pub(super) fn names_address(&self, address: SocketAddr) -> bool {
        has_own_rule(&lock(&self.rules), address)
    }

    /// Looks up a name that is permitted. It has no addresses if it is left to the company's proxy.
    pub(super) async fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        match self.lookups.addresses(name).await {
            Err(_) if lock(&self.proxy).is_some() => Ok(Vec::new()),
            found => found,
        }
    }

    /// Connects to an address that has been checked, never to the name again.
    pub(super) async fn connect(
        &self,
        target: &Target,
        connection: &Connection,
    ) -> Result<TcpStream, Refusal> {
        let mut error = io::ErrorKind::NotFound.into();
        for route in self.permitted_routes(target).await?.into_iter().take(MAX_ATTEMPTS) {
            // The rules may have changed during the last attempt.
            if !route.is_permitted(&lock(&self.rules)) {
                continue;
            }
            self.watch(route.clone(), connection);
            match in_time(self.take(&route)).await {
                Ok(server) => return Ok(server),
                Err(failed) => error = failed,
            }
            lock(&self.open).retain(|(known, of)| !(of.is(connection) && *known == route));
        }
        Err(Refusal::unreachable(target, &error))
    }

    async fn permitted_routes(&self, target: &Target) -> Result<Vec<Route>, Refusal> {
        let unreachable = |error| Refusal::unreachable(target, &error);
        let mut addresses: Vec<_> = match target {
            Target::Address(address) => vec![Some(*address)],
            Target::Name(name, port) if lock(&self.rules).permits_name(name, *port) => {
                let found = self.look_up(name).await.map_err(unreachable)?;
                found.into_iter().map(|ip| Some((ip, *port).into())).collect()
            }
            Target::Name(..) => return Err(self.refuse(target)),
        };
        addresses.extend(addresses.is_empty().then_some(None));
        let interfaces = if_addrs::get_if_addrs().map_err(unreachable)?;
        let routes = addresses.into_iter().map(|address| {
            let is_host = interfaces.iter().any(|it| address.is_some_and(|to| to.ip() == it.ip()));
            Route { target: target.clone(), address, is_host }
        });
        let rules = lock(&self.rules);
        let (permitted, refused): (Vec<_>, Vec<_>) = routes.partition(|it| it.is_permitted(&rules));
        if permitted.is_empty() {
            // It is the address that lacks a rule.
            let address = refused.first().and_then(|route| route.address);
            return Err(self.refuse(&address.map_or_else(|| target.clone(), Target::Address)));
        }
        self.count(target, false);
        Ok(permitted)
    }

    async fn take(&self, route: &Route) -> io::Result<TcpStream> {
        let proxy = lock(&self.proxy).clone();
        let server = match proxy.filter(|proxy| proxy.is_for(&route.target, route.address)) {
            Some(proxy) => proxy.connect(&route.target).await,
            None => TcpStream::connect(route.address.ok_or(io::ErrorKind::NotFound)?).await,
        }?;
        // The two ends have already chosen when to send.
        let _ = server.set_nodelay(true);
        Ok(server)
    }

    fn watch(&self, route: Route, connection: &Connection) {
        let mut open = lock(&self.open);
        open.retain(|(_, connection)| connection.is_open());
        if !open.iter().any(|(known, of)| of.is(connection) && *known == route) {
            open.push((route, connection.downgrade()));
        }
    }

    fn refuse(&self, target: &Target) -> Refusal {
        self.count(target, true);
        Refusal(StatusCode::FORBIDDEN, format!("the network rules do not allow {target}"))
    }
}

fn has_own_rule(rules: &Network, address: SocketAddr) -> bool {
    rules.allow.iter().any(|rule| rule.exact() == Some(address))
}

/// Bounds the time to look a name up, or to connect.
pub async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(CONNECT_TIME, work).await?
}
