//! Host calls for git, cells and HTTP.

use std::{fmt::Debug, mem::forget};

use serde_json::{Value, json};

use crate::{
    Outcome,
    bindings::{
        sandplug::host::{
            failures::{Failure, FailureKind},
            git, http, interpreter,
            sandboxes::Sandbox,
        },
        wasi::{
            http::{outgoing_handler, types},
            io::streams::StreamError,
        },
    },
    given, lossy, number, text,
};

/// Returns nothing for a step that it doesn't know.
pub(crate) fn on_sandbox(step: &Value, sandbox: &Sandbox) -> Outcome<Option<Value>> {
    let path = text(step, "path");
    let cell =
        || interpreter::start_cell(sandbox, interpreter::CellOptions::new(text(step, "code")));
    Ok(Some(match text(step, "do") {
        "git-init" => git::init(sandbox, path, None, false)?.into(),
        "git-clone" => {
            let options = git::TransferOptions::new();
            step["secret"].as_str().inspect(|name| options.set_secret(name));
            git::clone(sandbox, path, text(step, "url"), options)?.into()
        }
        "git-store" => git::store_credential(sandbox, text(step, "secret"))?.into(),
        "cell" => lossy(&cell()?.finish()?.stdout),
        "hold-cell" => cell().map(forget)?.into(),
        "contexts" => interpreter::list_contexts(sandbox)?.len().into(),
        _ => return Ok(None),
    }))
}

/// With `first`, it reads only the first piece of the body.
pub(crate) fn request(step: &Value) -> Outcome {
    let headers: Vec<(String, String)> =
        serde_json::from_value(step["headers"].clone()).unwrap_or_default();
    let headers: Vec<_> = headers.into_iter().map(|(name, it)| (name, it.into_bytes())).collect();
    let request = types::OutgoingRequest::new(types::Fields::from_list(&headers).map_err(why)?);
    let (scheme, authority) = text(step, "url").split_once("://").unwrap();
    let path = format!("/{}", text(step, "path").repeat(number(step, "times", 1) as usize));
    let method = types::Method::Other(step["method"].as_str().unwrap_or("GET").into());
    request.set_method(&method).map_err(why)?;
    request.set_scheme(Some(&types::Scheme::Other(scheme.into()))).map_err(why)?;
    request.set_authority(Some(authority)).map_err(why)?;
    request.set_path_with_query(Some(&path)).map_err(why)?;
    let options = types::RequestOptions::new();
    let nanos = given(step, "millis").map(|millis| u64::from(millis) * 1_000_000);
    options.set_first_byte_timeout(nanos).and(options.set_between_bytes_timeout(nanos)).unwrap();

    let pending = outgoing_handler::handle(request, Some(options)).map_err(why)?;
    pending.subscribe().block();
    let response = pending.get().unwrap().unwrap().map_err(why)?;
    let (body, mut bytes) = (response.consume().unwrap(), Vec::new());
    let stream = body.stream().unwrap();
    while bytes.is_empty() || step["first"] != true {
        match stream.blocking_read(1 << 20) {
            Err(StreamError::Closed) => break,
            piece => bytes.extend(piece.map_err(why)?),
        }
    }
    let headers = response.headers().entries().into_iter().map(|(name, it)| (name, lossy(&it)));
    let headers: Value = headers.collect();
    Ok(json!({ "status": response.status(), "headers": headers, "body": lossy(&bytes) }))
}

fn why(error: impl Debug) -> Failure {
    let (kind, code, message) = (FailureKind::Failed, "wasi".into(), format!("{error:?}"));
    http::take_failure().unwrap_or(Failure { kind, code, message })
}
