//! Refusing a message without building its tree, which takes many times its text.

use rmcp::{ErrorData, model::ServerJsonRpcMessage};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::run::input;

const MAX_ID_BYTES: usize = 1024;

#[derive(Deserialize)]
struct WithId<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

/// The answer to a message that has too many values or levels, if this is one.
pub(super) fn if_too_large(message: &[u8]) -> Option<ServerJsonRpcMessage> {
    let reason = sandplug::check_json_size(input::as_text(message).ok()?).err()?;
    Some(of(message, ErrorData::invalid_request(format!("the message {reason}"), None)))
}

/// The answer carries the message's id, if it has one.
pub(super) fn of(message: &[u8], error: ErrorData) -> ServerJsonRpcMessage {
    // The rest is only skimmed, so that even half a surrogate pair there leaves the id readable.
    let text = input::as_text(message).ok().filter(|text| text.trim_start().starts_with('{'));
    let id = text.and_then(|text| serde_json::from_str(text).ok()).map(|WithId { id }| id.get());
    let id = id.filter(|id| id.len() <= MAX_ID_BYTES).and_then(|id| serde_json::from_str(id).ok());
    ServerJsonRpcMessage::error(error, id)
}
