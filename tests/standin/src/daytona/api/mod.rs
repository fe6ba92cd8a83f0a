//! The control plane.

mod access;
mod artifacts;
mod build_logs;
mod builds;
mod create;
mod events;
mod reading;
mod secrets;
mod updates;
mod volumes;

use std::sync::Arc;

use serde_json::json;

pub(super) use self::{
    artifacts::Artifact, build_logs::Build, builds::Contexts, create::Attempts, secrets::Secrets,
    volumes::Volume,
};
use super::{
    Habit, Platform, Refusal, routes,
    sandbox::{Sandbox, Transition},
    tokens::{Grant, bearer},
    wire::Outcome,
};
use crate::server::{Answer, Call, Route, find_route};

pub(super) async fn serve(platform: &Arc<Platform>, call: &Call) -> Outcome {
    let route = find_route(routes::API, call.method(), call.path());
    let route = route.ok_or_else(|| Refusal::missing("route"))?;
    let is_known = bearer(call) == platform.tokens.api_key
        || platform.tokens.grant(bearer(call)) == Some(Grant::Project);
    let (id, (area, _)) =
        (route.value(0), route.pattern.split_once("/{").unwrap_or((route.pattern, "")));
    match (call.method(), route.pattern) {
        (_, "/auth/token") => access::exchange(platform, call).await,
        (_, "/events/{region}") => events::open(platform, call),
        (_, "/build-contexts/{id}/parts/{part}") => builds::receive(platform, call, &route).await,
        _ if !is_known => Err(Refusal::unauthorized()),
        (_, "/events/{region}/ticket") => events::ticket(platform),
        ("GET", "/sandboxes") => reading::list(platform, call),
        (_, "/sandboxes/search") => reading::search(platform, call),
        (_, "/sandboxes/batch-wait") => reading::batch_wait(platform, call).await,
        (_, "/sandboxes" | "/sandboxes/from-snapshot" | "/sandboxes/gpu" | "/sandboxes/macos") => {
            create::create(platform, call).await
        }
        (_, "/build-logs/sandboxes/{id}") => build_logs::read(&platform.build, call),
        (_, "/build-logs/images/{id}") => {
            build_logs::read(&artifacts::find(platform, "/images", id)?.log, call)
        }
        ("POST", "/images") => builds::start(platform, call).await,
        ("PATCH", "/images/{id}") => artifacts::promote(platform, call, id).await,
        (_, "/images/{id}/builds") => artifacts::builds(platform, call, id),
        (_, "/images/{id}/build-logs-url") => {
            let id = &artifacts::find(platform, "/images", id)?.id;
            super::wire::ok(json!({ "url": format!("{}/build-logs/images/{id}", platform.url()) }))
        }
        (_, "/build-contexts") => builds::open_context(platform, call).await,
        (_, "/build-contexts/{id}/complete") => builds::complete(platform, id),
        (_, "/secrets" | "/secrets/{id}") => secrets::serve(platform, call, id).await,
        (_, "/images" | "/snapshots") => artifacts::list(platform, call, area),
        ("GET", "/images/{id}" | "/snapshots/{id}") => {
            artifacts::get(platform, call, area, id).await
        }
        (_, "/images/{id}" | "/snapshots/{id}") => artifacts::delete(platform, area, id),
        ("POST", "/volumes") => volumes::create(platform, call).await,
        (_, "/volumes") => volumes::list(platform, call),
        ("GET", "/volumes/{id}") => volumes::get(platform, id),
        (_, "/volumes/{id}") => volumes::delete(platform, id).await,
        _ => {
            let sandbox = platform.sandbox(id).ok_or_else(|| Refusal::missing("sandbox"))?;
            serve_sandbox(&sandbox, call, &route).await
        }
    }
}

async fn serve_sandbox(sandbox: &Arc<Sandbox>, call: &Call, route: &Route) -> Outcome {
    let platform = &sandbox.platform;
    let accepted = || platform.accepted(&json!({ "id": sandbox.id, "status": sandbox.status() }));
    let begin = |transition| sandbox.begin(transition).map(|()| accepted());
    match (call.method(), route.pattern.trim_start_matches("/sandboxes/{id}")) {
        ("GET", "") => reading::get(sandbox, call).await,
        (method, _)
            if sandbox.has_ended()
                && (method != "DELETE" || platform.has(Habit::RefusesRepeats)) =>
        {
            Err(Refusal::conflict("the sandbox is deleted"))
        }
        (_, "") => {
            sandbox.delete();
            Ok(accepted())
        }
        (_, "/start") => begin(Transition::Start),
        (_, "/stop") => begin(Transition::Stop),
        (_, "/pause") => begin(Transition::Pause),
        (_, "/resume") => begin(Transition::Resume),
        (_, "/fork") => create::fork(sandbox, call).await,
        (_, "/secrets") => secrets::attached(sandbox, call).await,
        (_, "/labels") => updates::set_labels(sandbox, call).await,
        (_, "/lifecycle-policy") => updates::set_timers(sandbox, call).await,
        (_, "/reset-idle-timer") => updates::reset_idle_timer(sandbox),
        ("GET", "/network-policy") => Ok(updates::network_policy(sandbox)),
        (_, "/network-policy") => updates::set_network_policy(sandbox, call).await,
        (_, area @ ("/images" | "/snapshots")) => artifacts::capture(sandbox, call, area).await,
        // No image here has an entrypoint of its own.
        (_, "/logs") => Ok(Answer::plain(200, format!("{} is up\n", sandbox.name))),
        (_, "/build-logs-url") => build_logs::discover(sandbox),
        (_, "/access-token") => access::mint(sandbox, call).await,
        (_, "/files/sign") => access::sign_file(sandbox, call).await,
        (_, "/ports") => access::ports(sandbox, call),
        (_, "/ports/{port}") => access::port(sandbox, call, route.value(1)).await,
        (_, "/ports/{port}/signed-preview-urls") => {
            access::sign_port(sandbox, call, route.value(1)).await
        }
        (_, rest) => Ok(access::revoke(sandbox, rest == "/signing-key/rotate")),
    }
}
