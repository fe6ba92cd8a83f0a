//! The way out: an HTTP proxy that listens inside a sandbox and connects from the host.
//!
//! # Two loopbacks
//!
//! `localhost` is always the sandbox's own, and `no_proxy` says so. So is `127.0.0.1`, until a
//! rule grants one of the host's ports at that address. Few clients take ports in `no_proxy`, so
//! later commands send all of that address here. The granted ports then lead to the host, and any
//! other is turned back into the sandbox. `::1` is treated alike.
//!
//! # Several processes
//!
//! Each host process listens at a loopback address of its own, which it gives to the commands that
//! it starts, so another that comes and goes cuts none of their connections. Each also listens at
//! the wildcard address, which the kernel falls back on: when a process has ended, those that are
//! left, or come later, serve its commands.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
    process,
    sync::{Arc, Mutex},
};

use hyper::{Method, Request, StatusCode, body::Incoming, header::HOST};
use sandplug_sandbox::{Hosts, Network, Result};
use tokio::net::{TcpSocket, TcpStream};

use super::{
    Namespace, Purpose, cannot,
    destination::{self, Target},
    end::EndSignal,
    lock,
    relay::{self, Answer, Refusal, in_time},
    server::{BACKLOG, Connection, Server, Service, background},
    socket_for,
};

/// Above the ports that the kernel hands out.
pub(super) const PORT: u16 = 61080;

/// The sandboxes that this process serves, each with the end signal of the namespace served.
static PROXIES: Mutex<BTreeMap<String, Arc<EndSignal>>> = Mutex::new(BTreeMap::new());

/// In 127.64.0.0/10, which has room for every pid.
fn own_address() -> SocketAddr {
    (Ipv4Addr::from_bits(0x7f40_0000 | process::id()), PORT).into()
}

pub(super) fn variables(rules: &Network) -> Vec<(String, String)> {
    let is_granted = |address: &IpAddr| {
        rules.allow.iter().any(|rule| *rule.hosts() == Hosts::Range((*address).into()))
    };
    let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    let mut direct = vec!["localhost".into(), "sandbox".into(), "0.0.0.0".into()];
    direct.extend(loopback.iter().filter(|address| !is_granted(address)).map(IpAddr::to_string));

    let (url, direct) = (format!("http://{}", own_address()), direct.join(","));
    [("http_proxy", &url), ("https_proxy", &url), ("no_proxy", &direct)]
        .into_iter()
        .flat_map(|(name, value)| {
            [(name.into(), value.clone()), (name.to_uppercase(), value.clone())]
        })
        .collect()
}

/// Makes sure that this process serves the sandbox's present namespace.
pub(super) async fn start(namespace: &Namespace) -> Result<()> {
    if lock(&PROXIES).get(namespace.id()).is_some_and(|end| !end.has_come()) {
        return Ok(());
    }
    // Asked for first, so that it never belongs to a later namespace than the sockets.
    let end = namespace.end_signal().await?;
    let mut sockets = Vec::new();
    for address in [own_address(), (Ipv4Addr::UNSPECIFIED, PORT).into()] {
        sockets.push((socket_for(namespace, address, Purpose::Upkeep).await?, address));
    }
    match serve(namespace, end, sockets) {
        // A program inside has taken the port. The command that would end it must still start.
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Ok(()),
        served => served.map_err(|error| cannot("start the sandbox's proxy", &error)),
    }
}

fn serve(
    namespace: &Namespace,
    end: OwnedFd,
    sockets: Vec<(TcpSocket, SocketAddr)>,
) -> io::Result<()> {
    let (id, mut proxies) = (namespace.id().to_owned(), lock(&PROXIES));
    if proxies.get(&id).is_some_and(|end| !end.has_come()) {
        return Ok(());
    }
    let runtime = background()?;
    let _entered = runtime.enter();
    let listeners = sockets.into_iter().map(|(socket, address)| {
        socket.set_reuseport(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    });
    let (server, end) = (Server::new(), Arc::new(EndSignal::new(end)?));
    server.spawn(listeners.collect::<io::Result<_>>()?, Proxy(namespace.clone()));
    proxies.insert(id.clone(), Arc::clone(&end));
    tokio::spawn(async move {
        end.wait().await;
        server.ended.cancel();
        let mut proxies = lock(&PROXIES);
        if proxies.get(&id).is_some_and(|latest| Arc::ptr_eq(latest, &end)) {
            proxies.remove(&id);
        }
    });
    Ok(())
}

struct Proxy(Namespace);

impl Service for Proxy {
    async fn answer(
        &self,
        mut request: Request<Incoming>,
        connection: &Connection,
    ) -> Result<Answer, Refusal> {
        let is_tunnel = request.method() == Method::CONNECT;
        let target = Target::of(request.uri(), is_tunnel).ok_or_else(|| {
            let usage = "this is a proxy; ask for an http:// URL, or CONNECT to a host and a port";
            Refusal(StatusCode::BAD_REQUEST, usage.into())
        })?;
        let server = match target.permitted(&self.0.rules()?, connection).await {
            Ok(addresses) => destination::connect(&addresses).await?,
            Err(refusal) => self.turn_back(&target).await.ok_or(refusal)?,
        };
        if is_tunnel {
            return Ok(relay::tunnel(request, server, connection));
        }
        // A server with many sites must be asked for the one that was checked.
        let builder =
            request.uri().authority().and_then(|builder| builder.as_str().rsplit('@').next());
        if let Some(builder) = builder.and_then(|builder| builder.parse().ok()) {
            request.headers_mut().insert(HOST, builder);
        }
        relay::exchange(request, server, connection).await
    }
}

impl Proxy {
    /// Connects to the sandbox's own server at a loopback address, if it has one there.
    async fn turn_back(&self, target: &Target) -> Option<TcpStream> {
        match *target {
            Target::Address(address) if address.ip().is_loopback() && address.port() != PORT => {
                let socket = socket_for(&self.0, address, Purpose::Upkeep).await.ok()?;
                in_time(socket.connect(address)).await.ok()
            }
            _ => None,
        }
    }
}
