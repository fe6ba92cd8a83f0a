//! The requests that a stand-in has received.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::mpsc;

use super::{Call, lock};

const MAX_REQUESTS: usize = 4096;
const MAX_BODY_BYTES: usize = 64 << 10;

/// A request as it arrived.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// In upper case.
    pub method: String,
    /// Whether it came over HTTP/2.
    pub is_http2: bool,
    /// Not decoded.
    pub path: String,
    /// Not decoded, and without the `?`.
    pub query: String,
    /// By their names in lower case. Repeated ones are joined with commas.
    pub headers: BTreeMap<String, String>,
    /// Its first 64 KiB, as far as they have arrived.
    pub body: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Log(Mutex<VecDeque<Arc<Mutex<Request>>>>);

impl Log {
    pub(crate) fn read(&self) -> Vec<Request> {
        lock(&self.0).iter().map(|request| lock(request).clone()).collect()
    }

    pub(crate) fn take(&self) -> Vec<Request> {
        lock(&self.0).drain(..).map(|request| lock(&request).clone()).collect()
    }

    pub(super) async fn record(&self, request: hyper::Request<Incoming>) -> io::Result<Call> {
        let (head, body) = request.into_parts();
        let headers = head.headers.keys().map(|name| {
            let values = head.headers.get_all(name).into_iter();
            let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), values.collect::<Vec<_>>().join(", "))
        });
        let entry = Arc::new(Mutex::new(Request {
            method: head.method.to_string(),
            is_http2: head.version == hyper::Version::HTTP_2,
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            headers: headers.collect(),
            body: Vec::new(),
        }));
        self.push(Arc::clone(&entry));

        let small = body.size_hint().exact().is_some_and(|size| size <= MAX_BODY_BYTES as u64);
        let mut chunks = body.into_data_stream().map_err(io::Error::other).inspect_ok(move |new| {
            let kept = &mut lock(&entry).body;
            kept.extend_from_slice(new.get(..MAX_BODY_BYTES - kept.len()).unwrap_or(new));
        });
        if small {
            // Read now, so that it is in the log even if no route looks at it.
            let chunks: Vec<Bytes> = chunks.try_collect().await?;
            return Ok(Call::new(head, stream::iter(chunks).map(Ok).boxed()));
        }
        let (sender, mut receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            // What no route reads is drained: closing on it could reset the answer away.
            while let Some(chunk) = chunks.next().await {
                let failed = chunk.is_err();
                let _ = sender.send(chunk).await;
                if failed {
                    break;
                }
            }
        });
        Ok(Call::new(head, stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()))
    }

    fn push(&self, request: Arc<Mutex<Request>>) {
        let mut requests = lock(&self.0);
        if requests.len() == MAX_REQUESTS {
            requests.pop_front();
        }
        requests.push_back(request);
    }
}
