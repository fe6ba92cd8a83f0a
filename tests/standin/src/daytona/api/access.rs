//! Tokens, signed URLs and exposed ports.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, SubsecRound, Utc};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    daytona::{
        Platform, Refusal, preview,
        sandbox::Sandbox,
        tokens::{Grant, PROJECT_ID, bearer},
        wire::{Outcome, body, ok},
    },
    server::{Answer, Call, timestamp},
};

const OPERATIONS: [&str; 9] = [
    "toolbox",
    "toolbox:exec",
    "toolbox:fs",
    "toolbox:git",
    "desktop",
    "ssh",
    "sandbox:stop",
    "sandbox:pause",
    "sandbox:delete",
];
const REVOCATION_LAG: Duration = Duration::from_secs(1);
const DAY_SECONDS: u64 = 24 * 60 * 60;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    operations: Option<Vec<String>>,
    ports: Option<Vec<u16>>,
    ttl_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct SignFile {
    method: String,
    path: String,
    expires_at: String,
}

#[derive(Deserialize)]
struct SignPort {
    expires_in_seconds: Option<u64>,
}

#[derive(Deserialize)]
struct Expose {
    public: bool,
}

pub(super) async fn exchange(platform: &Platform, call: &Call) -> Outcome {
    let jwt = &platform.tokens.jwt;
    let expected = json!({
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": jwt,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "project_id": PROJECT_ID,
    });
    if bearer(call) != jwt || body::<Value>(call).await? != expected {
        return Err(Refusal::unauthorized());
    }
    ok(json!({
        "access_token": platform.tokens.issue(Grant::Project, end(300, 300)?),
        "expires_in": 300,
        "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "token_type": "Bearer",
    }))
}

pub(super) async fn mint(sandbox: &Sandbox, call: &Call) -> Outcome {
    let TokenRequest { operations, ports, ttl_seconds } = body(call).await?;
    if operations.iter().flatten().any(|name| !OPERATIONS.contains(&name.as_str())) {
        return Err(Refusal::bad("unknown operation"));
    }
    let expires_at = end(ttl_seconds.unwrap_or(3600), DAY_SECONDS)?;
    let shown = operations.as_ref().map_or(json!(OPERATIONS), |names| json!(names));
    let grant = Grant::Sandbox { id: sandbox.id.clone(), operations, ports: ports.clone() };
    ok(json!({
        "access_token": sandbox.platform.tokens.issue(grant, expires_at),
        "token_type": "Bearer",
        "expires_at": timestamp(expires_at),
        "operations": shown,
        "ports": ports,
    }))
}

pub(super) async fn sign_file(sandbox: &Sandbox, call: &Call) -> Outcome {
    let SignFile { method, path, expires_at } = body(call).await?;
    let expires_at = expires_at.parse::<DateTime<Utc>>().map_err(Refusal::bad)?.trunc_subsecs(0);
    if SystemTime::from(expires_at) > end(7 * DAY_SECONDS, u64::MAX)? {
        return Err(Refusal::bad("expires_at is more than 7 days ahead"));
    }
    let route = if method == "GET" { "download" } else { "upload" };
    let (id, expires) = (sandbox.id.clone(), expires_at.timestamp().to_string());
    let base = format!("{}/toolbox/{id}/files/{route}?", sandbox.platform.url());
    let grant =
        Grant::File { id, method: method.clone(), path: path.clone(), expires: expires.clone() };
    let signature = sandbox.platform.tokens.issue(grant, expires_at.into());
    let query = [("path", &path), ("expires", &expires), ("signature", &signature)];
    let url = base + &form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    let expires_at = timestamp(expires_at);
    ok(
        json!({ "url": url, "method": method, "path": path, "signature": signature, "expires_at": expires_at }),
    )
}

pub(super) async fn port(sandbox: &Sandbox, call: &Call, port: &str) -> Outcome {
    let port = preview_port(port)?;
    if call.method() == "PUT" {
        let Expose { public } = body(call).await?;
        sandbox.update(|state| _ = state.ports.insert(port, public));
    }
    let public = sandbox.read(|state| state.ports.get(&port).copied());
    let public = public.ok_or_else(|| Refusal::missing("port"))?;
    if call.method() == "DELETE" {
        sandbox.update(|state| _ = state.ports.remove(&port));
        return Ok(Answer::empty(204));
    }
    ok(endpoint(sandbox, port, public))
}

pub(super) fn ports(sandbox: &Sandbox, call: &Call) -> Outcome {
    let all = sandbox.read(|state| state.ports.clone()).into_iter();
    let views = all.map(|(port, public)| endpoint(sandbox, port, public));
    crate::daytona::wire::page(call, "ports", views.collect())
}

fn endpoint(sandbox: &Sandbox, port: u16, public: bool) -> serde_json::Value {
    json!({
        "id": port.to_string(),
        "port": port,
        "public": public,
        "url": preview::url(&sandbox.platform, port, &sandbox.id),
        "created_at": timestamp(sandbox.created_at),
    })
}

pub(super) async fn sign_port(sandbox: &Sandbox, call: &Call, port: &str) -> Outcome {
    let (port, SignPort { expires_in_seconds }) = (preview_port(port)?, body(call).await?);
    let expires_at = end(expires_in_seconds.unwrap_or(60), 7 * DAY_SECONDS)?;
    let grant = Grant::Preview { id: sandbox.id.clone(), port };
    let token = sandbox.platform.tokens.issue(grant, expires_at);
    let url = preview::url(&sandbox.platform, port, &token);
    ok(json!({ "url": url, "token": token, "expires_at": timestamp(expires_at) }))
}

/// Retires the URLs of its files, or those of its ports.
pub(super) fn revoke(sandbox: &Sandbox, files: bool) -> Answer {
    sandbox.platform.tokens.retire(REVOCATION_LAG, |grant| match grant {
        Grant::File { id, .. } => files && *id == sandbox.id,
        Grant::Preview { id, .. } => !files && *id == sandbox.id,
        _ => false,
    });
    Answer::empty(204)
}

fn preview_port(text: &str) -> Outcome<u16> {
    let port = text.parse().ok().filter(|port| ![0, 2280, 2281, 22220].contains(port));
    port.ok_or_else(|| Refusal::bad("the port is invalid or reserved"))
}

fn end(seconds: u64, max_seconds: u64) -> Outcome<SystemTime> {
    if !(1..=max_seconds).contains(&seconds) {
        return Err(Refusal::bad("the lifetime is out of range"));
    }
    Ok(SystemTime::now() + Duration::from_secs(seconds))
}
