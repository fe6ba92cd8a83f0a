//! Connections, retries and bounded bodies.

use std::{error::Error, time::Duration};

use bytes::{Bytes, BytesMut};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{
    Certificate, Client, ClientBuilder, Proxy, RequestBuilder, Response, StatusCode, Url,
    header::{HeaderMap, HeaderValue},
    redirect,
};
use sandplug_sandbox::{Failure, FailureKind, Result};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::settings::unfit;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_REASON_BYTES: usize = 500;
const ERROR_BODY_TIME: Duration = Duration::from_secs(5);

/// Settings for [`Http`].
pub struct Transport {
    /// Names the client.
    pub user_agent: String,
    /// Whether calls may use HTTP/2.
    pub http2: bool,
    /// The proxy for all requests.
    pub proxy: Option<String>,
    /// Whether the environment may name one otherwise.
    pub ambient_proxies: bool,
    /// Whom to trust, in place of the machine's authorities.
    pub authorities: Option<Vec<Certificate>>,
    /// How often a request that is safe to repeat is tried again.
    pub retries: u32,
    /// How often a connection that was never made is tried again.
    pub connection_retries: u32,
}

/// Whether a request may be sent again after the server may have acted on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    /// It may.
    Safe,
    /// It may not.
    Unsafe,
}

/// A client's connections.
pub struct Http {
    /// For requests whose answers are read at once.
    pub calls: Client,
    /// Always HTTP/1.1: a transfer that waits for its reader would hold up a shared connection.
    pub transfers: Client,
    /// Reuses no connection, and so works even while the runtime that made them shuts down.
    pub clean_up: Client,
    retries: u32,
    connection_retries: u32,
}

/// An answer that is not a success, in a platform's own format.
pub trait Refusal {
    /// Makes what it can of a body, which may be of any format.
    fn parse(status: u16, body: &[u8]) -> Self;

    /// How long its body says to wait.
    fn retry_after(&self) -> Option<Duration> {
        None
    }
}

/// Why a request had no success.
pub enum SendError<R> {
    /// The server said no.
    Refused(R),
    /// No answer came.
    Broken(reqwest::Error),
}

