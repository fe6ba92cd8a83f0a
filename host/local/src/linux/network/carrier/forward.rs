//! The way in: a port on the host's loopback for each port of a sandbox that has a URL.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use hyper::{Request, StatusCode, body::Incoming};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::{
    connection::{Connection, ConnectionLimit},
    destination::in_time,
    handshake::LOOPBACKS,
    http::{self, Answer, Refusal, Service},
    idle::IdleTimeoutStream,
    init,
};
use crate::platform::network::messages::TOKEN_HEADER;

/// For all of a sandbox's ports together.
pub(super) const MAX_CONNECTIONS: usize = 128;

pub(super) struct Forward {
    pub(super) port: u16,
    pub(super) token: Option<String>,
}

impl Forward {
    /// Serves at the host's port `wanted`, or at another if that is taken. Returns which.
    pub(super) async fn open(self, wanted: u16, limit: ConnectionLimit) -> io::Result<u16> {
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await {
            Ok(listener) => listener,
            Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        };
        let (port, forward) = (listener.local_addr()?.port(), Arc::new(self));
        tokio::spawn(limit.serve(listener, move |client, connection| {
            http::serve(IdleTimeoutStream::new(client), Arc::clone(&forward), connection)
        }));
        Ok(port)
    }

    async fn connect(&self) -> Result<TcpStream, Refusal> {
        let [ipv4, ipv6] = LOOPBACKS.map(|ip| SocketAddr::new(ip, self.port));
        let socket = init::socket_for_request(ipv4).await;
        let socket =
            socket.map_err(|it| Refusal(StatusCode::SERVICE_UNAVAILABLE, it.to_string()))?;
        let error = match connect(socket, ipv4).await {
            Ok(server) => return Ok(server),
            Err(error) => error,
        };
        // The kernel may have no IPv6, so the first error is the one to tell.
        let second_try = async { connect(init::socket_for_request(ipv6).await?, ipv6).await };
        second_try.await.map_err(|_| {
            let message =
                format!("no server answers on port {} of the sandbox: {error}", self.port);
            Refusal(StatusCode::BAD_GATEWAY, message)
        })
    }
}

async fn connect(socket: socket2::Socket, address: SocketAddr) -> io::Result<TcpStream> {
    in_time(TcpSocket::from_std_stream(socket.into()).connect(address)).await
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
        let server = IdleTimeoutStream::new(self.connect().await?);
        let mut server = http::handshake(server, connection).await?;
        http::exchange(request, &mut server, connection).await
    }
}
