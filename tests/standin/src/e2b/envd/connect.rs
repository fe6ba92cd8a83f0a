//! The server's side of the Connect protocol, with JSON messages.

use std::{future::pending, io, time::Duration};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::{go, named_user};
use crate::{
    e2b::without,
    server::{Answer, Body, Call, Chunks},
};

const UNARY: &str = "application/json";
const STREAMING: &str = "application/connect+json";
const END_FLAG: u8 = 2;
const DEFAULT_KEEPALIVE: Duration = Duration::from_secs(90);
const MAX_FRAME_BYTES: usize = 128 << 20;

/// A stream's messages, as JSON.
pub(super) type Messages = BoxStream<'static, Result<Bytes, RpcError>>;

#[derive(Clone, Copy)]
pub(super) enum Code {
    InvalidArgument,
    FailedPrecondition,
    Unauthenticated,
    NotFound,
    AlreadyExists,
    Internal,
    Unimplemented,
    DeadlineExceeded,
    ResourceExhausted,
}

#[derive(Clone)]
pub(super) struct RpcError {
    code: Code,
    message: String,
}

impl Code {
    pub(super) fn because(self, message: impl Into<String>) -> RpcError {
        RpcError { code: self, message: message.into() }
    }

    pub(super) fn during(self, action: &str, error: &io::Error) -> RpcError {
        self.because(format!("{action}: {}", go::error_text(error)))
    }

    fn name_and_status(self) -> (&'static str, u16) {
        match self {
            Self::InvalidArgument => ("invalid_argument", 400),
            Self::FailedPrecondition => ("failed_precondition", 400),
            Self::Unauthenticated => ("unauthenticated", 401),
            Self::NotFound => ("not_found", 404),
            Self::AlreadyExists => ("already_exists", 409),
            Self::Internal => ("internal", 500),
            Self::Unimplemented => ("unimplemented", 501),
            Self::DeadlineExceeded => ("deadline_exceeded", 504),
            Self::ResourceExhausted => ("resource_exhausted", 429),
        }
    }
}

impl RpcError {
    fn to_json(&self) -> Value {
        json!({ "code": self.code.name_and_status().0, "message": self.message })
    }
}

/// Leaves out a message's zero, false and empty fields, as proto3 JSON does.
pub(super) fn proto(message: Value) -> Value {
    without(message, |value| match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(_) => value == 0,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    })
}

pub(super) fn encode(message: &Value) -> Bytes {
    message.to_string().into()
}

/// When `Connect-Timeout-Ms` runs out.
pub(super) fn deadline(call: &Call) -> Result<Option<Instant>, RpcError> {
    let Some(millis) = call.header("connect-timeout-ms") else { return Ok(None) };
    match millis.parse() {
        Ok(value) if millis.len() <= 10 => Ok(Some(Instant::now() + Duration::from_millis(value))),
        _ => Err(Code::InvalidArgument.because(format!("parse timeout: {millis:?}"))),
    }
}

/// Completes at the deadline, if there is one.
pub(super) async fn expiry(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}

pub(super) async fn unary<T: DeserializeOwned, F: Future<Output = Result<Value, RpcError>>>(
    call: &Call,
    handle: impl FnOnce(T) -> F,
) -> Answer {
    if let Some(refusal) = refuse(call, UNARY) {
        return refusal;
    }
    let result = async {
        named_user(call)?;
        deadline(call)?;
        handle(decode(&call.read_body().await.map_err(malformed)?)?).await
    };
    match result.await {
        Ok(message) => Answer::text(200, UNARY, proto(message).to_string()),
        Err(error) => {
            Answer::text(error.code.name_and_status().1, UNARY, error.to_json().to_string())
        }
    }
}

/// Answers one request with a stream, and sends `keepalive` when that is silent.
pub(super) async fn server_stream<T: DeserializeOwned, F>(
    call: &Call,
    keepalive: &'static str,
    handle: impl FnOnce(T) -> F,
) -> Answer
where
    F: Future<Output = Result<Messages, RpcError>>,
{
    if let Some(refusal) = refuse(call, STREAMING) {
        return refusal;
    }
    let opened = async {
        named_user(call)?;
        let (deadline, interval) = (deadline(call)?, keepalive_interval(call)?);
        let request = Frames::of(call).next().await?;
        let messages = handle(request.ok_or_else(|| malformed("no message"))?).await?;
        Ok(paced(messages, deadline, interval, keepalive))
    };
    streamed(opened.await.unwrap_or_else(|error| stream::iter([Err(error)]).boxed()))
}