impl Http {
    /// Sets up the connections. Nothing is sent.
    pub fn new(transport: &Transport) -> Result<Self> {
        let client = |builder: ClientBuilder| {
            let builder = builder
                .user_agent(&transport.user_agent)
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
            let authorities = transport.authorities.iter().cloned();
            authorities.fold(builder, ClientBuilder::tls_certs_only).build().map_err(|error| {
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

    /// Returns once the server has answered anything, or can't be reached. No key is sent.
    pub async fn ping(&self, server: &Url) {
        let _ = attempt(self.clean_up.get(under(server, "/health"))).await;
    }

    /// Sends a request until it succeeds, or may not be tried again within `time_limit`.
    ///
    /// `transient` says which refusals pass by themselves. A streamed body is sent only once.
    pub async fn send<R: Refusal>(
        &self,
        mut request: RequestBuilder,
        replay: Replay,
        time_limit: Duration,
        transient: fn(&R) -> bool,
    ) -> Result<Response, SendError<R>> {
        let started = Instant::now();
        let mut retries = if replay == Replay::Safe { self.retries } else { 0 };
        let (mut reconnects, mut backoff) = (self.connection_retries, Duration::from_millis(100));
        loop {
            let spare = request.try_clone();
            let (error, wait, left) = match attempt(request).await {
                Ok(response) if is_accepted(&response) => return Ok(response),
                Ok(response) => {
                    let verdict = header(&response, "should-retry").map(|word| word == "true");
                    let wait = header(&response, "retry-after").and_then(|text| text.parse().ok());
                    let refusal: R = read_refusal(response).await;
                    if !verdict.unwrap_or_else(|| transient(&refusal)) {
                        return Err(SendError::Refused(refusal));
                    }
                    let wait = refusal.retry_after().or(wait.map(Duration::from_secs));
                    (SendError::Refused(refusal), wait, &mut retries)
                }
                // Nothing was sent, so even an unsafe request can go again.
                Err(error) if error.is_connect() => {
                    (SendError::Broken(error), None, &mut reconnects)
                }
                Err(error) => (SendError::Broken(error), None, &mut retries),
            };

            let wait = wait.unwrap_or_else(|| backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
            let in_time = started.elapsed().saturating_add(wait) < time_limit;
            let Some(spare) = spare.filter(|_| *left > 0 && in_time) else { return Err(error) };
            tracing::debug!(?wait, "trying a request again");
            sleep(wait).await;
            *left -= 1;
            (request, backoff) = (spare, (backoff * 2).min(Duration::from_secs(10)));
        }
    }

    /// Has `send` send a request, and then reads up to `max_bytes` of its answer.
    ///
    /// A body that is cut is asked for again, where that is safe: it may hold the only word of
    /// something that the request has created.
    pub async fn fetch<E, F: Future<Output = Result<Response, E>>>(
        &self,
        mut request: RequestBuilder,
        replay: Replay,
        max_bytes: usize,
        send: impl Fn(RequestBuilder) -> F,
    ) -> Result<(HeaderMap, reqwest::Result<Option<Bytes>>), E> {
        let mut retries = 0..if replay == Replay::Safe { self.retries } else { 0 };
        loop {
            let spare = request.try_clone();
            let mut response = send(request).await?;
            let headers = std::mem::take(response.headers_mut());
            match (read_body(response, max_bytes).await, spare, retries.next()) {
                (Err(_), Some(spare), Some(_)) => request = spare,
                (body, ..) => return Ok((headers, body)),
            }
        }
    }
}

/// The span ends with the headers. It leaves out the query, which may hold a signature.
async fn attempt(request: RequestBuilder) -> reqwest::Result<Response> {
    let (client, request) = request.build_split();
    let request = request?;
    let (method, path) = (request.method().as_str(), request.url().path());
    let span = tracing::debug_span!("request", method, path, status = tracing::field::Empty);
    let response = tracing::Instrument::instrument(client.execute(request), span.clone()).await?;
    span.record("status", response.status().as_u16());
    Ok(response)
}

fn is_accepted(response: &Response) -> bool {
    response.status().is_success() || response.status() == StatusCode::SWITCHING_PROTOCOLS
}

async fn read_refusal<R: Refusal>(response: Response) -> R {
    let status = response.status().as_u16();
    match timeout(ERROR_BODY_TIME, read_body(response, MAX_ERROR_BYTES)).await {
        Ok(Ok(Some(body))) => R::parse(status, &body),
        _ => R::parse(status, &[]),
    }
}

/// A server's message, fit to show: short, on one line, and without `secret` in it.
pub fn reason(status: u16, message: &str, secret: Option<&str>) -> String {
    let message = match secret {
        _ if message.is_empty() => return format!("HTTP {status}"),
        Some(secret) => message.replace(secret, "[redacted]"),
        None => message.to_owned(),
    };
    // The cause comes last, after a path that may be long.
    let cut = message.len().saturating_sub(MAX_REASON_BYTES);
    message.split_at(message.ceil_char_boundary(cut)).1.replace(char::is_control, " ")
}

/// The whole body, or none if it is longer than `max_bytes`.
pub async fn read_body(mut response: Response, max_bytes: usize) -> reqwest::Result<Option<Bytes>> {
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body.freeze()))
}

/// A header's value, if it is text.
pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A header that `Debug` and HTTP/2's compression both leave alone.
pub fn secret_header(secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(secret).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// `path` under `base`, which may have a path of its own.
pub fn under(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!(
        "{}/{}",
        base.path().trim_end_matches('/'),
        path.trim_start_matches('/')
    ));
    url
}

/// The innermost cause, which unlike the error itself names no URL.
pub fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

/// Escapes all that could mean something in a path or a query.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Drops the null members of a request's body, at its top level.
pub fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
