//! Reading bodies, and writing pages and event streams.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Refusal;
use crate::server::{Answer, Body, Call};

pub(super) type Outcome<T = Answer> = Result<T, Refusal>;
pub(super) type Strings = BTreeMap<String, String>;

/// An empty body is an empty object.
pub(super) async fn body<T: DeserializeOwned>(call: &Call) -> Outcome<T> {
    let bytes = call.read_body().await.map_err(Refusal::bad)?;
    serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).map_err(Refusal::bad)
}

#[allow(clippy::needless_pass_by_value, clippy::unnecessary_wraps, reason = "it ends a route")]
pub(super) fn ok(value: Value) -> Outcome {
    Ok(Answer::json(200, &value))
}

/// Adds the members of one object to another's.
pub(super) fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(members), Value::Object(more)) = (object.as_object_mut(), more) {
        members.extend(more);
    }
    object
}

/// One page of `items`, each of which has an `id` that serves as its cursor.
pub(super) fn page(call: &Call, plural: &str, items: Vec<Value>) -> Outcome {
    let limit = call.parsed("limit")?.unwrap_or(50_usize);
    if !(1..=200).contains(&limit) {
        return Err(Refusal::bad("limit must be between 1 and 200"));
    }
    let start = match call.query("cursor") {
        Some(cursor) => items.iter().position(|item| item.get("id") == Some(&json!(cursor))),
        None => Some(usize::MAX),
    };
    let start = start.ok_or_else(|| Refusal::bad("invalid cursor"))?.wrapping_add(1);
    let total = items.len();
    let with_cursor = |item: Value| merged(json!({ "cursor": item.get("id") }), item);
    let items: Vec<_> = items.into_iter().skip(start).take(limit).map(with_cursor).collect();
    let next = items.last().filter(|_| start + limit < total).and_then(|item| item.get("id"));
    ok(json!({ plural: items, "next_cursor": next, "total": total, "total_relation": "eq" }))
}

pub(super) fn event(name: &str, id: Option<&str>, data: &Value) -> Bytes {
    let id = id.map(|id| format!("id: {id}\n")).unwrap_or_default();
    format!("{id}event: {name}\ndata: {data}\n\n").into()
}

pub(super) fn event_stream(events: impl Stream<Item = Bytes> + Send + 'static) -> Answer {
    Answer::new(200, Body::Frames(events.map(Ok).boxed()))
        .header("content-type", "text/event-stream")
}

pub(super) fn check_env<'a>(names: impl IntoIterator<Item = &'a String>) -> Outcome<()> {
    let is_fit = |name: &&String| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !name.starts_with("DAYTONA_")
    };
    match names.into_iter().find(|name| !is_fit(name)) {
        Some(name) => {
            Err(Refusal::bad(format!("environment variable {name} is invalid or reserved")))
        }
        None => Ok(()),
    }
}
