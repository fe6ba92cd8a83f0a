//! The way out: answering a sandbox's lookups, and carrying its connections.
//!
//! A granted name gets an address of ours, so a connection to that address is a connection to that
//! name, whatever the client goes on to say.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use sandplug_sandbox::{Destination, Hosts, Network};
use tokio::{net::TcpStream, sync::oneshot, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    connection::{Connection, ConnectionLimit},
    destination::{Dialer, Target},
    idle::IdleTimeoutStream,
    inside::{Accepted, Datagrams, Diverted, Inside, Listener},
    names::Aliases,
    secrets::SecretServers,
    syn::Syn,
};
use crate::{
    lock,
    query::{Answer, Query},
};

/// A client past this gets no answer to its SYN, and so waits.
const MAX_CONNECTIONS: usize = 512;
/// A query past this is dropped, and so sent again.
const MAX_QUERIES: usize = 256;
/// How long a server is held for a client that may have given up.
const ACCEPT_TIME: Duration = Duration::from_secs(5);

/// The client's address, and its destination.
type Ends = (SocketAddr, SocketAddr);

pub(super) struct Egress<I: Inside> {
    pub(super) inside: I,
    pub(super) dialer: Arc<Dialer>,
    pub(super) limit: ConnectionLimit,
    secrets: Mutex<SecretServers>,
    aliases: Mutex<Aliases>,
    /// Who awaits each connection that has begun.
    awaited: Mutex<HashMap<Ends, oneshot::Sender<I::Stream>>>,
    /// Where the kernel diverts to.
    diverted: Mutex<Vec<SocketAddr>>,
    /// The host's loopback ports that the rules grant, each at the same address inside.
    loopback: Mutex<BTreeMap<SocketAddr, AbortOnDropHandle<()>>>,
}

impl<I: Inside> Egress<I> {
    pub(super) fn new(inside: I) -> Arc<Self> {
        let (secrets, aliases, awaited, diverted, loopback) = Default::default();
        let (dialer, limit) = (Arc::new(Dialer::new()), ConnectionLimit::new(MAX_CONNECTIONS));
        Arc::new(Self { inside, dialer, limit, secrets, aliases, awaited, diverted, loopback })
    }

    pub(super) fn serve(
        self: &Arc<Self>,
        Diverted { listener, packets }: Diverted<I::Listener, impl Datagrams>,
    ) -> io::Result<()> {
        lock(&self.diverted).push(listener.address()?);
        tokio::spawn(Arc::clone(self).hand_over_clients(listener));
        tokio::spawn(Arc::clone(self).watch(Arc::new(packets)));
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
                && let Ok(listener) = self.inside.listen(address, true).await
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

    pub(super) async fn answer_queries(self: Arc<Self>, socket: impl Datagrams) {
        let (socket, limit) = (Arc::new(socket), ConnectionLimit::new(MAX_QUERIES));
        while let Some((bytes, client)) = socket.receive().await {
            let query = Query::parse(&bytes);
            let Some((query, place)) = query.zip(limit.try_admit()) else { continue };
            let (egress, socket) = (Arc::clone(&self), Arc::clone(&socket));
            place.spawn(async move {
                let response = query.answer(egress.resolve(&query).await)?;
                socket.send(&response, client?);
                Some(())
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

    async fn watch(self: Arc<Self>, packets: Arc<impl Datagrams>) {
        while let Some((packet, _)) = packets.receive().await {
            let Some(syn) = Syn::parse(&packet) else { continue };
            let (key, to) = ((syn.client, syn.destination), syn.destination);
            if to.ip().is_loopback() && !lock(&self.loopback).contains_key(&to) {
                if lock(&self.diverted).contains(&to) {
                    syn.refuse(&*packets);
                }
            } else if !lock(&self.awaited).contains_key(&key)
                && let Some(connection) = self.limit.try_admit()
            {
                let (sender, client) = oneshot::channel();
                lock(&self.awaited).insert(key, sender);
                let (egress, packets) = (Arc::clone(&self), Arc::clone(&packets));
                let attempt = Attempt { egress, packets, syn, client };
                connection.spawn(attempt.carry(connection.clone()));
            }
        }
    }

    async fn hand_over_clients(self: Arc<Self>, mut listener: I::Listener) {
        while let Some(Accepted { stream, client, destination }) = listener.next().await {
            match lock(&self.awaited).remove(&(client, destination)) {
                Some(awaiting) => drop(awaiting.send(stream)),
                None => I::reset(stream),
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
struct Attempt<I: Inside, D> {
    egress: Arc<Egress<I>>,
    packets: Arc<D>,
    syn: Syn,
    client: oneshot::Receiver<I::Stream>,
}

impl<I: Inside, D: Datagrams> Attempt<I, D> {
    async fn carry(mut self, connection: Connection) -> Option<()> {
        let Some((target, server)) = self.reach_server(&connection).await else {
            self.syn.refuse(&*self.packets);
            return None;
        };
        self.syn.let_through(&*self.packets);
        let client = timeout(ACCEPT_TIME, &mut self.client).await.ok()?.ok()?;
        let secret_server = lock(&self.egress.secrets).at(&target);
        let dialer = Arc::clone(&self.egress.dialer);
        drop(self);
        match secret_server {
            Some(it) => {
                it.stand_in(IdleTimeoutStream::new(client), server, dialer, connection).await
            }
            None => I::join(client, server).await.ok(),
        }
    }

    async fn reach_server(&self, connection: &Connection) -> Option<(Target, TcpStream)> {
        let target = self.egress.target_at(self.syn.destination)?;
        let server = self.egress.dialer.connect(&target, connection).await.ok()?;
        Some((target, server))
    }
}

impl<I: Inside, D> Drop for Attempt<I, D> {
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
