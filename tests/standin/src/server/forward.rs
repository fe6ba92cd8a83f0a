//! Carrying a request to a server in a sandbox.

use std::io;

use futures::{StreamExt, TryStreamExt, future::try_join};
use http_body_util::{BodyExt, Either, Empty, StreamBody};
use hyper::{
    Request, StatusCode, Version,
    body::Frame,
    client::conn::http1,
    header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING},
    upgrade::{self, OnUpgrade},
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{Answer, Body, Call, Connection};

/// The server at the other end of `socket` sees `host` as the request's.
pub(crate) async fn forward(
    socket: TcpStream,
    host: &str,
    call: &Call,
    connection: &Connection,
) -> io::Result<Answer> {
    let socket = TokioIo::new(socket);
    let (mut sender, driver) = http1::handshake(socket).await.map_err(io::Error::other)?;
    tokio::spawn(driver.with_upgrades());

    let head = &call.head;
    let has_body = head.version == Version::HTTP_2
        || [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|name| head.headers.contains_key(name));
    let mut request = Request::new(if has_body {
        Either::Left(StreamBody::new(call.take_body().map_ok(Frame::data)))
    } else {
        Either::Right(Empty::new())
    });
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
    *request.headers_mut() = head.headers.clone();
    request.headers_mut().insert(HOST, host.parse().map_err(io::Error::other)?);

    let mut response = sender.send_request(request).await.map_err(io::Error::other)?;
    let status = response.status();
    let headers = response.headers().iter().filter(|(name, _)| **name != TRANSFER_ENCODING);
    let headers = headers
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect();
    let body = match head.extensions.get::<OnUpgrade>() {
        Some(client) if status == StatusCode::SWITCHING_PROTOCOLS => {
            tokio::spawn(tunnel(client.clone(), upgrade::on(&mut response), connection.clone()));
            Body::Whole(bytes::Bytes::new())
        }
        _ => Body::Frames(response.into_data_stream().map_err(io::Error::other).boxed()),
    };
    Ok(Answer { status: status.as_u16(), headers, body })
}

/// Joins the two ends of a WebSocket, or of any other upgrade.
async fn tunnel(client: OnUpgrade, server: OnUpgrade, connection: Connection) {
    let Ok(ends) = try_join(client, server).await else { return };
    let [mut client, mut server] = <[_; 2]>::from(ends).map(TokioIo::new);
    tokio::select! {
        () = connection.cut() => {}
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
    }
}
