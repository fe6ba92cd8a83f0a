//! Serving HTTP within bounds, by passing each request on to a server and its answer back.

use std::{convert::Infallible, fmt::Display, sync::Arc, time::Duration};

use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Request, Response, StatusCode, Uri, Version,
    body::{Bytes, Incoming},
    client,
    ext::ReasonPhrase,
    header::{CONNECTION, CONTENT_TYPE, HeaderValue, UPGRADE},
    server,
    service::service_fn,
    upgrade,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::copy_bidirectional_with_sizes;

use super::{connection::Connection, inside::Stream};

const MAX_HEAD_BYTES: usize = 64 << 10;
const HEAD_TIME: Duration = Duration::from_secs(30);
const TUNNEL_BUFFER_BYTES: usize = 32 << 10;

/// Headers that speak of one connection, not of the request.
const HOP_HEADERS: [&str; 5] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];

pub(super) type Answer = Response<UnsyncBoxBody<Bytes, hyper::Error>>;
pub(super) type Server = client::conn::http1::SendRequest<Incoming>;

/// What answers requests.
pub(super) trait Service: Send + Sync + 'static {
    fn answer(
        &self,
        request: Request<Incoming>,
        connection: &Connection,
    ) -> impl Future<Output = Result<Answer, Refusal>> + Send;
}

/// An answer of our own, in place of the server's.
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Refusal {
    pub(super) fn unreachable(server: &dyn Display, error: &dyn Display) -> Self {
        Self(StatusCode::BAD_GATEWAY, format!("cannot reach {server}: {error}"))
    }

    fn broken(error: &hyper::Error) -> Self {
        Self(StatusCode::BAD_GATEWAY, format!("the request to the server failed: {error}"))
    }
}

impl From<Refusal> for Answer {
    fn from(Refusal(status, message): Refusal) -> Self {
        let message = format!("Sandplug: {message}");
        let body = Full::from(format!("{message}\n")).map_err(|never| match never {});
        let mut answer = Self::new(body.boxed_unsync());
        *answer.status_mut() = status;
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        answer.headers_mut().insert(CONTENT_TYPE, text);
        // Many clients show no more than the status line.
        if let Ok(reason) = ReasonPhrase::try_from(message) {
            answer.extensions_mut().insert(reason);
        }
        answer
    }
}

pub(super) async fn serve(client: impl Stream, service: Arc<impl Service>, connection: Connection) {
    let (service, connection) = (&*service, &connection);
    let answer = service_fn(|request| async move {
        Ok::<_, Infallible>(service.answer(request, connection).await.unwrap_or_else(Answer::from))
    });
    let serving = server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(client), answer);
    // A broken connection concerns only its client, who has noticed.
    let _ = serving.with_upgrades().await;
}

pub(super) async fn handshake(
    server: impl Stream,
    connection: &Connection,
) -> Result<Server, Refusal> {
    let (sender, upstream) = client::conn::http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        .preserve_header_case(true)
        .handshake(TokioIo::new(server))
        .await
        .map_err(|error| Refusal::broken(&error))?;
    connection.spawn(upstream.with_upgrades());
    Ok(sender)
}

/// Streams both bodies. If the server agrees to an upgrade, the two connections are joined.
pub(super) async fn exchange(
    mut request: Request<Incoming>,
    server: &mut Server,
    connection: &Connection,
) -> Result<Answer, Refusal> {
    let client = upgrade::on(&mut request);
    *request.uri_mut() = request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default();
    drop_hop_headers(request.headers_mut(), true);
    let mut response = server.send_request(request).await.map_err(|it| Refusal::broken(&it))?;

    let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    drop_hop_headers(response.headers_mut(), is_upgraded);
    *response.version_mut() = Version::HTTP_11;
    if is_upgraded {
        let server = upgrade::on(&mut response).await.map_err(|it| Refusal::broken(&it))?;
        connection.spawn(join(client, TokioIo::new(server)));
    }
    Ok(response.map(BodyExt::boxed_unsync))
}

pub(super) async fn join(client: upgrade::OnUpgrade, mut server: impl Stream) {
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
