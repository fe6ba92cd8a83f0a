//! `/files`: who may use it, and as whom.

mod download;
mod upload;

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use chrono::Utc;
use sha2::{Digest, Sha256};

use super::{Feature, go, has_token};
use crate::{
    e2b::{Refusal, envd::Envd},
    machine::User,
    server::{Answer, Call},
};

const CHUNK_BYTES: usize = 256 << 10;

pub(super) async fn serve(envd: &Envd, call: &Call) -> Result<Answer, Refusal> {
    authorize(envd, call).map_err(|reason| Refusal::new(401, reason))?;
    let user = match call.query("username") {
        Some(name) => User::named(&name).ok_or_else(|| {
            Refusal::new(401, format!("error looking up user '{name}': user: unknown user {name}"))
        })?,
        None if envd.has(Feature::DefaultUser) => envd.default_user,
        None => return Err(Refusal::new(400, "Query argument username is required")),
    };
    if call.method() == "GET" {
        download::serve(envd, call, user).await
    } else {
        upload::serve(envd, call, user).await
    }
}

/// Whether the URL's signature was made with this sandbox's token, expired or not.
pub(in crate::e2b) fn is_signed_for(envd: &Envd, call: &Call) -> bool {
    let Some(token) = envd.access_token.clone() else { return false };
    let operation = if call.method() == "GET" { "read" } else { "write" };
    let query = |name| call.query(name).unwrap_or_default();
    let mut parts = vec![query("path"), operation.into(), query("username"), token];
    parts.extend(call.query("signature_expiration"));
    let digest = BASE64_STANDARD_NO_PAD.encode(Sha256::digest(parts.join(":")));
    query("signature") == format!("v1_{digest}")
}

fn authorize(envd: &Envd, call: &Call) -> Result<(), &'static str> {
    let expired = |at: String| !at.parse().is_ok_and(|at: i64| at >= Utc::now().timestamp());
    if has_token(envd, call) {
        Ok(())
    } else if call.header("x-access-token").is_some_and(|token| !token.is_empty()) {
        Err("access token present in header but does not match")
    } else if call.query("signature").is_none() {
        Err("missing signature query parameter")
    } else if !is_signed_for(envd, call) {
        Err("invalid signature")
    } else if call.query("signature_expiration").is_some_and(expired) {
        Err("signature is already expired")
    } else {
        Ok(())
    }
}

fn resolve(path: &str, user: User) -> Result<String, Refusal> {
    super::resolve(path, user).map_err(|reason| Refusal::new(400, reason))
}

fn failed(action: &str, path: &str, error: &io::Error) -> Refusal {
    let status = if error.kind() == io::ErrorKind::StorageFull { 507 } else { 500 };
    Refusal::new(status, format!("error {action} '{path}': {}", go::error_text(error)))
}
