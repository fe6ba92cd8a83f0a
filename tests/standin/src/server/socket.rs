//! Answering a request with a WebSocket.

use std::time::Duration;

use futures::StreamExt;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::derive_accept_key,
        protocol::{CloseFrame, Role},
    },
};

use super::{Answer, Call};

/// How long a client may take to return a goodbye.
const MAX_WAIT: Duration = Duration::from_secs(5);

pub(crate) type Socket = WebSocketStream<TokioIo<Upgraded>>;

/// The answer that opens the socket for `talk`, unless the request asks for none.
pub(crate) fn open_socket<Talk: Future + Send>(
    call: &Call,
    talk: impl FnOnce(Socket) -> Talk + Send + 'static,
) -> Option<Answer> {
    let accept = derive_accept_key(call.header("sec-websocket-key")?.as_bytes());
    let upgrade = call.head.extensions.get::<OnUpgrade>()?.clone();
    tokio::spawn(async move {
        if let Ok(connection) = upgrade.await {
            talk(Socket::from_raw_socket(TokioIo::new(connection), Role::Server, None).await).await;
        }
    });
    let answer = Answer::empty(101).header("connection", "upgrade").header("upgrade", "websocket");
    Some(answer.header("sec-websocket-accept", accept))
}

pub(crate) async fn close_socket(mut socket: Socket, code: u16, reason: &str) {
    if socket.close(Some(CloseFrame { code: code.into(), reason: reason.into() })).await.is_ok() {
        // Hanging up on unread input would reset the connection, and lose the last output.
        let _ = tokio::time::timeout(MAX_WAIT, socket.count()).await;
    }
}
