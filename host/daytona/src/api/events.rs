//! The socket on which Daytona announces a sandbox's changes of state.

use futures::{SinkExt, StreamExt};
use reqwest::Method;
use sandplug_remote::http::{Replay, escape, secret_header, under};
use sandplug_sandbox::Result;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{Api, Record};
use crate::{
    http::{DAYTONA, Error, Refusal, parse},
    socket::{self, Socket},
};

pub(super) struct Subscription(Socket);

#[derive(Deserialize)]
struct Ticket {
    ticket: SecretString,
    subprotocol: String,
}

#[derive(Deserialize)]
struct Frame {
    r#type: String,
}

impl Subscription {
    pub(super) async fn open(api: &Api, record: &Record) -> Result<Self> {
        let region = sandplug_remote::segment(&record.region_id).unwrap_or_else(|| escape("_"));
        let Ticket { ticket, subprotocol } =
            api.call(api.request(Method::POST, &format!("/events/{region}/ticket"))).await?;
        let ticket = ticket.expose_secret();
        let offer = secret_header(&format!("{subprotocol}, daytona.ticket.{ticket}"));
        let offer =
            offer.ok_or_else(|| DAYTONA.malformed("an event ticket in an unexpected format"))?;

        let (http, url) =
            (&api.config.http, under(&api.config.api_url, &format!("events/{region}")));
        let request = http.transfers.get(url).header("sec-websocket-protocol", offer);
        let socket = socket::open(request, async |request| {
            let sent = http.send(request, Replay::Unsafe, api.timeout, Refusal::is_transient);
            sent.await.map_err(|error| Error::of(error, ticket))
        });
        let mut subscription = Self(socket.await?);
        let ids = [json!({ "id": record.id, "known": true })];
        subscription.send(json!({ "type": "subscribe", "ids": ids })).await;
        Ok(subscription)
    }

    /// Waits for news. The first is the state at the start. None if the socket is of no more use.
    pub(super) async fn changed(&mut self) -> Option<()> {
        loop {
            let Message::Text(text) = self.0.next().await?.ok()? else { continue };
            match parse::<Frame>(text.as_bytes()).ok()?.r#type.as_str() {
                "snapshot" | "event" => return Some(()),
                "error" => return None,
                "ping" => self.send(json!({ "type": "pong" })).await,
                _ => {}
            }
        }
    }

    async fn send(&mut self, frame: Value) {
        // The next read fails too.
        let _ = self.0.send(Message::text(frame.to_string())).await;
    }
}
