//! Reaching envd, E2B's agent inside a sandbox. The API key never comes this way.

mod errors;
pub(crate) mod frames;
mod rpc;
mod state;
mod streams;
mod target;
mod version;
pub(crate) mod wire;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use reqwest::{Client, Method, RequestBuilder, Response, Url};
use sandplug_sandbox::{Failure, Result};
use secrecy::SecretString;
use semver::Version;

pub(crate) use self::{
    errors::{Code, EnvdError},
    rpc::{Messages, Rpc},
    state::{BUSY, NOT_RUNNING, busy, is_absence},
    streams::Body,
    version::Feature,
};
use self::{
    streams::{Closed, Stop, Streams},
    target::Target,
};
pub(crate) use crate::http::Replay;
use crate::{
    api::{Api, wire::Access},
    http::{self, Refusal, SendError},
    lock,
};

pub(crate) const PORT: u16 = 49983;
/// Named in every request, since envd's own default is the last `USER` of the template's build.
pub(crate) const DEFAULT_USER: &str = "user";
pub(crate) const ID_HEADER: &str = "e2b-sandbox-id";
pub(crate) const PORT_HEADER: &str = "e2b-sandbox-port";

#[derive(Clone)]
pub(crate) struct Envd {
    pub(crate) api: Api,
    shared: Arc<Shared>,
}

/// What the clones of a handle have in common.
struct Shared {
    id: String,
    version: Version,
    /// False if it is known that a request doesn't resume it.
    may_wake: bool,
    target: Mutex<Arc<Target>>,
    streams: Streams,
}

impl Envd {
    pub(crate) fn new(api: &Api, access: Access, may_wake: bool) -> Result<Self> {
        let shared = Shared {
            id: access.id.clone(),
            version: version::parse(&access.envd_version)?,
            may_wake,
            target: Arc::new(Target::new(&api.config, access)?).into(),
            streams: Streams::default(),
        };
        Ok(Self { api: api.clone(), shared: Arc::new(shared) })
    }

    pub(crate) fn with_request_timeout(&self, timeout: Duration) -> Self {
        Self { api: self.api.with_timeout(timeout), shared: Arc::clone(&self.shared) }
    }

    pub(crate) fn id(&self) -> &str {
        &self.shared.id
    }

    pub(crate) fn host(&self, port: u16) -> String {
        format!("{port}-{}.{}", self.id(), self.target().domain)
    }

    pub(crate) fn request_timeout(&self) -> Duration {
        self.api.timeout
    }

    pub(crate) fn keepalive(&self) -> Duration {
        self.api.config.keepalive
    }

    pub(crate) fn access_token(&self) -> Option<SecretString> {
        self.target().token.clone()
    }

    /// For someone who sends no headers.
    pub(crate) fn public_url(&self, path: &str) -> Url {
        http::under(&self.target().own_url, path)
    }

    /// A file transfer, with no timeout.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_on(&self.api.config.http.transfers, method, path)
    }

    /// Anything but a success is an error. It has no timeout, since an upload takes what it takes.
    pub(crate) async fn send(
        &self,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<Response, EnvdError> {
        let (target, spare) = (self.target(), request.try_clone());
        let error = match self.send_to(&target, request, replay).await {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        // Finding out why it was turned away also shows whether a resume has moved the sandbox.
        let explained = self.interpret(&target, &error, replay).await;
        let moved = self.target();
        match spare.filter(|_| errors::was_turned_away(&error) && moved.differs_from(&target)) {
            Some(spare) => match self.send_to(&moved, spare, replay).await {
                Ok(response) => Ok(response),
                Err(error) => Err(self.interpret(&moved, &error, replay).await),
            },
            None => Err(explained),
        }
    }

    pub(crate) async fn body(
        &self,
        response: Response,
        max_bytes: usize,
    ) -> Result<Bytes, EnvdError> {
        match http::read_body(response, max_bytes).await {
            Ok(Some(body)) => Ok(body),
            Ok(None) => Err(errors::oversized().into()),
            Err(_) => Err(self.lost().await.into()),
        }
    }

    /// An answer that goes on for a while, and that a pause must close.
    pub(crate) fn streamed(&self, response: Response) -> Body {
        self.shared.streams.add(response)
    }

    /// The next chunk of a streamed answer, or `silence` if none comes within `time_limit`.
    pub(crate) async fn chunk(
        &self,
        body: &Body,
        time_limit: Duration,
        silence: fn(&Self) -> Failure,
    ) -> Result<Option<Bytes>> {
        match tokio::time::timeout(time_limit, body.chunk()).await {
            Ok(Ok(chunk)) => Ok(chunk),
            Ok(Err(Stop::Paused)) => Err(Failure::not_running(self.id())),
            Ok(Err(Stop::Broken)) => Err(self.lost().await),
            Err(_) => Err(silence(self)),
        }
    }

    pub(crate) fn close_streams(&self) -> Closed {
        self.shared.streams.close()
    }

    pub(crate) fn timed_out(&self) -> Failure {
        http::E2B.timed_out(self.api.timeout)
    }

    fn target(&self) -> Arc<Target> {
        Arc::clone(&lock(&self.shared.target))
    }

    fn request_on(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        client.request(method, http::under(&self.target().url, path))
    }

    async fn send_to(
        &self,
        target: &Target,
        request: RequestBuilder,
        replay: Replay,
    ) -> Result<Response, SendError> {
        let request = target.address(request).map_err(SendError::Broken)?;
        let is_transient = |refusal: &Refusal| matches!(refusal.status, 429 | 503);
        Box::pin(self.api.config.http.send(request, replay, self.api.timeout, is_transient)).await
    }
}
