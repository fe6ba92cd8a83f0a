//! The way out: answering a sandbox's lookups, and carrying its connections.
//!
//! A granted name gets an address of ours, so a connection to that address is a connection to that
//! name, whatever the client goes on to say.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
    time::Duration,
};

use sandplug_sandbox::{Destination, Hosts, Network};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::{
    net::{TcpListener, TcpStream, UdpSocket},
    sync::oneshot,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    connection::{BACKLOG, Connection, ConnectionLimit, accept},
    destination::{Dialer, Target},
    diversion,
    handshake::{Handshakes, Syn, hold_syns},
    idle::IdleTimeoutStream,
    init,
    names::Aliases,
    secrets::SecretServers,
    splice,
};
use crate::platform::network::{
    lock,
    messages::EGRESS_PORT,
    query::{Answer, Query},
};

/// A client past this gets no answer to its SYN, and so waits.
const MAX_CONNECTIONS: usize = 512;
/// A query past this is dropped, and so sent again.
const MAX_QUERIES: usize = 256;
const MAX_QUERY_BYTES: usize = 512;
/// How long a server is held for a client that may have given up.
const ACCEPT_TIME: Duration = Duration::from_secs(5);

/// The sockets to which the kernel brings one family's connections.
pub(super) struct Diverted {
    listener: Socket,
    handshakes: Handshakes<OwnedFd>,
}

impl Diverted {
    /// Call it inside the sandbox's network namespace.
    pub(super) fn set_up(loopback: IpAddr) -> io::Result<Self> {
        let usual = SocketAddr::new(loopback, EGRESS_PORT);
        let listener = Socket::new(Domain::for_address(usual), Type::STREAM.nonblocking(), None)?;
        match loopback {
            IpAddr::V4(_) => listener.set_ip_transparent_v4(true)?,
            IpAddr::V6(_) => listener.set_ip_transparent_v6(true)?,
        }
        // A program inside may have taken the usual port.
        listen(&listener, usual).or_else(|_| listen(&listener, SocketAddr::new(loopback, 0)))?;
        let handshakes = Handshakes::open(loopback)?;
        diversion::divert_to(listener.local_addr()?.as_socket().unwrap_or(usual))?;
        Ok(Self { listener, handshakes })
    }
}

pub(super) struct Egress {
    pub(super) dialer: Arc<Dialer>,
    pub(super) limit: ConnectionLimit,
    secrets: Mutex<SecretServers>,
    aliases: Mutex<Aliases>,
    /// By the client's address and its destination, who awaits each connection that has begun.
    awaited: Mutex<HashMap<(SocketAddr, SocketAddr), oneshot::Sender<TcpStream>>>,
    /// Where the kernel diverts to.
    diverted: Mutex<Vec<SocketAddr>>,
    /// The host's loopback ports that the rules grant, each at the same address inside.
    loopback: Mutex<BTreeMap<SocketAddr, AbortOnDropHandle<()>>>,
}

impl Egress {
    pub(super) fn new() -> Arc<Self> {
        let (secrets, aliases, awaited, diverted, loopback) = Default::default();
        let (dialer, limit) = (Arc::new(Dialer::new()), ConnectionLimit::new(MAX_CONNECTIONS));
        Arc::new(Self { dialer, limit, secrets, aliases, awaited, diverted, loopback })
    }

    pub(super) fn serve(self: &Arc<Self>, diverted: Diverted) -> io::Result<()> {
        let listener = TcpListener::from_std(diverted.listener.into())?;
        lock(&self.diverted).push(listener.local_addr()?);
        tokio::spawn(Arc::clone(self).hand_over_clients(listener));
        tokio::spawn(Arc::clone(self).watch(Arc::new(diverted.handshakes.register()?)));
        Ok(())
    }

    pub(super) async fn set_rules(self: &Arc<Self>, rules: Network) {
        let granted = rules.allow.iter().filter_map(Destination::exact);
        let granted: Vec<_> = granted.filter(|address| address.ip().is_loopback()).collect();
        lock(&self.loopback).retain(|address, _| granted.contains(address));
        for rule in &rules.allow {
            // A program may have looked it up under an earlier carrier.
            if let Hosts::Name(name) = rule.hosts() {
                lock(&self.aliases).address_of(name);
            }
        }
        self.dialer.set_rules(rules);
        for address in granted {
            // A server of the sandbox's own that is there already keeps its port.
            if !lock(&self.loopback).contains_key(&address)
                && let Ok(listener) = listen_inside(address).await
            {
                let serving = tokio::spawn(Arc::clone(self).hand_over_clients(listener));
                lock(&self.loopback).insert(address, AbortOnDropHandle::new(serving));
            }
        }
    }

    pub(super) fn set_secrets(&self, secrets: SecretServers) {
        *lock(&self.secrets) = secrets;
    }

    pub(super) fn own_ports(&self) -> Vec<u16> {
        let (diverted, loopback) = (lock(&self.diverted), lock(&self.loopback));
        diverted.iter().chain(loopback.keys()).map(SocketAddr::port).collect()
    }

