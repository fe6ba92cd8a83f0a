//! The way in: a port on the host's loopback for each port of a sandbox that has been asked for.

use std::{
    collections::BTreeMap,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Mutex,
    time::Duration,
};

use hyper::{Request, StatusCode, body::Incoming};
use sandplug_sandbox::{Failure, FailureKind, PortUrl, Result};
use subtle::ConstantTimeEq;
use tokio::{
    net::{TcpSocket, TcpStream},
    time::sleep,
};

use super::{
    Namespace, Purpose, cannot,
    end::EndSignal,
    lock,
    relay::{self, Answer, Refusal, in_time},
    server::{BACKLOG, Connection, Server, Service, background},
    socket_for,
};

const TOKEN_HEADER: &str = "x-sandplug-token";
const MAX_PORTS: usize = 64;
/// How often a stopped sandbox, which has no process to wait for, is asked whether it has ended.
const STOPPED_POLL: Duration = Duration::from_secs(1);

/// By the sandbox's id.
static FORWARDED: Mutex<BTreeMap<String, Forwards>> = Mutex::new(BTreeMap::new());

struct Forwards {
    server: Server,
    /// The host's address for each of the sandbox's ports.
    addresses: BTreeMap<u16, SocketAddr>,
}

pub(super) fn open(namespace: &Namespace, port: u16) -> Result<PortUrl> {
    let access = namespace.port_access()?;
    let token = (!access.public).then_some(access.token);
    let address = address_of(Forward { namespace: namespace.clone(), port, token: token.clone() })?;
    let headers = token.map(|token| (TOKEN_HEADER.into(), token));
    Ok(PortUrl::new(format!("http://{address}"), headers.into_iter().collect()))
}

pub(super) fn close(id: &str) {
    if let Some(forwards) = lock(&FORWARDED).remove(id) {
        forwards.server.ended.cancel();
    }
}

fn address_of(forward: Forward) -> Result<SocketAddr> {
    let failed = |error| cannot("listen on the host's loopback", &error);
    let runtime = background().map_err(failed)?;
    let _entered = runtime.enter();
    let mut forwarded = lock(&FORWARDED);
    let forwards = forwarded.entry(forward.namespace.id().into()).or_insert_with(|| {
        let (server, namespace) = (Server::new(), forward.namespace.clone());
        tokio::spawn(server.ended.clone().run_until_cancelled_owned(close_at_end(namespace)));
        Forwards { server, addresses: BTreeMap::new() }
    });
    if let Some(address) = forwards.addresses.get(&forward.port) {
        return Ok(*address);
    }
    if forwards.addresses.len() >= MAX_PORTS {
        let message = format!("a local sandbox has URLs for {MAX_PORTS} ports; use one of those");
        return Err(Failure::new(FailureKind::Limit, "port.too-many", message));
    }
    forwards.add(forward).map_err(failed)
}

impl Forwards {
    fn add(&mut self, forward: Forward) -> io::Result<SocketAddr> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let (address, listener) = (socket.local_addr()?, socket.listen(BACKLOG)?);
        self.addresses.insert(forward.port, address);
        self.server.spawn(vec![listener], forward);
        Ok(address)
    }
}

/// A stop ends a namespace too, and the URLs outlast that.
async fn close_at_end(namespace: Namespace) {
    while !namespace.state().await.is_err_and(|failure| failure.kind() == FailureKind::Gone) {
        match namespace.end_signal().await.map(EndSignal::new) {
            Ok(Ok(end)) => end.wait().await,
            _ => sleep(STOPPED_POLL).await,
        }
    }
    close(namespace.id());
}

struct Forward {
    namespace: Namespace,
    port: u16,
    token: Option<String>,
}

impl Service for Forward {
    async fn answer(
        &self,
        mut request: Request<Incoming>,
        connection: &Connection,
    ) -> Result<Answer, Refusal> {
        // Checked first, so that a stranger cannot wake the sandbox or keep it busy.
        let shown = request.headers_mut().remove(TOKEN_HEADER);
        let is_shown = |token: &String| {
            shown.is_some_and(|shown| shown.as_bytes().ct_eq(token.as_bytes()).into())
        };
        if !self.token.as_ref().is_none_or(is_shown) {
            let message = format!("this port is private; send its `{TOKEN_HEADER}` header");
            return Err(Refusal(StatusCode::FORBIDDEN, message));
        }
        relay::exchange(request, self.connect().await?, connection).await
    }
}

impl Forward {
    async fn connect(&self) -> Result<TcpStream, Refusal> {
        let address = (Ipv4Addr::LOCALHOST, self.port).into();
        let socket = socket_for(&self.namespace, address, Purpose::Request).await?;
        let error = match in_time(socket.connect(address)).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        // The kernel may have no IPv6, so the first error is the one to tell.
        let address = (Ipv6Addr::LOCALHOST, self.port).into();
        if let Ok(socket) = socket_for(&self.namespace, address, Purpose::Request).await
            && let Ok(stream) = in_time(socket.connect(address)).await
        {
            return Ok(stream);
        }
        let message = format!("no server answers on port {} of the sandbox: {error}", self.port);
        Err(Refusal(StatusCode::BAD_GATEWAY, message))
    }
}
