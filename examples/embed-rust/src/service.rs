//! A service with one instance for each tenant: `service toolbox.wasm policy.toml PORT`.
//!
//! `TENANTS` is a JSON object from API keys to tenants' names. `POST /tools/TOOL` with a key as
//! its bearer token calls a tool, and a client that hangs up cancels its call.

use std::{collections::HashMap, env, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    routing::post,
};
use sandplug::{Error, Host, Instance, Policy, sandbox::FailureKind};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Mutex};

/// By the `Authorization` header that reaches each.
type Tenants = HashMap<String, Mutex<Instance>>;

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |n| env::args().nth(n).context("usage: service PLUGIN POLICY PORT");
    let names: HashMap<String, String> =
        serde_json::from_str(&env::var("TENANTS").context("set TENANTS")?)?;
    let plugin = Host::builder().max_live_sandboxes(100).build()?.load(argument(1)?).await?;
    let policy = Arc::new(Policy::from_file(argument(2)?)?);

    // An idle instance is cheap, and has no sandbox until it needs one.
    let mut tenants = Tenants::new();
    for (key, name) in names {
        let instance = plugin.start(Arc::clone(&policy)).tenant(name).await?;
        tenants.insert(format!("Bearer {key}"), instance.into());
    }

    let listener = TcpListener::bind(("127.0.0.1", argument(3)?.parse()?)).await?;
    println!("http://{}", listener.local_addr()?);
    let routes = Router::new().route("/tools/{tool}", post(call)).with_state(Arc::new(tenants));
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    // The instances are dropped with the routes, which destroys their sandboxes.
    Ok(axum::serve(listener, routes).with_graceful_shutdown(interrupted).await?)
}

async fn call(
    State(tenants): State<Arc<Tenants>>,
    Path(tool): Path<String>,
    headers: HeaderMap,
    Json(input): Json<Value>,
) -> (StatusCode, Json<Value>) {
    let key = headers.get(AUTHORIZATION).and_then(|key| key.to_str().ok());
    let Some(instance) = key.and_then(|key| tenants.get(key)) else {
        return (StatusCode::UNAUTHORIZED, Json(json!({ "message": "unknown key" })));
    };
    match instance.lock().await.call(&tool, input).await {
        Ok(result) => (StatusCode::OK, Json(result)),
        Err(error) => {
            (status(&error), Json(json!({ "code": error.code(), "message": error.to_string() })))
        }
    }
}

fn status(error: &Error) -> StatusCode {
    match error.kind() {
        FailureKind::Denied => StatusCode::FORBIDDEN,
        _ if error.is_usage() => StatusCode::BAD_REQUEST,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}
