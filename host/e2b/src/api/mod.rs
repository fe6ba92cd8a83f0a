//! The control plane: what an account has.

mod pages;
mod plan;
mod sandboxes;
pub(crate) mod wire;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use reqwest::{Method, RequestBuilder};
use sandplug_remote::idempotency_key;
pub(crate) use sandplug_remote::{collect, segment};
use sandplug_sandbox::{Failure, FailureKind, Result};
use serde::de::DeserializeOwned;

pub(crate) use self::{
    pages::Parameters,
    plan::{Plan, TOO_LONG},
    sandboxes::{Detail, sandbox_path},
};
use crate::{
    config::Config,
    http::{self, E2B, Refusal, Replay, SendError},
};

const MAX_ANSWER_BYTES: usize = 16 << 20;

// The codes of 400, 404, 409 and 503, whose meaning depends on the call.
pub(crate) const INVALID: &str = "provider.invalid";
pub(crate) const MISSING: &str = "provider.not-found";
pub(crate) const CONFLICT: &str = "provider.conflict";
pub(crate) const NOT_NOW: &str = "provider.busy";

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) config: Arc<Config>,
    pub(crate) timeout: Duration,
}

pub(crate) struct Answer {
    body: Bytes,
    next_token: Option<String>,
    /// By the server's clock, if it said.
    date: SystemTime,
}

impl Answer {
    /// Null if it has no body.
    pub(crate) fn value(&self) -> Result<serde_json::Value> {
        if self.body.is_empty() { Ok(serde_json::Value::Null) } else { self.json() }
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body)
            .map_err(|_| http::malformed("a response in an unexpected format"))
    }
}

impl Api {
    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let Config { http, api_url, api_key, .. } = &*self.config;
        let client = if method == Method::DELETE { &http.clean_up } else { &http.calls };
        client.request(method, http::under(api_url, path)).header("x-api-key", api_key)
    }

    /// A request whose idempotency key makes it safe to repeat.
    pub(crate) fn keyed_post(&self, path: &str) -> Result<RequestBuilder> {
        Ok(self.request(Method::POST, path).header("idempotency-key", idempotency_key()?))
    }

    /// Sends a request that is safe to repeat. None means that what it names does not exist.
    pub(crate) async fn find(&self, request: RequestBuilder) -> Result<Option<Answer>> {
        match self.send(request).await {
            Err(failure) if failure.code() == MISSING => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Sends a request that is safe to repeat.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Answer> {
        self.exchange(request, Replay::Safe).await
    }

    pub(crate) async fn send_once(&self, request: RequestBuilder) -> Result<Answer> {
        self.exchange(request, Replay::Unsafe).await
    }

    async fn exchange(&self, request: RequestBuilder, replay: Replay) -> Result<Answer> {
        let client = &self.config.http;
        let send = |request| client.send(request, replay, self.timeout, is_transient);
        let exchange = async {
            let fetched = client.fetch(request, replay, MAX_ANSWER_BYTES, send).await;
            let (headers, body) = fetched.map_err(|error| match error {
                SendError::Refused(refusal) => self.failure(&refusal),
                SendError::Broken(error) => E2B.unreachable(&http::cause(&error)),
            })?;
            let header = |name| headers.get(name)?.to_str().ok();
            let next_token = header("x-next-token").filter(|it| !it.is_empty()).map(String::from);
            let date = header("date").and_then(|date| httpdate::parse_http_date(date).ok());
            let date = date.unwrap_or_else(SystemTime::now);
            let body = body.map_err(|error| E2B.unreachable(&http::cause(&error)))?;
            let body = body.ok_or_else(|| http::malformed("a response of more than 16 MiB"))?;
            Ok(Answer { body, next_token, date })
        };
        E2B.within(self.timeout, Box::pin(exchange)).await?
    }

    pub(crate) fn failure(&self, refusal: &Refusal) -> Failure {
        use FailureKind::{Conflict, Failed, Invalid, NotFound, Unauthenticated, Unavailable};

        if let Some(failure) = self.config.plan.explain(refusal) {
            return failure;
        }
        let reason = refusal.reason(Some(&self.config.api_key));
        // A wrong URL is a 404 too, and must not pass for a sandbox that is already destroyed.
        let is_ours =
            !refusal.message.is_empty() && !refusal.message.starts_with("validation error:");
        let (kind, code) = match refusal.status {
            400 => (Invalid, INVALID),
            401 => {
                // Its message can quote part of the key.
                let message =
                    "E2B refused the API key; check E2B_API_KEY, and E2B_DOMAIN for its region";
                return Failure::new(Unauthenticated, "provider.key", message);
            }
            403 => (Unauthenticated, "provider.forbidden"),
            404 if is_ours => (NotFound, MISSING),
            404 => return http::malformed("HTTP 404 for a standard API route"),
            409 => (Conflict, CONFLICT),
            429 => return E2B.rate_limited(&reason),
            503 if is_ours => (Unavailable, NOT_NOW),
            502..=504 => return E2B.unreachable(&reason),
            _ => (Failed, "provider.failed"),
        };
        Failure::new(kind, code, format!("E2B refused the request: {reason}"))
    }
}

fn is_transient(refusal: &Refusal) -> bool {
    match refusal.error_code.as_deref() {
        Some("idempotency_in_progress" | "sandbox_create_failed") => true,
        Some("sandbox_create_refused") => false,
        _ => matches!(refusal.status, 429 | 502..=504),
    }
}
