//! Sending a plugin's HTTP requests, once the gate has admitted them.

use std::{
    collections::VecDeque,
    error::Error as _,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use http::{HeaderValue, Method, Request, Response, header};
use http_body::Body;
use http_body_util::BodyExt;
use reqwest::{Client, Url, redirect};
use sandplug_sandbox::{Failure, FailureKind, Result, redact::Redacting};

use crate::{
    gate::{Gate, Route},
    lock,
};

const CONNECT_TIME: Duration = Duration::from_secs(30);
const MAX_CLIENTS: usize = 16;

/// How long a request waits. What is absent leaves it to the end of the call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timeouts {
    pub(crate) connect: Option<Duration>,
    pub(crate) first_byte: Option<Duration>,
    pub(crate) between_bytes: Option<Duration>,
}

/// All that a client is fixed to.
#[derive(PartialEq)]
struct ClientKey {
    host: String,
    addresses: Vec<SocketAddr>,
    connect_time: Duration,
}

/// One instance's connections, which no other shares.
pub(crate) struct HttpClient {
    pub(super) gate: Arc<Gate>,
    clients: Mutex<VecDeque<(ClientKey, Client)>>,
}

impl HttpClient {
    pub(crate) fn new(gate: Arc<Gate>) -> Self {
        Self { gate, clients: Mutex::default() }
    }

    pub(crate) async fn send<B>(
        &self,
        request: Request<B>,
        timeouts: Timeouts,
    ) -> Result<Response<impl Stream<Item = Result<Bytes>> + use<B>>>
    where
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: std::error::Error + Send + Sync,
    {
        let (mut head, body) = request.into_parts();
        let url = checked_url(&head.method, &head.uri.to_string())?;
        let Route { addresses, headers, redactor, slot } =
            self.gate.http().route(&head.method, &url, &head.headers).await?;
        head.headers.extend(headers);
        if redactor.is_some() {
            // An answer that is packed, or comes in ranges, could hide a secret from the redactor.
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            head.headers.remove(header::RANGE);
        }

        let host = url.host_str().unwrap_or_default().to_owned();
        let connect_time = timeouts.connect.unwrap_or(CONNECT_TIME);
        let client = self.client(ClientKey { host: host.clone(), addresses, connect_time })?;
        let mut request = client.request(head.method, url).headers(head.headers);
        if !body.is_end_stream() {
            request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
        }
        let response = self.gate.wait(within(timeouts.first_byte, &host, request.send())).await?;

        let mut answer = Response::new(());
        (*answer.status_mut(), *answer.headers_mut()) =
            (response.status(), response.headers().clone());
        if let Some(redactor) = &redactor {
            let headers = answer.headers_mut();
            headers.remove(header::CONTENT_LENGTH);
            for value in headers.values_mut() {
                let redacted = HeaderValue::from_bytes(&redactor.bytes(value.as_bytes()));
                *value = redacted.unwrap_or(HeaderValue::from_static(""));
            }
        }
        let redacting = Redacting::new(redactor.unwrap_or_default());
        let reading = Some((Arc::clone(&self.gate), response, redacting, host, slot));
        let chunks = stream::try_unfold(reading, move |reading| async move {
            let Some((gate, mut response, mut redacting, host, slot)) = reading else {
                return Ok(None);
            };
            Ok(Some(
                match gate.wait(within(timeouts.between_bytes, &host, response.chunk())).await? {
                    Some(chunk) => {
                        (redacting.push(chunk), Some((gate, response, redacting, host, slot)))
                    }
                    None => (redacting.finish(), None),
                },
            ))
        });
        Ok(answer.map(|()| chunks.try_filter(|chunk| std::future::ready(!chunk.is_empty()))))
    }

    fn client(&self, key: ClientKey) -> Result<Client> {
        let mut clients = lock(&self.clients);
        if let Some((_, client)) = clients.iter().find(|(known, _)| *known == key) {
            return Ok(client.clone());
        }
        // A proxy, or a redirect that is followed here, would reach what was never checked.
        let builder = Client::builder().no_proxy().redirect(redirect::Policy::none());
        let builder = builder.resolve_to_addrs(&key.host, &key.addresses).pool_max_idle_per_host(4);
        let client = builder.connect_timeout(key.connect_time).build();
        let client = client.map_err(|error| request_failure(&key.host, &error))?;
        clients.truncate(MAX_CLIENTS - 1);
        clients.push_front((key, client.clone()));
        Ok(client)
    }
}

fn checked_url(method: &Method, text: &str) -> Result<Url> {
    // One opens a tunnel, and the other sends the request's secrets back.
    if [Method::CONNECT, Method::TRACE]
        .iter()
        .any(|it| it.as_str().eq_ignore_ascii_case(method.as_str()))
    {
        return Err(Failure::invalid("http.method", "a plugin cannot use CONNECT or TRACE"));
    }
    let url =
        Url::parse(text).ok().filter(|url| url.username().is_empty() && url.password().is_none());
    url.ok_or_else(|| {
        Failure::invalid("http.url", "the URL must be absolute, with no user name or password")
    })
}

async fn within<T>(
    time: Option<Duration>,
    host: &str,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T> {
    let time = time.unwrap_or(Duration::MAX);
    let Ok(outcome) = tokio::time::timeout(time, step).await else {
        let message = format!("{host} sent nothing for {}", humantime::format_duration(time));
        return Err(Failure::new(FailureKind::Timeout, "http.timeout", message));
    };
    outcome.map_err(|error| request_failure(host, &error))
}

fn request_failure(host: &str, error: &reqwest::Error) -> Failure {
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let cause = cause.map_or_else(|| "no cause is known".into(), ToString::to_string);
    let (kind, code) = match error {
        _ if error.is_timeout() => (FailureKind::Timeout, "http.timeout"),
        _ if error.is_connect() => (FailureKind::Unavailable, "http.connect"),
        _ => (FailureKind::Unavailable, "http.broken"),
    };
    Failure::new(kind, code, format!("the request to {host} failed: {cause}"))
}
