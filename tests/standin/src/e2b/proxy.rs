//! The proxy in front of the sandboxes.

use std::{net::IpAddr, sync::Arc, time::Duration};

use serde_json::json;

use super::{
    DOMAIN, Platform, Refusal, envd, interpreter, is_sandbox_id,
    network::ENVD_PORT,
    sandbox::{Phase, Sandbox, State},
    templates::Template,
};
use crate::server::{self, Answer, Call};

const BROWSERS: [&str; 6] = ["mozilla", "chrome", "safari", "firefox", "edge", "opera"];
/// envd's routes for E2B's own use.
const INTERNAL: [&str; 6] = ["/init", "/freeze", "/unfreeze", "/collapse", "/fsfreeze", "/fsthaw"];
/// How long a request that would wake a sandbox waits for its pause to finish.
const MAX_WAIT: Duration = Duration::from_secs(2);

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
        let all = platform.all_sandboxes();
        return match all.iter().find(|sandbox| envd::is_signed_for(&sandbox.state().envd, call)) {
            Some(sandbox) => reach(platform, sandbox, ENVD_PORT, call).await,
            None => Refusal::new(401, "invalid signature").into(),
        };
    };
    if !is_sandbox_id(id) {
        return Answer::plain(400, "Invalid sandbox ID\n");
    }
    let Ok(port) = port.parse() else { return Answer::plain(400, "Invalid sandbox port\n") };
    match platform.sandbox(id) {
        Some(sandbox) => reach(platform, &sandbox, port, call).await,
        None => not_found(call, id),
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

async fn reach(platform: &Platform, sandbox: &Arc<Sandbox>, port: u16, call: &Call) -> Answer {
    let (id, mut state) = (&sandbox.id, sandbox.state());
    if state.is_paused() && !state.settings.auto_resume {
        return not_found(call, id);
    }
    let token = state.traffic_token.as_deref().filter(|_| port != ENVD_PORT);
    if token.is_some() && call.header("e2b-traffic-access-token") != token {
        return failure(call, 403, id, "The traffic access token is missing or invalid");
    }
    if port == ENVD_PORT && INTERNAL.contains(&call.path()) {
        return failure(call, 404, id, "This route is internal to the sandbox");
    }
    if state.phase == Phase::Pausing
        && tokio::time::timeout(MAX_WAIT, sandbox.settled()).await.is_err()
    {
        return failure(call, 409, id, "The sandbox is still changing state");
    }
    if state.phase != Phase::Running {
        state = match sandbox.wake(platform).await {
            Ok(state) => state,
            Err(refusal) if refusal.status == 429 => {
                return failure(call, 429, id, "The team has reached its limit of sandboxes");
            }
            Err(_) => return not_found(call, id),
        };
    }
    if platform.max_connections.is_some_and(|most| state.connections.count() >= most) {
        return failure(call, 429, id, "The sandbox has too many open connections");
    }
    match forward(platform, &state, port, call).await {
        Some(answer) => answer,
        None if sandbox.is_ending() || sandbox.state().is_paused() => not_found(call, id),
        None => failure(call, 502, id, "The sandbox is running but port is not open"),
    }
}

/// Nothing, if nothing answers.
async fn forward(platform: &Platform, state: &State, port: u16, call: &Call) -> Option<Answer> {
    let (envd, connection) = (&state.envd, state.connections.open());
    let answer = async {
        if port == ENVD_PORT {
            Some(envd::serve(envd, call).await)
        } else if port == interpreter::PORT
            && (platform.interprets_everywhere
                || state.settings.template == Template::interpreter())
        {
            Some(interpreter::serve(envd, call).await)
        } else {
            let host = state.settings.network.masked_host(port);
            let host = host.unwrap_or_else(|| format!("{port}-{}.{DOMAIN}", envd.sandbox_id));
            let socket = envd.guest.agent.connect(port).await.ok()?;
            server::forward(socket, &host, call, &connection).await.ok()
        }
    };
    let answer = tokio::select! {
        biased;
        () = connection.cut() => None,
        () = envd.guest.agent.ended() => None,
        answer = answer => answer,
    };
    Some(connection.carry(answer?))
}

fn not_found(call: &Call, id: &str) -> Answer {
    failure(call, 502, id, "The sandbox was not found")
}

fn failure(call: &Call, status: u16, id: &str, message: &str) -> Answer {
    let agent = call.header("user-agent").unwrap_or_default().to_lowercase();
    if BROWSERS.iter().any(|browser| agent.contains(browser)) {
        let page = format!("<!DOCTYPE html><html><body><h1>{message}</h1>{id}</body></html>");
        return Answer::text(status, "text/html; charset=utf-8", page);
    }
    Answer::json(status, &json!({ "sandboxId": id, "message": message, "code": status }))
}
