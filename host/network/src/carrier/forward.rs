//! The way in: a port on the host's loopback for each port of a sandbox that has a URL.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use hyper::{Request, StatusCode, body::Incoming};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

use super::{
    connection::{Connection, ConnectionLimit},
    http::{self, Answer, Refusal, Service},
    idle::IdleTimeoutStream,
    inside::Inside,
};
use crate::{diversion::LOOPBACKS, messages::TOKEN_HEADER};

/// For all of a sandbox's ports together.
pub(super) const MAX_CONNECTIONS: usize = 128;

pub(super) struct Forward<I> {
    pub(super) inside: I,
    pub(super) port: u16,
    pub(super) token: Option<String>,
}

impl<I: Inside> Forward<I> {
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

    async fn connect(&self) -> Result<I::Stream, Refusal> {
        let [ipv4, ipv6] = LOOPBACKS.map(|ip| SocketAddr::new(ip, self.port));
        let first_try = self.inside.connect(ipv4).await;
        let unavailable =
            |error: io::Error| Refusal(StatusCode::SERVICE_UNAVAILABLE, error.to_string());
        let error = match first_try.map_err(unavailable)? {
            Ok(server) => return Ok(server),
            Err(error) => error,
        };
        // The kernel may have no IPv6, so the first error is the one to tell.
        self.inside.connect(ipv6).await.flatten().map_err(|_| {
            let message =
                format!("no server answers on port {} of the sandbox: {error}", self.port);
            Refusal(StatusCode::BAD_GATEWAY, message)
        })
    }
}

impl<I: Inside> Service for Forward<I> {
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
