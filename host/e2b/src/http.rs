//! HTTP for the control plane and for envd: connections, retries and bounded bodies.

use std::{error::Error, time::Duration};

use bytes::{Bytes, BytesMut};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Client, ClientBuilder, Proxy, RequestBuilder, Response, Url, header::HeaderValue, redirect,
};
use sandplug_sandbox::{Failure, FailureKind, Result};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::config::unfit;

const USER_AGENT: &str = concat!("sandplug-e2b/", env!("CARGO_PKG_VERSION"));
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_REASON_BYTES: usize = 500;
const ERROR_BODY_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Transport {
    pub(crate) http2: bool,
    pub(crate) proxy: Option<String>,
    pub(crate) ambient_proxies: bool,
    pub(crate) retries: u32,
    pub(crate) connection_retries: u32,
}

/// Whether a request may be sent again after the server may have acted on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replay {
    Safe,
    Unsafe,
}

pub(crate) struct Http {
    pub(crate) calls: Client,
    /// Always HTTP/1.1: a transfer that waits for its reader would hold up a shared connection.
    pub(crate) transfers: Client,
    /// Reuses no connection, and so works even while the runtime that made them shuts down.
    pub(crate) clean_up: Client,
    retries: u32,
    connection_retries: u32,
}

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

pub(crate) enum SendError {
    Refused(Refusal),
    Broken(reqwest::Error),
}

impl Http {
    pub(crate) fn new(transport: &Transport) -> Result<Self> {
        let client = |builder: ClientBuilder| {
            let builder = builder
                .user_agent(USER_AGENT)
                // A redirect would carry the key or the token to another host.
                .redirect(redirect::Policy::none())
                .http2_adaptive_window(true);
            let builder = match &transport.proxy {
                Some(url) => {
                    let is_http = |url: &Url| matches!(url.scheme(), "http" | "https");
                    let proxy =
                        Url::parse(url).ok().filter(is_http).and_then(|url| Proxy::all(url).ok());
                    builder.proxy(proxy.ok_or_else(|| unfit("proxy", "give an http or https URL"))?)
                }
                None if transport.ambient_proxies => builder,
                None => builder.no_proxy(),
            };
            builder.build().map_err(|error| {
                let message = format!("cannot set up TLS: {}", cause(&error));
                Failure::new(FailureKind::Failed, "provider.tls", message)
            })
        };
        let transfers = client(Client::builder().http1_only())?;
        Ok(Self {
            calls: if transport.http2 { client(Client::builder())? } else { transfers.clone() },
            transfers,
            clean_up: client(Client::builder().http1_only().pool_max_idle_per_host(0))?,
            retries: transport.retries,
            connection_retries: transport.connection_retries,
        })
    }

    /// Sends a request until it succeeds, or may not be tried again within `patience`.
    ///
    /// `transient` says which refusals pass by themselves. A streamed body is sent only once.
    pub(crate) async fn send(
        &self,
        mut request: RequestBuilder,
        replay: Replay,
        patience: Duration,
        transient: fn(&Refusal) -> bool,
    ) -> Result<Response, SendError> {
        let started = Instant::now();
        let mut retries = if replay == Replay::Safe { self.retries } else { 0 };
        let (mut reconnects, mut backoff) = (self.connection_retries, Duration::from_millis(100));
        loop {
            let spare = request.try_clone();
            let (error, wait, left) = match request.send().await {
                Ok(response) if response.status().is_success() => return Ok(response),
                Ok(response) => {
                    let verdict = header(&response, "should-retry").map(|word| word == "true");
                    let wait = header(&response, "retry-after").and_then(|text| text.parse().ok());
                    let refusal = Refusal::read(response).await;
                    if !verdict.unwrap_or_else(|| transient(&refusal)) {
                        return Err(SendError::Refused(refusal));
                    }
                    (SendError::Refused(refusal), wait.map(Duration::from_secs), &mut retries)
                }
                // Nothing was sent, so even an unsafe request can go again.
                Err(error) if error.is_connect() => {
                    (SendError::Broken(error), None, &mut reconnects)
                }
                Err(error) => (SendError::Broken(error), None, &mut retries),
            };

            let wait = wait.unwrap_or_else(|| backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
            let in_time = started.elapsed().saturating_add(wait) < patience;
            let Some(spare) = spare.filter(|_| *left > 0 && in_time) else { return Err(error) };
            tracing::debug!(?wait, "trying a request to E2B again");
            sleep(wait).await;
            *left -= 1;
            (request, backoff) = (spare, (backoff * 2).min(Duration::from_secs(10)));
        }
    }
}

impl Refusal {
    async fn read(response: Response) -> Self {
        let status = response.status().as_u16();
        let body = match timeout(ERROR_BODY_TIME, read_body(response, MAX_ERROR_BYTES)).await {
            Ok(Ok(Some(body))) => body,
            _ => Bytes::new(),
        };
        let page =
            |_| Self { page: String::from_utf8_lossy(&body).into_owned(), ..Self::default() };
        Self { status, ..serde_json::from_slice(&body).unwrap_or_else(page) }
    }

    /// The server's message, fit to show: short, on one line, and without `secret` in it.
    pub(crate) fn reason(&self, secret: Option<&HeaderValue>) -> String {
        let secret = secret.map(|secret| String::from_utf8_lossy(secret.as_bytes()));
        let message = match secret {
            _ if self.message.is_empty() => return format!("HTTP {}", self.status),
            Some(secret) => self.message.replace(&*secret, "[redacted]"),
            None => self.message.clone(),
        };
        // The cause comes last, after a path that may be long.
        let cut = message.len().saturating_sub(MAX_REASON_BYTES);
        message.split_at(message.ceil_char_boundary(cut)).1.replace(char::is_control, " ")
    }
}

/// The whole body, or none if it is longer than `max_bytes`.
pub(crate) async fn read_body(
    mut response: Response,
    max_bytes: usize,
) -> reqwest::Result<Option<Bytes>> {
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body.freeze()))
}

pub(crate) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A header that `Debug` and HTTP/2's compression both leave alone.
pub(crate) fn secret_header(secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(secret).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// `path` under `base`, which may have a path of its own.
pub(crate) fn under(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!(
        "{}/{}",
        base.path().trim_end_matches('/'),
        path.trim_start_matches('/')
    ));
    url
}

/// The innermost cause, which unlike the error itself names no URL.
pub(crate) fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

pub(crate) async fn within<T>(patience: Duration, step: impl Future<Output = T>) -> Result<T> {
    timeout(patience, step).await.map_err(|_| timed_out(patience))
}

/// Escapes all that could mean something in a path or a query.
pub(crate) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(crate) fn timed_out(timeout: Duration) -> Failure {
    let message = format!("E2B did not answer within {}", humantime::format_duration(timeout));
    Failure::new(FailureKind::Timeout, "provider.timeout", message)
}

pub(crate) fn rate_limited(reason: &str) -> Failure {
    let message = format!("E2B's rate or concurrency limit was reached: {reason}; try again later");
    Failure::new(FailureKind::Limit, "provider.rate-limited", message)
}

/// Never quotes the answer, or the parser, which would.
pub(crate) fn malformed(what: &str) -> Failure {
    let message = format!("E2B sent {what}; check that the configured URLs really lead to it");
    Failure::new(FailureKind::Failed, "provider.bad-answer", message)
}
