//! The control plane.

mod create;
mod list;
mod settings;
mod views;

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use serde::{Deserialize, de::DeserializeOwned};

pub(super) use self::{create::Attempts, settings::Settings};
use super::{Platform, Refusal, is_sandbox_id, routes, sandbox::Sandbox};
use crate::server::{Answer, Call};

/// The plan's limit on a sandbox's life.
const MAX_SECONDS: u32 = 24 * 60 * 60;
const DEFAULT_SECONDS: i32 = 300;
/// The only template, by its id and by its alias.
const TEMPLATE_ID: &str = "b4se0standin0templat";
const TEMPLATE_ALIAS: &str = "base";

pub(super) async fn serve(platform: &Arc<Platform>, call: &Call) -> Result<Answer, Refusal> {
    let authorized = || match call.header("x-api-key") {
        Some(key) if key == platform.api_key => Ok(platform),
        Some(_) => Err(Refusal::new(401, "Invalid API key")),
        None => Err(Refusal::new(401, "authorization header is missing")),
    };
    let segments: Vec<_> = call.path().split('/').skip(1).collect();
    match (call.method(), segments.as_slice()) {
        _ if !routes::has(call.method(), call.path()) => Err(unknown_route()),
        ("POST", ["v2", "sandboxes"]) => create::create(authorized()?, call).await,
        ("GET", ["v2", "sandboxes"]) => list::list(authorized()?, call),
        ("POST", ["v2", "sandboxes", id, "connect"]) => {
            connect(&*find(authorized()?, id)?, call).await
        }
        ("POST", ["sandboxes", id, "timeout"]) => {
            set_timeout(&*find(authorized()?, id)?, call).await
        }
        ("GET", ["sandboxes", id]) => {
            Ok(Answer::json(200, &views::detail(&*find(authorized()?, id)?)))
        }
        ("DELETE", ["sandboxes", id]) => {
            find(authorized()?, id)?.kill().await;
            Ok(Answer::empty(204))
        }
        _ => Err(unknown_route()),
    }
}

fn unknown_route() -> Refusal {
    Refusal::new(404, "validation error: no matching operation was found")
}

fn find(platform: &Platform, id: &str) -> Result<Arc<Sandbox>, Refusal> {
    if !is_sandbox_id(id) {
        return Err(Refusal::new(400, "Invalid sandbox ID"));
    }
    let missing = || Refusal::new(404, format!("sandbox \"{id}\" doesn't exist"));
    platform.sandbox(id).ok_or_else(missing)
}

/// Only ever extends the lifetime.
async fn connect(sandbox: &Sandbox, call: &Call) -> Result<Answer, Refusal> {
    #[derive(Default, Deserialize)]
    struct Connect {
        timeout: Option<i32>,
    }
    let bodiless = call.header("content-type").is_none();
    let request = if bodiless { Connect::default() } else { read_json(call).await? };
    let lifetime = checked_lifetime(request.timeout)?;
    if Utc::now() + lifetime > sandbox.end_at() {
        sandbox.end_in(lifetime).await;
    }
    Ok(Answer::json(200, &views::connection(sandbox)))
}

async fn set_timeout(sandbox: &Sandbox, call: &Call) -> Result<Answer, Refusal> {
    #[derive(Deserialize)]
    struct Timeout {
        timeout: i32,
    }
    let Timeout { timeout } = read_json(call).await?;
    let asked = Duration::from_secs(timeout.try_into().map_err(invalid)?);
    let allowed = sandbox.started_at + Duration::from_secs(MAX_SECONDS.into()) - Utc::now();
    sandbox.end_in(asked.min(allowed.to_std().unwrap_or_default())).await;
    Ok(Answer::empty(204))
}

fn checked_lifetime(seconds: Option<i32>) -> Result<Duration, Refusal> {
    match u32::try_from(seconds.unwrap_or(DEFAULT_SECONDS)) {
        Ok(0) | Err(_) => Err(Refusal::new(400, "Timeout must be greater than 0")),
        Ok(seconds @ ..=MAX_SECONDS) => Ok(Duration::from_secs(seconds.into())),
        Ok(_) => Err(Refusal::new(400, "Timeout cannot be greater than 24 hours")),
    }
}

async fn read_json<T: DeserializeOwned>(call: &Call) -> Result<T, Refusal> {
    if call.media_type() != "application/json" {
        return Err(invalid("the body's Content-Type must be application/json"));
    }
    serde_json::from_slice(&call.read_body().await.map_err(invalid)?).map_err(invalid)
}

fn invalid(reason: impl std::fmt::Display) -> Refusal {
    Refusal::new(400, format!("validation error: {reason}"))
}
