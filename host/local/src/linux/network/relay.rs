//! Passing a request on to a server that has been connected, and its answer back.

use std::{io, time::Duration};

use http_body_util::{Either, Full};
use hyper::{
    HeaderMap, Request, Response, StatusCode, Uri, Version,
    body::{Bytes, Incoming},
    client::conn::http1,
    ext::ReasonPhrase,
    header::{CONNECTION, CONTENT_TYPE, HeaderValue, UPGRADE},
    upgrade,
};
use hyper_util::rt::TokioIo;
use sandplug_sandbox::Failure;
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes},
    net::TcpStream,
    time::timeout,
};

use super::{idle::IdleTimeoutStream, server::Connection};

pub(super) const MAX_HEAD_BYTES: usize = 64 << 10;
const TUNNEL_BUFFER_BYTES: usize = 32 << 10;
const CONNECT_TIME: Duration = Duration::from_secs(15);

/// Headers that speak of one connection, not of the request.
const HOP_HEADERS: [&str; 5] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];

pub(super) type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// An answer of our own, in place of the server's.
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, failure.message().into())
    }
}

impl From<Refusal> for Answer {
    fn from(Refusal(status, message): Refusal) -> Self {
        let message = format!("Sandplug: {message}");
        let mut answer = Self::new(Either::Right(format!("{message}\n").into()));
        *answer.status_mut() = status;
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        answer.headers_mut().insert(CONTENT_TYPE, text);
        // Of a refused CONNECT, clients show at most the status line.
        if let Ok(reason) = ReasonPhrase::try_from(message) {
            answer.extensions_mut().insert(reason);
        }
        answer
    }
}

/// Bounds the time to look a name up, or to connect.
pub(super) async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(CONNECT_TIME, work).await?
}

/// Streams both bodies. If the server agrees to an upgrade, the two connections are joined.
pub(super) async fn exchange(
    mut request: Request<Incoming>,
    server: TcpStream,
    connection: &Connection,
) -> Result<Answer, Refusal> {
    let broken = |error| Refusal(StatusCode::BAD_GATEWAY, format!("the server's answer: {error}"));
    let (mut sender, upstream) = http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .handshake(TokioIo::new(IdleTimeoutStream::new(server)))
        .await
        .map_err(broken)?;
    connection.spawn(upstream.with_upgrades());

    let client = upgrade::on(&mut request);
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    drop_hop_headers(request.headers_mut(), true);
    let mut response = sender.send_request(request).await.map_err(broken)?;

    let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    drop_hop_headers(response.headers_mut(), is_upgraded);
    *response.version_mut() = Version::HTTP_11;
    if is_upgraded {
        let server = upgrade::on(&mut response).await.map_err(broken)?;
        connection.spawn(join(client, TokioIo::new(server)));
    }
    Ok(response.map(Either::Left))
}

/// Accepts a CONNECT.
pub(super) fn tunnel(
    request: Request<Incoming>,
    server: TcpStream,
    connection: &Connection,
) -> Answer {
    connection.spawn(join(upgrade::on(request), IdleTimeoutStream::new(server)));
    Answer::new(Either::Right(Full::default()))
}

async fn join(client: upgrade::OnUpgrade, mut server: impl AsyncRead + AsyncWrite + Unpin) {
    let Ok(mut client) = client.await.map(TokioIo::new) else { return };
    let size = TUNNEL_BUFFER_BYTES;
    let _ = copy_bidirectional_with_sizes(&mut client, &mut server, size, size).await;
}

fn drop_hop_headers(headers: &mut HeaderMap, keeps_upgrade: bool) {
    let protocol = headers.get(UPGRADE).filter(|_| keeps_upgrade).cloned();
    for name in HOP_HEADERS {
        headers.remove(name);
    }
    if let Some(protocol) = protocol {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}
