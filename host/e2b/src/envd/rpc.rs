//! Connect RPCs in JSON: one message each way, or a stream of frames back.

use std::time::Duration;

use bytes::BytesMut;
use reqwest::{Client, Method, RequestBuilder, header::CONTENT_TYPE};
use sandplug_sandbox::{Failure, FailureKind};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::{Body, DEFAULT_USER, Envd, EnvdError, Replay, errors::oversized, frames::Frames};
use crate::http::{Refusal, malformed};

/// Enough for a listing of the most entries that we return.
const MAX_UNARY_BYTES: usize = 64 << 20;
const MESSAGE: u8 = 0;
const END: u8 = 2;
/// Beyond two missed pings, for a slow network.
const STALL_SLACK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct Rpc<'a> {
    method: &'static str,
    user: Option<&'a str>,
    replay: Replay,
    wait: bool,
}

impl<'a> Rpc<'a> {
    /// `method` is like `process.Process/Start`.
    pub(crate) fn new(method: &'static str) -> Self {
        Self { method, user: None, replay: Replay::Unsafe, wait: false }
    }

    pub(crate) fn user(self, user: Option<&'a str>) -> Self {
        Self { user, ..self }
    }

    pub(crate) fn replayable(self) -> Self {
        Self { replay: Replay::Safe, ..self }
    }

    /// Lifts the request timeout, for a call that may rightly block.
    pub(crate) fn without_timeout(self) -> Self {
        Self { wait: true, ..self }
    }
}

impl Envd {
    pub(crate) async fn unary<T: DeserializeOwned>(
        &self,
        rpc: Rpc<'_>,
        request: &impl Serialize,
    ) -> Result<T, EnvdError> {
        let request = self.rpc_request(&self.api.config.http.calls, rpc)?.json(request);
        let exchange =
            async { self.body(self.send(request, rpc.replay).await?, MAX_UNARY_BYTES).await };
        Ok(decode(&self.in_time(rpc, exchange).await?)?)
    }

    /// Sends no `Connect-Timeout-Ms`: on a Start, it would kill the process and not its children.
    pub(crate) async fn stream<T: DeserializeOwned>(
        &self,
        rpc: Rpc<'_>,
        request: &impl Serialize,
    ) -> Result<Messages<T>, EnvdError> {
        let message = serde_json::to_vec(request).map_err(|_| oversized())?;
        let length = u32::try_from(message.len()).map_err(|_| oversized())?;
        // All sandboxes share one edge, whose HTTP/2 connection carries only 100 streams.
        let request = self
            .rpc_request(&self.api.config.http.transfers, rpc)?
            .header(CONTENT_TYPE, "application/connect+json")
            .header("keepalive-ping-interval", self.keepalive().as_secs())
            .body([&[MESSAGE][..], &length.to_be_bytes(), &message].concat());
        let response = self.in_time(rpc, self.send(request, rpc.replay)).await?;
        let body = self.streamed(response);
        Ok(Messages { envd: self.clone(), body, unread: Frames::default(), decode })
    }

    fn rpc_request(&self, client: &Client, rpc: Rpc<'_>) -> Result<RequestBuilder, Failure> {
        let request = self.request_on(client, Method::POST, rpc.method);
        let request = request.header("connect-protocol-version", "1");
        let user = rpc.user.unwrap_or(DEFAULT_USER);
        // envd would read these as its default user, and as the name before the colon.
        if user.is_empty() || user.contains(':') {
            return Err(Failure::invalid("user.unknown", "the sandbox has no such user"));
        }
        Ok(request.basic_auth(user, None::<&str>))
    }

    async fn in_time<T>(
        &self,
        rpc: Rpc<'_>,
        exchange: impl Future<Output = Result<T, EnvdError>>,
    ) -> Result<T, EnvdError> {
        let limit = if rpc.wait { Duration::MAX } else { self.api.timeout };
        timeout(limit, exchange).await.map_err(|_| self.timed_out())?
    }
}

/// The messages of a streaming answer.
pub(crate) struct Messages<T> {
    envd: Envd,
    body: Body,
    unread: Frames,
    decode: fn(&[u8]) -> Result<T, Failure>,
}

#[derive(Deserialize)]
struct End {
    error: Option<Refusal>,
}

impl<T> Messages<T> {
    /// None is the frame that ends a stream well. A stream that just stops is an error.
    pub(crate) async fn next(&mut self) -> Result<Option<T>, EnvdError> {
        let (flag, payload) = self.frame().await?;
        match flag {
            MESSAGE => Ok(Some((self.decode)(&payload)?)),
            END => match decode::<End>(&payload)?.error {
                Some(refusal) => Err(self.envd.explain(&self.envd.target(), &refusal).await),
                None => Ok(None),
            },
            _ => Err(malformed("a frame of an unknown kind").into()),
        }
    }

    async fn frame(&mut self) -> Result<(u8, BytesMut), Failure> {
        let silence = self.envd.keepalive() * 2 + STALL_SLACK;
        loop {
            if let Some(frame) = self.unread.take()? {
                return Ok(frame);
            }
            match self.envd.chunk(&self.body, silence, stalled).await? {
                Some(chunk) => self.unread.add(&chunk),
                None => return Err(self.envd.lost().await),
            }
        }
    }
}

fn stalled(envd: &Envd) -> Failure {
    let message = format!("sandbox {} has stopped answering", envd.id());
    Failure::new(FailureKind::Timeout, "sandbox.stalled", message)
}

fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(payload).map_err(|_| malformed("a message in an unexpected format"))
}
