//! The three ways to a process's output: pages, an event stream and a WebSocket.

use std::sync::Arc;

use futures::{SinkExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{
    ToolboxRequest,
    log::{Frame, cursor},
    process::Process,
};
use crate::{
    daytona::{
        Habit, Refusal,
        wire::{Outcome, event, event_stream, merged, ok},
    },
    server::{Socket, close_socket, open_socket, without},
};

const PAGE_FRAMES: usize = 32;

pub(super) fn page(
    process: &Process,
    position: u64,
    limit: Option<usize>,
    is_base64: bool,
) -> Value {
    let log = process.log.borrow();
    let frames: Vec<_> =
        log.after(position).take(limit.unwrap_or(PAGE_FRAMES).clamp(1, PAGE_FRAMES)).collect();
    let end = frames.last().map_or(position, |frame| frame.number);
    let page = json!({
        "frames": frames.iter().map(|frame| frame.view(is_base64)).collect::<Vec<_>>(),
        "nextCursor": cursor(end),
        "eof": log.end.is_some() && end == log.last(),
        "truncatedHead": log.evicted > position,
        "firstAvailableCursor": log.first_available(),
    });
    without(page, Value::is_null)
}

pub(super) fn read(visit: &ToolboxRequest<'_>, process: Arc<Process>) -> Outcome {
    let call = visit.call;
    let given = call.query("cursor").or_else(|| call.header("last-event-id").map(Into::into));
    let position = process.log.borrow().position(given.as_deref())?;
    let (follows, is_base64) =
        (call.parsed("follow")? == Some(true), call.query("encoding").as_deref() == Some("base64"));
    let is_expired = (1..process.log.borrow().evicted).contains(&position);
    if is_expired && (!follows || visit.sandbox.platform.has(Habit::RefusesExpiredCursors)) {
        return Err(Refusal::new(
            409,
            "CURSOR_EXPIRED",
            "the frames after the cursor were evicted",
        ));
    }
    if !follows {
        return ok(page(&process, position, call.parsed("limit")?, is_base64));
    }
    let events = stream::unfold(Some((process, position)), move |place| async move {
        let (process, position) = place?;
        let (at, Some(frame)) = (cursor(position), next_frame(&process, position).await) else {
            let at = cursor(position);
            let state = merged(process.record(), json!({ "cursor": at }));
            let last = [
                event("state", Some(&at), &state),
                event("eof", Some(&at), &json!({ "cursor": at })),
            ];
            return Some((last.into(), None));
        };
        let (first, mut events) = (cursor(frame.number), Vec::new());
        if frame.number > position + 1 {
            let warning = json!({ "cursor": at, "message": "frames were evicted", "firstAvailableCursor": first });
            events.push(event("warning", None, &warning));
        }
        events.push(event("log", Some(&first), &frame.view(is_base64)));
        Some((events, Some((process, frame.number))))
    });
    Ok(event_stream(events.flat_map(stream::iter)))
}

/// None once the process has ended, and has no more.
async fn next_frame(process: &Process, position: u64) -> Option<Frame> {
    let mut changes = process.log.subscribe();
    let log = changes.wait_for(|log| log.last() > position || log.end.is_some()).await.ok()?;
    log.after(position).next().cloned()
}

pub(super) fn attach(visit: &ToolboxRequest<'_>, process: Arc<Process>) -> Outcome {
    if process.terminal.get().is_none() {
        return Err(Refusal::bad("it has no terminal"));
    }
    let position = match visit.call.query("cursor") {
        Some(given) => process.log.borrow().position(Some(&given)).ok(),
        None => Some(process.log.borrow().last()),
    };
    let connection = visit.connection.clone();
    let answer = open_socket(visit.call, move |mut socket| async move {
        let Some(position) = position else {
            return close_socket(socket, 1008, "bad cursor").await;
        };
        tokio::select! {
            () = connection.cut() => {}
            _ = relay(&process, position, &mut socket) => close_socket(socket, 1000, "").await,
        }
    });
    answer.ok_or_else(|| Refusal::bad("not a WebSocket"))
}

async fn relay(process: &Process, mut position: u64, socket: &mut Socket) -> Option<()> {
    loop {
        tokio::select! {
            frame = next_frame(process, position) => {
                let frame = frame?;
                position = frame.number;
                socket.send(Message::Binary(frame.bytes)).await.ok()?;
            }
            message = socket.next() => {
                if let message @ (Message::Binary(_) | Message::Text(_)) = message?.ok()? {
                    let _ = process.terminal.get()?.write_all(&message.into_data()).await;
                }
            }
        }
    }
}
