//! The socket that announces changes of status.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use crate::{
    daytona::{
        Platform, Refusal,
        tokens::Grant,
        wire::{Outcome, ok},
    },
    server::{Call, Socket, close_socket, open_socket},
};

const SUBPROTOCOL: &str = "daytona.events.v1";
const TICKET_MILLIS: u64 = 30_000;

pub(super) fn ticket(platform: &Platform) -> Outcome {
    if platform.settings.lacks_events {
        return Err(Refusal::missing("route"));
    }
    let end = SystemTime::now() + Duration::from_millis(TICKET_MILLIS);
    let ticket = platform.tokens.issue(Grant::Events, end);
    ok(json!({ "ticket": ticket, "subprotocol": SUBPROTOCOL, "expires_in_ms": TICKET_MILLIS }))
}

pub(super) fn open(platform: &Arc<Platform>, call: &Call) -> Outcome {
    let offers =
        call.header("sec-websocket-protocol").unwrap_or_default().split(',').map(str::trim);
    let ticket =
        offers.clone().find_map(|offer| offer.strip_prefix("daytona.ticket.")).unwrap_or("");
    let is_admitted = offers.clone().any(|offer| offer == SUBPROTOCOL)
        && platform.tokens.grant(ticket) == Some(Grant::Events);
    platform.tokens.revoke(ticket);
    let platform = Arc::clone(platform);
    let answer = open_socket(call, move |mut socket| async move {
        if is_admitted {
            talk(&platform, &mut socket).await;
        } else {
            close_socket(socket, 4401, "credential refused").await;
        }
    });
    Ok(answer
        .ok_or_else(|| Refusal::bad("not a WebSocket"))?
        .header("sec-websocket-protocol", SUBPROTOCOL))
}

async fn talk(platform: &Platform, socket: &mut Socket) -> Option<()> {
    // The version that was last sent, for each id.
    let (mut news, mut sent) = (platform.news.subscribe(), HashMap::<String, u64>::new());
    let mut frames = vec![json!({ "type": "ping" })];
    loop {
        sent.retain(|id, last| {
            let Some(sandbox) = platform.sandbox(id) else {
                frames.push(json!({ "type": "error", "id": id, "code": "NOT_FOUND" }));
                return false;
            };
            let (version, status) = sandbox.read(|state| (state.version, state.status.clone()));
            let kind = if *last == 0 { "snapshot" } else { "event" };
            if std::mem::replace(last, version) != version {
                frames
                    .push(json!({ "type": kind, "id": id, "version": version, "status": status }));
            }
            true
        });
        for frame in frames.drain(..) {
            socket.send(Message::text(frame.to_string())).await.ok()?;
        }
        let message = tokio::select! {
            _ = news.changed() => continue,
            message = socket.next() => message?.ok()?,
        };
        let frame: Value = serde_json::from_slice(&message.into_data()).unwrap_or_default();
        let ids = frame.get("ids").and_then(Value::as_array).into_iter().flatten();
        let ids = ids.filter_map(|id| id.get("id").unwrap_or(id).as_str());
        match frame.get("type").and_then(Value::as_str) {
            Some("subscribe") => sent.extend(ids.map(|id| (id.into(), 0))),
            Some("unsubscribe") => ids.for_each(|id| _ = sent.remove(id)),
            Some("ping") => frames.push(json!({ "type": "pong" })),
            _ => {}
        }
    }
}
