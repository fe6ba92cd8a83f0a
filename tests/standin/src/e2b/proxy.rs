//! The proxy in front of the sandboxes.

use std::{io, net::IpAddr, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::json;

use super::{Platform, Refusal, envd, is_sandbox_id, sandbox::Sandbox};
use crate::server::{Answer, Body, Call, lock};

const ENVD_PORT: &str = "49983";
const BROWSERS: [&str; 6] = ["mozilla", "chrome", "safari", "firefox", "edge", "opera"];

/// Whether the real service would have received this at a sandbox's host, not the API's.
pub(super) fn claims(call: &Call) -> bool {
    let routes = ["/health", "/files", "/process.Process/", "/filesystem.Filesystem/"];
    target(call).is_some() || routes.iter().any(|route| call.path().starts_with(route))
}

pub(super) async fn serve(platform: &Platform, call: &Call) -> Answer {
    let Some((id, port)) = target(call) else {
        // On one shared address a signed URL has lost its host, and only its signature tells.
        if call.path() != "/files" || call.query("signature").is_none() {
            return Answer::plain(400, "Invalid host\n");
        }
        let all: Vec<_> = lock(&platform.sandboxes).values().cloned().collect();
        return match all.iter().find(|sandbox| envd::is_signed_for(sandbox, call)) {
            Some(sandbox) => forward(sandbox, call).await,
            None => Refusal::new(401, "invalid signature").into(),
        };
    };
    if !is_sandbox_id(id) {
        return Answer::plain(400, "Invalid sandbox ID\n");
    }
    if port.parse::<u16>().is_err() {
        return Answer::plain(400, "Invalid sandbox port\n");
    }
    let Some(sandbox) = platform.sandbox(id) else { return not_found(call, id) };
    if port == ENVD_PORT {
        return forward(&sandbox, call).await;
    }
    match sandbox.traffic_token.as_deref() {
        Some(token) if call.header("e2b-traffic-access-token") != Some(token) => {
            failure(call, 403, id, "The traffic access token is missing or invalid")
        }
        _ => port_closed(call, id),
    }
}

/// The sandbox id and the port.
fn target(call: &Call) -> Option<(&str, &str)> {
    let host = call.head.uri.host().or_else(|| call.header("host")?.split(':').next())?;
    if host.starts_with("sandbox.") || host == "localhost" || host.parse::<IpAddr>().is_ok() {
        return Some((call.header("e2b-sandbox-id")?, call.header("e2b-sandbox-port")?));
    }
    let (port, id) = host.split('.').next()?.split_once('-')?;
    Some((id, port))
}

async fn forward(sandbox: &Arc<Sandbox>, call: &Call) -> Answer {
    let answer = tokio::select! {
        biased;
        () = sandbox.ending.cancelled() => return not_found(call, &sandbox.id),
        () = sandbox.machine.agent.ended() => return port_closed(call, &sandbox.id),
        answer = envd::serve(sandbox, call) => answer,
    };
    if matches!(answer.body, Body::Whole(_)) {
        return answer;
    }
    // A sandbox that ends says no goodbye: its streams are cut.
    answer.map_frames(|frames| {
        stream::unfold(Some((frames, sandbox.ending.clone())), |state| async {
            let (mut frames, ending) = state?;
            tokio::select! {
                biased;
                () = ending.cancelled() => Some((Err(io::ErrorKind::ConnectionAborted.into()), None)),
                frame = frames.next() => Some((frame?, Some((frames, ending)))),
            }
        })
        .boxed()
    })
}

fn not_found(call: &Call, id: &str) -> Answer {
    failure(call, 502, id, "The sandbox was not found")
}

fn port_closed(call: &Call, id: &str) -> Answer {
    failure(call, 502, id, "The sandbox is running but port is not open")
}

fn failure(call: &Call, status: u16, id: &str, message: &str) -> Answer {
    let agent = call.header("user-agent").unwrap_or_default().to_lowercase();
    if BROWSERS.iter().any(|browser| agent.contains(browser)) {
        let page = format!("<!DOCTYPE html><html><body><h1>{message}</h1>{id}</body></html>");
        return Answer::text(status, "text/html; charset=utf-8", page);
    }
    Answer::json(status, &json!({ "sandboxId": id, "message": message, "code": status }))
}
