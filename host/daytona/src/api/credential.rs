//! What the control plane takes as proof, and tokens that run out.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use sandplug_remote::http::Replay;
use sandplug_sandbox::Result;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::Api;
use crate::http;

const RENEWAL_MARGIN: Duration = Duration::from_mins(1);
const LONGEST_LEASE: Duration = Duration::from_hours(24);

pub(crate) enum Credential {
    Key(SecretString),
    Jwt { jwt: SecretString, project_id: String, lease: Mutex<Option<Lease>> },
}

/// A token, until it is due for renewal.
pub(crate) struct Lease {
    token: SecretString,
    expires_at: Option<SystemTime>,
}

impl Lease {
    pub(crate) fn new(token: SecretString, expires_at: Option<SystemTime>) -> Self {
        Self { token, expires_at }
    }

    pub(crate) fn fresh(&self) -> Option<&SecretString> {
        let is_due = self.expires_at.is_some_and(|end| end < SystemTime::now() + RENEWAL_MARGIN);
        (!is_due).then_some(&self.token)
    }
}

#[derive(Deserialize)]
struct Exchanged {
    access_token: SecretString,
    expires_in: u64,
}

impl Credential {
    pub(crate) fn exchanged(jwt: SecretString, project_id: String) -> Self {
        Self::Jwt { jwt, project_id, lease: Mutex::default() }
    }

    pub(super) async fn token(&self, api: &Api) -> Result<SecretString> {
        let (jwt, project_id, mut lease) = match self {
            Self::Key(key) => return Ok(key.clone()),
            Self::Jwt { jwt, project_id, lease } => (jwt, project_id, lease.lock().await),
        };
        if let Some(token) = lease.as_ref().and_then(Lease::fresh) {
            return Ok(token.clone());
        }
        let request = api.request(Method::POST, "/auth/token").json(&json!({
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": jwt.expose_secret(),
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "project_id": project_id,
        }));
        let Exchanged { access_token, expires_in } =
            http::json(Box::pin(api.send_as(jwt, request, Replay::Safe)).await?).await?;
        let end = SystemTime::now() + Duration::from_secs(expires_in).min(LONGEST_LEASE);
        *lease = Some(Lease::new(access_token.clone(), Some(end)));
        Ok(access_token)
    }
}
