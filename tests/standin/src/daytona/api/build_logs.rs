//! Builds' logs. That of the image `built` is written by tests.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, stream};
use serde_json::json;

use super::artifacts::BUILT_IMAGE;
use crate::{
    daytona::{
        Refusal,
        sandbox::Sandbox,
        wire::{Outcome, event, event_stream, ok},
    },
    server::{Answer, Call},
};

#[derive(Default)]
pub(in crate::daytona) struct Build {
    pub(in crate::daytona) chunks: Vec<Vec<u8>>,
    pub(in crate::daytona) is_done: bool,
}

pub(super) fn discover(sandbox: &Sandbox) -> Outcome {
    if sandbox.record().pointer("/image/name") != Some(&json!(BUILT_IMAGE)) {
        return Err(Refusal::missing("build"));
    }
    ok(json!({ "url": format!("{}/build-logs/sandboxes/{}", sandbox.platform.url(), sandbox.id) }))
}

pub(super) fn read(log: &tokio::sync::watch::Sender<Build>, call: &Call) -> Outcome {
    if call.query("format").as_deref() != Some("sse") {
        return Ok(Answer::plain(200, String::from_utf8_lossy(&log.borrow().chunks.concat())));
    }
    let cursor = call.query("cursor").map(|text| text.trim_start_matches("b.").parse::<usize>());
    let start = cursor.transpose().map_err(Refusal::bad)?.unwrap_or(0);
    let events = stream::unfold(Some((log.subscribe(), start)), |place| async {
        let (mut changes, place) = place?;
        let build =
            changes.wait_for(|build| build.is_done || build.chunks.len() > place).await.ok()?;
        let Some(chunk) = build.chunks.get(place) else {
            let end = json!({ "status": "ready", "reason": "terminal", "output_complete": true, "cursor": null });
            return Some((event("done", None, &end), None));
        };
        let offset: usize = build.chunks.iter().take(place).map(Vec::len).sum();
        let data = json!({
            "data_base64": BASE64_STANDARD.encode(chunk),
            "start_offset": offset.to_string(),
            "next_offset": (offset + chunk.len()).to_string(),
        });
        drop(build);
        Some((event("log", Some(&format!("b.{}", place + 1)), &data), Some((changes, place + 1))))
    });
    let state =
        event("state", None, &json!({ "status": "building", "deadline_at": null, "error": null }));
    Ok(event_stream(stream::iter([state]).chain(events)))
}
