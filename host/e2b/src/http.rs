//! E2B's side of HTTP: its refusals, and the shared failures in its name.

use reqwest::header::HeaderValue;
pub(crate) use sandplug_remote::http::{
    Http, Replay, Transport, cause, escape, read_body, secret_header, under, without_nulls,
};
use sandplug_remote::{Platform, http};
use sandplug_sandbox::Failure;
use serde::Deserialize;
use serde_json::Value;

pub(crate) const E2B: Platform = Platform("E2B");

pub(crate) type SendError = http::SendError<Refusal>;

/// An answer that is not a success, as far as it follows any of E2B's error formats.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Refusal {
    #[serde(skip)]
    pub(crate) status: u16,
    /// A Connect code's name, or an HTTP status.
    pub(crate) code: Value,
    pub(crate) error_code: Option<String>,
    pub(crate) message: String,
    /// A body that is not JSON. It may be matched, and is never shown.
    #[serde(skip)]
    pub(crate) page: String,
}

impl http::Refusal for Refusal {
    fn parse(status: u16, body: &[u8]) -> Self {
        let page = |_| Self { page: String::from_utf8_lossy(body).into_owned(), ..Self::default() };
        Self { status, ..serde_json::from_slice(body).unwrap_or_else(page) }
    }
}

impl Refusal {
    /// The server's message, fit to show, and without `secret` in it.
    pub(crate) fn reason(&self, secret: Option<&HeaderValue>) -> String {
        let secret = secret.map(|secret| String::from_utf8_lossy(secret.as_bytes()));
        http::reason(self.status, &self.message, secret.as_deref())
    }
}

pub(crate) fn malformed(what: &str) -> Failure {
    E2B.malformed(what)
}
