//! Opening a WebSocket through the client's own connections, proxy and TLS.

use reqwest::{RequestBuilder, Response, Upgraded};
use sandplug_remote::http::header;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};

use crate::http::{DAYTONA, Error, broken};

const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub(crate) type Socket = WebSocketStream<Upgraded>;

/// `request` must be one for HTTP/1.1.
pub(crate) async fn open<F: Future<Output = Result<Response, Error>>>(
    request: RequestBuilder,
    send: impl FnOnce(RequestBuilder) -> F,
) -> Result<Socket, Error> {
    let key = generate_key();
    let request = request
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", &key);
    let response = send(request).await?;
    if header(&response, "sec-websocket-accept") != Some(&derive_accept_key(key.as_bytes())) {
        return Err(DAYTONA.malformed("something other than a WebSocket").into());
    }
    let connection = response.upgrade().await.map_err(|error| broken(&error))?;
    let limits = WebSocketConfig::default().max_message_size(Some(MAX_MESSAGE_BYTES));
    Ok(Socket::from_raw_socket(connection, Role::Client, Some(limits)).await)
}
