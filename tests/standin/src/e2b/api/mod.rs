//! The control plane.

mod builds;
mod catalogue;
mod copies;
mod create;
mod events;
mod idempotency;
mod list;
mod page;
mod secrets;
mod tags;
mod telemetry;
mod updates;
mod values;
mod views;
mod volumes;

use std::sync::Arc;

use serde::de::DeserializeOwned;

pub(super) use self::{
    catalogue::Catalogue, events::Events, idempotency::Attempts, secrets::Secrets,
};
use super::{Platform, Refusal, is_sandbox_id, routes, sandbox::Sandbox};
use crate::server::{Answer, Call};

pub(super) async fn serve(platform: &Arc<Platform>, call: &Call) -> Result<Answer, Refusal> {
    let route = routes::find(call.method(), call.path()).ok_or_else(unknown_route)?;
    if route.pattern == "/uploads/{hash}" {
        return builds::receive(platform, call, route.value(0)).await;
    }
    match call.header("x-api-key") {
        Some(key) if key == platform.api_key => {}
        Some(_) => return Err(Refusal::new(401, "Invalid API key")),
        None => return Err(Refusal::new(401, "authorization header is missing")),
    }
    let path = call.path().strip_prefix("/v2").unwrap_or(call.path());
    match (call.method(), &*path.split('/').skip(1).collect::<Vec<_>>()) {
        ("POST", ["sandboxes"]) => create::create(platform, call).await,
        ("GET", ["sandboxes"]) => list::list(platform, call),
        (_, ["sandboxes", "metrics"]) => telemetry::latest_of_many(platform, call).await,
        (_, ["teams", ..]) => telemetry::of_team(platform, call),
        (_, ["secrets", ..]) => secrets::serve(platform, call, route.value(0)).await,
        (_, ["events", ..]) => events::serve(platform, call, &route).await,
        ("DELETE", ["templates", name])
            if *name != "tags" && !platform.catalogue.has(route.value(0)) =>
        {
            copies::delete_template(platform, name).await
        }
        (_, ["v3" | "templates" | "default-templates", ..]) => {
            catalogue::serve(platform, call, &route).await
        }
        (_, ["sandboxes", id, action @ ..]) => {
            act(platform, &*find(platform, id)?, action, call).await
        }
        ("GET", ["snapshots"]) => copies::list_snapshots(platform, call),
        ("POST", ["volumes"]) => volumes::create(platform, call).await,
        ("GET", ["volumes"]) => Ok(volumes::list(platform)),
        ("GET", ["volumes", id]) => volumes::get(platform, id),
        ("DELETE", ["volumes", id]) => volumes::delete(platform, id).await,
        _ => Err(unknown_route()),
    }
}

async fn act(
    platform: &Arc<Platform>,
    sandbox: &Sandbox,
    action: &[&str],
    call: &Call,
) -> Result<Answer, Refusal> {
    match action {
        [] if call.method() == "GET" => {
            return Ok(Answer::json(200, &views::detail(&sandbox.state())));
        }
        ["connect"] => return updates::connect(platform, sandbox, call).await,
        ["fork"] => return copies::fork(platform, sandbox, call).await,
        ["snapshots"] => return copies::snapshot(platform, sandbox, call).await,
        ["metrics"] => return telemetry::metrics(sandbox, call).await,
        ["logs"] => return telemetry::logs(sandbox, call).await,
        [] => sandbox.kill().await,
        ["timeout"] => updates::set_timeout(sandbox, call).await?,
        ["refreshes"] => updates::refresh(sandbox, call).await?,
        ["pause"] => updates::pause(platform, sandbox, call).await?,
        ["paused-retention"] => updates::set_retention(sandbox, call).await?,
        ["network"] => updates::set_network(platform, sandbox, call).await?,
        _ => return Err(unknown_route()),
    }
    Ok(Answer::empty(204))
}

fn unknown_route() -> Refusal {
    Refusal::new(404, "validation error: no matching operation was found")
}

fn find(platform: &Platform, id: &str) -> Result<Arc<Sandbox>, Refusal> {
    if !is_sandbox_id(id) {
        return Err(Refusal::new(400, "Invalid sandbox ID"));
    }
    platform.sandbox(id).ok_or_else(|| Refusal::no_sandbox(id))
}

async fn read_json<T: DeserializeOwned>(call: &Call) -> Result<T, Refusal> {
    if call.media_type() != "application/json" {
        return Err(invalid("the body's Content-Type must be application/json"));
    }
    serde_json::from_slice(&call.read_body().await.map_err(invalid)?).map_err(invalid)
}

/// No body is an empty object.
async fn read_optional_json<T: DeserializeOwned>(call: &Call) -> Result<T, Refusal> {
    match call.header("content-type") {
        Some(_) => read_json(call).await,
        None => serde_json::from_str("{}").map_err(invalid),
    }
}

fn invalid(reason: impl std::fmt::Display) -> Refusal {
    Refusal::new(400, format!("validation error: {reason}"))
}
