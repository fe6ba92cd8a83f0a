//! A request and its answer, as routes see them.

use std::{io, str::FromStr};

use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use hyper::http::request::Parts;
use serde_json::Value;

const MAX_BUFFERED_BYTES: usize = 128 << 20;

pub(crate) type Chunks = BoxStream<'static, io::Result<Bytes>>;

pub(crate) struct Call {
    pub(crate) head: Parts,
    /// In a lock only so that a `&Call` can be held across an await.
    body: std::sync::Mutex<Option<Chunks>>,
}

impl Call {
    pub(super) fn new(head: Parts, body: Chunks) -> Self {
        Self { head, body: Some(body).into() }
    }

    pub(crate) fn method(&self) -> &str {
        self.head.method.as_str()
    }

    pub(crate) fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// The content type, without its parameters.
    pub(crate) fn media_type(&self) -> &str {
        self.header("content-type").and_then(|value| value.split(';').next()).unwrap_or("").trim()
    }

    /// The host and port that the client called.
    pub(crate) fn authority(&self) -> &str {
        self.header("host")
            .or(self.head.uri.authority().map(hyper::http::uri::Authority::as_str))
            .unwrap_or_default()
    }

    /// Every value of a parameter that may be repeated.
    pub(crate) fn queries(&self, name: &str) -> Vec<String> {
        let pairs = form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        pairs.filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
    }

    pub(crate) fn query(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// A query parameter as a number, a flag or a time.
    pub(crate) fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let unfit = |_| format!("parameter \"{name}\" in query has an invalid value");
        self.query(name).map(|text| text.parse().map_err(unfit)).transpose()
    }

    pub(crate) fn take_body(&self) -> Chunks {
        super::lock(&self.body).take().unwrap_or_else(|| stream::empty().boxed())
    }

    pub(crate) async fn read_body(&self) -> io::Result<Vec<u8>> {
        let (mut chunks, mut body) = (self.take_body(), Vec::new());
        while let Some(chunk) = chunks.try_next().await? {
            if body.len() + chunk.len() > MAX_BUFFERED_BYTES {
                return Err(io::Error::other("the body is larger than 128 MiB"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Whole(Bytes),
    /// An error cuts the connection.
    Frames(Chunks),
}

impl Answer {
    pub(crate) fn new(status: u16, body: Body) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub(crate) fn empty(status: u16) -> Self {
        Self::new(status, Body::Whole(Bytes::new()))
    }

    pub(crate) fn text(status: u16, content_type: &str, text: impl Into<String>) -> Self {
        Self::new(status, Body::Whole(text.into().into())).header("content-type", content_type)
    }

    pub(crate) fn plain(status: u16, text: impl Into<String>) -> Self {
        Self::text(status, "text/plain; charset=utf-8", text)
    }

    pub(crate) fn json(status: u16, value: &Value) -> Self {
        Self::text(status, "application/json; charset=utf-8", value.to_string())
    }

    pub(crate) fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn map_frames(self, change: impl FnOnce(Chunks) -> Chunks) -> Self {
        let frames = match self.body {
            Body::Whole(bytes) => stream::iter([Ok(bytes)]).boxed(),
            Body::Frames(frames) => frames,
        };
        Self { body: Body::Frames(change(frames)), ..self }
    }
}