    pub(super) async fn answer_queries(self: Arc<Self>, socket: UdpSocket) {
        let (socket, limit) = (Arc::new(socket), ConnectionLimit::new(MAX_QUERIES));
        let mut bytes = [0; MAX_QUERY_BYTES];
        loop {
            let Ok((size, client)) = socket.recv_from(&mut bytes).await else { continue };
            let query = bytes.get(..size).and_then(Query::parse);
            let Some((query, place)) = query.zip(limit.try_admit()) else { continue };
            let (egress, socket) = (Arc::clone(&self), Arc::clone(&socket));
            place.spawn(async move {
                let response = query.answer(egress.resolve(&query).await)?;
                socket.send_to(&response, client).await.ok()
            });
        }
    }

    async fn resolve(&self, query: &Query) -> Answer {
        let Some(name) = query.name() else { return Answer::NoSuchName };
        match (self.dialer.permits_lookup(&name), query.is_for_address()) {
            (false, is_counted) => {
                if is_counted {
                    self.dialer.count(&name, true);
                }
                Answer::NoSuchName
            }
            (true, false) => Answer::Empty,
            (true, true) => match self.dialer.look_up(&name).await {
                Ok(_) => Answer::Address(lock(&self.aliases).address_of(&name)),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => Answer::TryAgain,
                Err(_) => Answer::NoSuchName,
            },
        }
    }

    async fn watch(self: Arc<Self>, handshakes: Arc<Handshakes>) {
        loop {
            let Some(syn) = handshakes.next().await else { continue };
            let (key, to) = ((syn.client, syn.destination), syn.destination);
            if to.ip().is_loopback() && !lock(&self.loopback).contains_key(&to) {
                if lock(&self.diverted).contains(&to) {
                    handshakes.refuse(&syn);
                }
            } else if !lock(&self.awaited).contains_key(&key)
                && let Some(connection) = self.limit.try_admit()
            {
                let (sender, client) = oneshot::channel();
                lock(&self.awaited).insert(key, sender);
                let (egress, handshakes) = (Arc::clone(&self), Arc::clone(&handshakes));
                let attempt = Attempt { egress, handshakes, syn, client };
                connection.spawn(attempt.carry(connection.clone()));
            }
        }
    }

    async fn hand_over_clients(self: Arc<Self>, listener: TcpListener) {
        loop {
            let client = accept(&listener).await;
            let key = client.peer_addr().ok().zip(client.local_addr().ok());
            match key.and_then(|key| lock(&self.awaited).remove(&key)) {
                Some(awaiting) => drop(awaiting.send(client)),
                None => drop(SockRef::from(&client).set_linger(Some(Duration::ZERO))),
            }
        }
    }

    /// Nothing for an address of ours that no name has.
    fn target_at(&self, address: SocketAddr) -> Option<Target> {
        match address.ip().to_canonical() {
            IpAddr::V4(ip) if Aliases::is_in_range(ip) && !self.dialer.names_address(address) => {
                lock(&self.aliases).name_of(ip).map(|name| Target::Name(name, address.port()))
            }
            ip => Some(Target::Address(SocketAddr::new(ip, address.port()))),
        }
    }
}

/// A connection whose SYN is being held.
struct Attempt {
    egress: Arc<Egress>,
    handshakes: Arc<Handshakes>,
    syn: Syn,
    client: oneshot::Receiver<TcpStream>,
}

impl Attempt {
    async fn carry(mut self, connection: Connection) -> Option<()> {
        let Some((target, server)) = self.reach_server(&connection).await else {
            self.handshakes.refuse(&self.syn);
            return None;
        };
        self.handshakes.let_through(&self.syn);
        let client = timeout(ACCEPT_TIME, &mut self.client).await.ok()?.ok()?;
        let secret_server = lock(&self.egress.secrets).at(&target);
        let dialer = Arc::clone(&self.egress.dialer);
        drop(self);
        match secret_server {
            Some(it) => {
                it.stand_in(IdleTimeoutStream::new(client), server, dialer, connection).await
            }
            None => splice::join(client, server).await.ok(),
        }
    }

    async fn reach_server(&self, connection: &Connection) -> Option<(Target, TcpStream)> {
        let target = self.egress.target_at(self.syn.destination)?;
        let server = self.egress.dialer.connect(&target, connection).await.ok()?;
        Some((target, server))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.client.close();
        // Unless a later connection has taken its place.
        let (mut awaited, key) =
            (lock(&self.egress.awaited), (self.syn.client, self.syn.destination));
        if awaited.get(&key).is_some_and(oneshot::Sender::is_closed) {
            awaited.remove(&key);
        }
    }
}

async fn listen_inside(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = init::socket_for_upkeep(address).await?;
    listen(&listener, address)?;
    TcpListener::from_std(listener.into())
}

fn listen(listener: &Socket, address: SocketAddr) -> io::Result<()> {
    hold_syns(listener)?;
    listener.set_reuse_address(true)?;
    listener.bind(&address.into())?;
    listener.listen(BACKLOG)
}
