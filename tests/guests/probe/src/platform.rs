//! Host calls for sessions, replays, sharing and a template's logs.

use serde_json::{Value, json};

use crate::{
    Outcome,
    bindings::sandplug::host::{processes, sandboxes::Sandbox, sessions, sharing, telemetry},
    given, lossy, number, text,
};

/// Returns nothing for a step that it doesn't know.
pub(crate) fn on_sandbox(step: &Value, sandbox: &Sandbox) -> Outcome<Option<Value>> {
    let (id, path, seconds) = (text(step, "id"), text(step, "path"), number(step, "seconds", 60));
    let port = given(step, "port").map(|port| port.try_into().unwrap());
    Ok(Some(match text(step, "do") {
        "open-session" => sessions::open_session(sandbox, sessions::SessionOptions::new())?.into(),
        "close-session" => sessions::close_session(sandbox, id)?.into(),
        "replay" => lossy(&processes::replay(sandbox, id)?.finish()?.stdout),
        "forget-process" => processes::forget(sandbox, id)?.into(),

        "download-url" => sharing::download_url(sandbox, path, seconds)?.url.into(),
        "upload-url" => sharing::upload_url(sandbox, path, seconds)?.url.into(),
        "port-url" => sharing::signed_port_url(sandbox, port.unwrap(), seconds)?.url.into(),
        "revoke-urls" => sharing::revoke_urls(sandbox)?.into(),
        "token" => {
            let options = sharing::TokenOptions::new(seconds);
            (step["processes"] == true).then(|| options.allow_processes());
            (step["files"] == true).then(|| options.allow_files());
            port.inspect(|port| options.allow_port(*port));
            sharing::create_token(sandbox, options)?.token.into()
        }

        "entrypoint-log" => lossy(&telemetry::read_entrypoint_log(sandbox, u32::MAX)?),
        "build-log" => {
            let log = telemetry::read_build_log(sandbox, step["cursor"].as_str(), 60_000)?;
            json!({ "text": lossy(&log.bytes), "cursor": log.cursor, "outcome": log.outcome })
        }
        _ => return Ok(None),
    }))
}