/// Answers a stream of requests with one empty message.
pub(super) async fn client_stream<F: Future<Output = Result<(), RpcError>>>(
    call: &Call,
    handle: impl FnOnce(Frames) -> F,
) -> Answer {
    if let Some(refusal) = refuse(call, STREAMING) {
        return refusal;
    }
    let result = async {
        named_user(call)?;
        handle(Frames::of(call)).await.map(|()| Bytes::from("{}"))
    };
    streamed(stream::iter([result.await]).boxed())
}

/// The frames of a request.
pub(super) struct Frames {
    chunks: Chunks,
    buffer: BytesMut,
}

impl Frames {
    fn of(call: &Call) -> Self {
        Self { chunks: call.take_body(), buffer: BytesMut::new() }
    }

    pub(super) async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, RpcError> {
        loop {
            if let Some((&[flags, ref length @ ..], rest)) = self.buffer.split_first_chunk::<5>() {
                let length = u32::from_be_bytes(*length) as usize;
                if flags != 0 || length > MAX_FRAME_BYTES {
                    return Err(malformed("invalid envelope"));
                }
                if let Some(payload) = rest.get(..length) {
                    let message = decode(payload);
                    self.buffer.advance(5 + length);
                    return message.map(Some);
                }
            }
            match self.chunks.try_next().await.map_err(malformed)? {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None if self.buffer.is_empty() => return Ok(None),
                None => return Err(malformed("incomplete envelope")),
            }
        }
    }
}

fn refuse(call: &Call, content_type: &str) -> Option<Answer> {
    if call.method() != "POST" {
        return Some(Answer::empty(405).header("allow", "POST"));
    }
    let refusal = || Answer::empty(415).header("accept-post", content_type);
    (call.media_type() != content_type).then(refusal)
}

fn keepalive_interval(call: &Call) -> Result<Duration, RpcError> {
    match call.header("keepalive-ping-interval").and_then(|text| text.parse::<i32>().ok()) {
        Some(seconds @ 1..) => Ok(Duration::from_secs(seconds.unsigned_abs().into())),
        Some(_) => Err(Code::Internal.because("non-positive keepalive interval")),
        None => Ok(DEFAULT_KEEPALIVE),
    }
}

fn paced(
    messages: Messages,
    deadline: Option<Instant>,
    interval: Duration,
    keepalive: &'static str,
) -> Messages {
    stream::unfold(messages, move |mut messages| async move {
        let late = || Err(Code::DeadlineExceeded.because("context deadline exceeded"));
        let message = tokio::select! {
            biased;
            () = expiry(deadline) => late(),
            // The death that a deadline causes can be heard before the deadline's own timer.
            message = messages.next() => {
                if deadline.is_some_and(|at| at <= Instant::now()) { late() } else { message? }
            }
            () = sleep(interval) => Ok(keepalive.into()),
        };
        Some((message, messages))
    })
    .boxed()
}

/// Even a failure is HTTP 200, and is told in the last frame.
fn streamed(messages: Messages) -> Answer {
    let frames = stream::unfold(Some(messages), |messages| async {
        let mut messages = messages?;
        Some(match messages.next().await {
            Some(Ok(message)) => (frame(0, &message), Some(messages)),
            Some(Err(error)) => {
                (frame(END_FLAG, &encode(&json!({ "error": error.to_json() }))), None)
            }
            None => (frame(END_FLAG, b"{}"), None),
        })
    });
    Answer::new(200, Body::Frames(frames.boxed())).header("content-type", STREAMING)
}

fn frame(flags: u8, payload: &[u8]) -> io::Result<Bytes> {
    let mut frame = BytesMut::with_capacity(5 + payload.len());
    frame.put_u8(flags);
    frame.put_u32(payload.len().try_into().map_err(io::Error::other)?);
    frame.put_slice(payload);
    Ok(frame.freeze())
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, RpcError> {
    serde_json::from_slice(json).map_err(malformed)
}

fn malformed(reason: impl std::fmt::Display) -> RpcError {
    Code::InvalidArgument.because(format!("unmarshal message: {reason}"))
}
