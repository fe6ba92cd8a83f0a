//! Daytona's side of HTTP: its refusals, and what they mean to a caller.

use std::time::{Duration, SystemTime};

use reqwest::{Response, Url};
pub(crate) use sandplug_remote::http::without_nulls;
use sandplug_remote::{
    Platform,
    http::{self, SendError, cause, read_body},
};
use sandplug_sandbox::{Bytes, Failure, FailureKind, Result};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

pub(crate) const DAYTONA: Platform = Platform("Daytona");
pub(crate) const MAX_ANSWER_BYTES: usize = 32 << 20;

/// An answer that is not a success. All is empty if it is not in Daytona's format.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Refusal {
    #[serde(skip)]
    pub(crate) status: u16,
    pub(crate) code: String,
    pub(crate) message: String,
    source: String,
    #[serde(rename = "retryAfterMs")]
    retry_after_ms: Option<u64>,
    retry_after_seconds: Option<u64>,
}

impl http::Refusal for Refusal {
    fn parse(status: u16, body: &[u8]) -> Self {
        Self { status, ..serde_json::from_slice(body).unwrap_or_default() }
    }

    fn retry_after(&self) -> Option<Duration> {
        let seconds = self.retry_after_seconds.map(Duration::from_secs);
        self.retry_after_ms.map(Duration::from_millis).or(seconds)
    }
}

impl Refusal {
    /// Whether it passes by itself. A quota does not.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.status, 429 | 502..=504) && self.code != "LIMIT_EXCEEDED"
    }

    /// Whether the sandbox's own agent said it, and not a proxy on the way.
    pub(crate) fn is_from_sandbox(&self) -> bool {
        self.source == "DAYTONA_DAEMON"
    }

    /// A wrong URL is a 404 too, and must not pass for something that is already deleted.
    pub(crate) fn is_missing(&self) -> bool {
        self.status == 404 && self.code.ends_with("NOT_FOUND")
    }
}

/// Why a request had no success.
pub(crate) enum Error {
    Refused(Refusal),
    Failed(Failure),
}

impl Error {
    /// `secret` is the request's credential, which a server might quote.
    pub(crate) fn of(error: SendError<Refusal>, secret: &str) -> Self {
        match error {
            SendError::Refused(refusal) => {
                let message = http::reason(refusal.status, &refusal.message, Some(secret));
                Self::Refused(Refusal { message, ..refusal })
            }
            SendError::Broken(error) => Self::Failed(broken(&error)),
        }
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            Self::Failed(_) => None,
        }
    }

    pub(crate) fn code(&self) -> &str {
        self.refusal().map_or("", |refusal| &refusal.code)
    }

    pub(crate) fn status(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.status)
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.refusal().is_some_and(Refusal::is_missing)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use FailureKind::{
            Conflict, Failed, Invalid, Limit, NotFound, Unauthenticated, Unsupported,
        };

        let refusal = match error {
            Error::Refused(refusal) => refusal,
            Error::Failed(failure) => return failure,
        };
        let (kind, code) = match (refusal.status, refusal.code.as_str()) {
            (_, "LIMIT_EXCEEDED") | (402, _) => (Limit, "provider.quota"),
            (_, "FEATURE_NOT_ENABLED" | "NOT_SUPPORTED_FOR_CLASS" | "UNSUPPORTED_OPERATION") => {
                (Unsupported, "provider.unsupported")
            }
            (400 | 413 | 422, _) => (Invalid, "provider.invalid"),
            (401, _) => {
                // Its message can quote part of the key.
                let message = "Daytona refused the credential; check DAYTONA_API_KEY, \
                               or DAYTONA_JWT_TOKEN if you use that";
                return Self::new(Unauthenticated, "provider.key", message);
            }
            (403, _) => (Unauthenticated, "provider.forbidden"),
            (404, _) if refusal.is_missing() => (NotFound, "provider.not-found"),
            (404, _) => return DAYTONA.malformed("HTTP 404 for a standard API route"),
            (409 | 412, _) => (Conflict, "provider.conflict"),
            (429, _) => return DAYTONA.rate_limited(&refusal.message),
            (502..=504, _) => return DAYTONA.unreachable(&refusal.message),
            _ => (Failed, "provider.failed"),
        };
        Self::new(kind, code, format!("Daytona refused the request: {}", refusal.message))
    }
}

pub(crate) fn broken(error: &reqwest::Error) -> Failure {
    DAYTONA.unreachable(&cause(error))
}

/// Reads a whole answer.
pub(crate) async fn json<T: DeserializeOwned>(response: Response) -> Result<T> {
    decode(read_body(response, MAX_ANSWER_BYTES).await)
}

pub(crate) fn decode<T: DeserializeOwned>(body: reqwest::Result<Option<Bytes>>) -> Result<T> {
    let body = body.map_err(|error| broken(&error))?;
    let too_large = || {
        Failure::new(
            FailureKind::Limit,
            "provider.answer-too-large",
            "Daytona's response is larger than 32 MiB",
        )
    };
    parse(&body.ok_or_else(too_large)?)
}

/// An empty body is `null`, since any success may have none.
pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(if body.is_empty() { b"null" } else { body })
        .map_err(|_| DAYTONA.malformed("a response in an unexpected format"))
}

/// Parses a URL that Daytona gave, and that a credential is to go to.
pub(crate) fn trusted_url(text: &str, api_url: &Url) -> Result<Url> {
    let is_safe = |url: &Url| match url.scheme() {
        "http" => {
            api_url.scheme() == "http"
                || matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
        }
        scheme => scheme == "https",
    };
    let url = sandplug_remote::settings::base_url("", text).ok().filter(is_safe);
    url.ok_or_else(|| DAYTONA.malformed("a URL that is not safe to send a credential to"))
}

/// An RFC 3339 time.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Time(pub(crate) SystemTime);

impl TryFrom<String> for Time {
    type Error = chrono::ParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        chrono::DateTime::parse_from_rfc3339(&text).map(|time| Self(time.into()))
    }
}

/// Adds the members of one object to another's.
pub(crate) fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(members), Value::Object(more)) = (object.as_object_mut(), more) {
        members.extend(more);
    }
    object
}
