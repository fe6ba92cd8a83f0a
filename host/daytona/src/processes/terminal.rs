//! A terminal's WebSocket.

use futures::{SinkExt, StreamExt};
use reqwest::Method;
use sandplug_remote::http::Replay;
use sandplug_sandbox::{Bytes, Failure, Result};
use tokio_tungstenite::tungstenite::{Message, protocol::frame::coding::CloseCode};

use super::{control::Control, wire::Record};
use crate::{
    socket::{self, Socket},
    toolbox::Toolbox,
};

/// A terminal's bytes, both ways. Dropping it leaves the process running.
pub struct TerminalSocket {
    socket: Socket,
    toolbox: Toolbox,
    /// The byte with which a raw terminal starts is the wrapper's.
    bytes_to_skip: usize,
}

impl TerminalSocket {
    pub(super) async fn open(process: &Control, record: &Record, replay: bool) -> Result<Self> {
        if !record.is_terminal() {
            return Err(Failure::invalid("terminal.none", "the process has no terminal"));
        }
        let toolbox = &process.toolbox;
        let request = toolbox.transfer(Method::GET, &format!("{}/attach", process.route));
        let request = request.query(&[("cursor", replay.then_some(""))]);
        let opened = socket::open(request, |request| toolbox.send(request, Replay::Safe));
        let socket = toolbox.with_deadline(opened).await??;
        let bytes_to_skip = usize::from(replay && record.is_raw());
        Ok(Self { socket, toolbox: toolbox.clone(), bytes_to_skip })
    }

    /// The next output, or none once the terminal has closed. Dropping the future loses nothing.
    ///
    /// Daytona sends nothing here for a process that had ended before; `replay` has its output.
    pub async fn read(&mut self) -> Result<Option<Bytes>> {
        loop {
            match self.socket.next().await {
                Some(Ok(message @ (Message::Binary(_) | Message::Text(_)))) => {
                    let mut bytes = message.into_data();
                    self.bytes_to_skip -= bytes.split_to(self.bytes_to_skip.min(bytes.len())).len();
                    if !bytes.is_empty() {
                        return Ok(Some(bytes));
                    }
                }
                Some(Ok(Message::Close(Some(frame))))
                    if !matches!(frame.code, CloseCode::Normal | CloseCode::Away) =>
                {
                    return Err(self.toolbox.cut().await);
                }
                Some(Ok(Message::Close(_))) | None => return Ok(None),
                Some(Ok(_)) => {}
                Some(Err(_)) => return Err(self.toolbox.cut().await),
            }
        }
    }

    /// Sends input.
    pub async fn write(&mut self, bytes: impl Into<Bytes>) -> Result<()> {
        match self.socket.send(Message::Binary(bytes.into())).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.toolbox.cut().await),
        }
    }
}
