//! JSON-RPC with `Content-Length` headers, over a process.

use std::{sync::Arc, time::Duration};

use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::{Failure, FailureKind, Process, ProcessEvent, Result};

pub(super) const MAX_OPEN_FILES: usize = 10_000;
pub(super) const MAX_SYMBOLS: usize = 50_000;
const MAX_MESSAGE_BYTES: usize = 8 << 20;
const MAX_HEADER_BYTES: usize = 1024;
const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
const NO_SUCH_METHOD: i64 = -32601;

pub(super) struct Link {
    pub(super) process: Arc<Process>,
    /// Kept here, so that a request that is dropped loses nothing.
    unread: Vec<u8>,
    complaint: Vec<u8>,
    requests: u64,
}

impl Link {
    pub(super) fn new(process: Arc<Process>) -> Self {
        Self { process, unread: Vec::new(), complaint: Vec::new(), requests: 0 }
    }

    pub(super) async fn notify(&self, method: &str, params: Value) -> Result<()> {
        self.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params })).await
    }

    pub(super) async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.requests += 1;
        let request =
            json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params });
        let exchange = async {
            match self.send(&request).await {
                // Reading says how it ended.
                Err(failure) if failure.code() != Failure::STDIN_CLOSED => Err(failure),
                _ => self.await_answer().await,
            }
        };
        let mut answer =
            tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.map_err(|_| {
                let message =
                    format!("the language server has not answered `{method:.100}` in a minute");
                Failure::new(FailureKind::Timeout, "language-server.timeout", message)
            })??;
        let Some(error) = answer.get("error") else {
            return Ok(answer.get_mut("result").map(Value::take).unwrap_or_default());
        };
        let reason = error.get("message").and_then(Value::as_str).unwrap_or_default();
        let message = format!("the language server refused `{method:.100}`: {reason:.500}");
        Err(if error.get("code") == Some(&NO_SUCH_METHOD.into()) {
            Failure::new(FailureKind::Unsupported, "language-server.method", message)
        } else {
            Failure::new(FailureKind::Failed, "language-server.refused", message)
        })
    }

    async fn send(&self, message: &Value) -> Result<()> {
        let body = message.to_string();
        self.process.write(format!("Content-Length: {}\r\n\r\n{body}", body.len())).await
    }

    async fn await_answer(&mut self) -> Result<Value> {
        loop {
            let message = self.receive().await?;
            match (message.get("id"), message.get("method")) {
                (Some(id), None) if *id == self.requests => return Ok(message),
                // The client has offered nothing, but a server may wait for a reply all the same.
                (Some(id), Some(_)) => {
                    let error = json!({ "code": NO_SUCH_METHOD, "message": "not offered" });
                    self.send(&json!({ "jsonrpc": "2.0", "id": id, "error": error })).await?;
                }
                _ => {}
            }
        }
    }

    async fn receive(&mut self) -> Result<Value> {
        loop {
            if let Some(message) = self.take_message()? {
                return Ok(message);
            }
            match self.process.read(1 << 20).await? {
                ProcessEvent::Stdout(bytes) => self.unread.extend_from_slice(&bytes),
                ProcessEvent::Stderr(bytes) => self.complaint = bytes.into(),
                ProcessEvent::Exited(_) => {
                    let cause = self.complaint.trim_ascii().lines().next_back().unwrap_or_default();
                    return Err(ended(&format!("has ended: {:.500}", cause.to_str_lossy())));
                }
                ProcessEvent::Dropped(_) | ProcessEvent::Interrupted => {
                    return Err(ended("sent output that was lost; start it again"));
                }
            }
        }
    }

    fn take_message(&mut self) -> Result<Option<Value>> {
        let start = self.unread.get(..MAX_HEADER_BYTES).unwrap_or(&self.unread);
        let Some((head, _)) = start.split_once_str("\r\n\r\n") else {
            return if start.len() < MAX_HEADER_BYTES { Ok(None) } else { Err(malformed()) };
        };
        let length = head.lines().find_map(|line| {
            let (name, value) = line.to_str().ok()?.split_once(':')?;
            name.eq_ignore_ascii_case("content-length").then(|| value.trim().parse().ok())?
        });
        let length: usize = length.ok_or_else(malformed)?;
        if length > MAX_MESSAGE_BYTES {
            return Err(too_much("the language server sent a message of more than 8 MiB"));
        }
        let body = head.len() + 4..head.len() + 4 + length;
        let Some(message) = self.unread.get(body.clone()).map(serde_json::from_slice) else {
            return Ok(None);
        };
        self.unread.drain(..body.end);
        message.map(Some).map_err(|_| malformed())
    }
}

fn ended(how: &str) -> Failure {
    Failure::new(FailureKind::Failed, "language-server.ended", format!("the language server {how}"))
}

pub(super) fn malformed() -> Failure {
    let message = "the program does not speak the language server protocol; it may need `--stdio`";
    Failure::new(FailureKind::Failed, "language-server.malformed", message)
}

pub(super) fn too_much(message: &str) -> Failure {
    Failure::new(FailureKind::Limit, "language-server.too-much", message)
}
