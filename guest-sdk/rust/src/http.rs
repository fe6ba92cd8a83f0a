//! The plugin's own HTTP requests, over `wasi:http`.
//!
//! The host adds the secrets that are bound to a server. No redirect is followed, and any status
//! is a response. Other crates that speak `wasi:http` work too.
//!
//! ```no_run
//! use sandplug_guest::{Value, http::Request, value};
//!
//! # fn example() -> sandplug_guest::Result<()> {
//! let request = Request::post("https://example.com/v1/answers").json(&value!({ "to": "all" }));
//! let answer: Value = request.send()?.json()?;
//! # Ok(()) }
//! ```

use std::{
    io::{self, Read},
    time::Duration,
};

use serde::de::DeserializeOwned;

use crate::{
    __private::bindings::wasi::{
        http::{outgoing_handler, types},
        io::streams::{InputStream, StreamError},
    },
    CHUNK_BYTES, Failure, FailureKind, Value,
    host::http,
    streams::{deliver, room_in},
};

/// The most that WASI writes at once.
const WRITE_BYTES: usize = 4096;

/// A request that has not been sent.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
    timeout: Option<Duration>,
}

impl Request {
    /// With any method, and a URL that is already escaped.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            timeout: None,
        }
    }

    /// A `GET`.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// A `POST`.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Adds a header.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers([(name.into(), value.into())])
    }

    /// Adds headers, such as those of a [`PortUrl`](crate::PortUrl).
    pub fn headers(mut self, headers: impl IntoIterator<Item = (String, String)>) -> Self {
        self.headers.extend(headers.into_iter().map(|(name, value)| (name, value.into())));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the body, and its type.
    pub fn json(self, body: &Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// Fails as `http.timeout` if the server is silent for this long. Default: never.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Sends it, and returns at the head of the response.
    pub fn send(&self) -> Result<Response, Failure> {
        let (request, options) = (self.to_wit()?, types::RequestOptions::new());
        let nanos = self.timeout.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
        let timed =
            options.set_first_byte_timeout(nanos).and(options.set_between_bytes_timeout(nanos));
        let body = timed.and_then(|()| request.body()).map_err(failure)?;
        let pending = outgoing_handler::handle(request, Some(options)).map_err(failure)?;
        // If the body is not taken, the response or its absence says why.
        if let Ok(stream) = body.write() {
            let mut pieces = self.body.chunks(WRITE_BYTES);
            let _ = pieces.try_for_each(|piece| stream.blocking_write_and_flush(piece));
        }
        let _ = types::OutgoingBody::finish(body, None);
        pending.subscribe().block();
        let response = pending.get().unwrap_or(Err(())).map_err(failure)?.map_err(failure)?;
        let text =
            |(name, value): (String, Vec<u8>)| (name, String::from_utf8_lossy(&value).into());
        let headers = response.headers().entries().into_iter().map(text).collect();
        let body = response.consume().map_err(failure)?;
        let stream = body.stream().map_err(failure)?;
        Ok(Response { status: response.status(), headers, stream, _body: body })
    }

    fn to_wit(&self) -> Result<types::OutgoingRequest, Failure> {
        let mut headers = self.headers.clone();
        if !self.body.is_empty() || !matches!(self.method.as_str(), "GET" | "HEAD") {
            headers.push(("content-length".into(), self.body.len().to_string().into()));
        }
        let headers = types::Fields::from_list(&headers).map_err(|_| {
            Failure::invalid("http.header", "a header is malformed, or only the host may set it")
        })?;
        let request = types::OutgoingRequest::new(headers);
        let url = self.url.split('#').next().unwrap_or_default();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
        let is_fit = matches!(scheme, "http" | "https")
            && request.set_scheme(Some(&types::Scheme::Other(scheme.into()))).is_ok()
            && request.set_authority(Some(authority)).is_ok()
            && request.set_path_with_query(Some(&path)).is_ok();
        if !is_fit {
            return Err(Failure::invalid(
                "http.url",
                "give a whole URL, such as https://example.com/a%20b",
            ));
        }
        let method = request.set_method(&types::Method::Other(self.method.clone()));
        method
            .and(Ok(request))
            .map_err(|()| Failure::invalid("http.method", "the HTTP method is not valid"))
    }
}

/// A response, whose body comes as it is [read](Read).
#[derive(Debug)]
pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    /// Before the body, which must outlive it.
    stream: InputStream,
    _body: types::IncomingBody,
}

impl Response {
    /// Such as 200.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// All of its headers, with their names in lower case.
    pub fn headers(&self) -> &[(String, String)] {
        &self.headers
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, it)| it.as_str())
    }

    /// The rest of the body.
    pub fn bytes(self) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next(CHUNK_BYTES)? {
            body.extend(chunk);
        }
        Ok(body)
    }

    /// The same as text, with U+FFFD for what is not UTF-8.
    pub fn text(self) -> Result<String, Failure> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// The same as JSON. What is not, or does not fit `T`, fails as `http.not-json`.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, Failure> {
        serde_json::from_slice(&self.bytes()?).map_err(|error| {
            let message = format!("the response is not the JSON that was expected: {error}");
            Failure::new(FailureKind::Failed, "http.not-json", message)
        })
    }

    fn next(&self, max_bytes: u32) -> Result<Option<Vec<u8>>, Failure> {
        loop {
            match self.stream.blocking_read(max_bytes.into()) {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => return Ok(Some(chunk)),
                Err(StreamError::Closed) => return Ok(None),
                Err(error) => return Err(failure(error)),
            }
        }
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        deliver(&self.next(room_in(buffer))?.unwrap_or_default(), buffer)
    }
}

/// The host says more than WASI's code can.
fn failure(code: impl std::fmt::Debug) -> Failure {
    let vague = || {
        Failure::new(FailureKind::Failed, "http.failed", format!("the request failed: {code:?}"))
    };
    http::take_failure().map_or_else(vague, Into::into)
}
