//! Input, signals and the rest that is sent to one process.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Method, RequestBuilder};
use sandplug_remote::{http::Replay, segment};
use sandplug_sandbox::{Bytes, Failure, ProcessControl, Result, Signal, TerminalSize, async_trait};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::wire::{Record, signal_name};
use crate::{http::Error, toolbox::Toolbox};

const INPUT_PIECE_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Control {
    pub(super) toolbox: Toolbox,
    pub(super) id: String,
    pub(super) route: String,
    /// Keeps the pieces of two writes apart.
    input: Arc<Mutex<()>>,
}

impl Control {
    /// None if no process can have this id.
    pub(super) fn new(toolbox: &Toolbox, id: &str) -> Option<Self> {
        let route = format!("/processes/{}", segment(id)?);
        Some(Self { toolbox: toolbox.clone(), id: id.into(), route, input: Arc::default() })
    }

    pub(super) async fn record(&self) -> Result<Option<Record>> {
        match self.toolbox.call(self.toolbox.request(Method::GET, &self.route), Replay::Safe).await
        {
            Err(error) if error.code() == "PROCESS_NOT_FOUND" => Ok(None),
            record => Ok(Some(record?)),
        }
    }

    /// Kills it, and drops its record and its log.
    pub(super) async fn delete(&self) -> Result<()> {
        self.unless_ended(self.toolbox.request(Method::DELETE, &self.route), Replay::Safe).await
    }

    fn post(&self, action: &str, body: &Value) -> RequestBuilder {
        self.toolbox.request(Method::POST, &format!("{}/{action}", self.route)).json(body)
    }

    async fn unless_ended(&self, request: RequestBuilder, replay: Replay) -> Result<()> {
        match self.toolbox.call::<IgnoredAny>(request, replay).await {
            Err(error) if !takes_nothing_more(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn takes_nothing_more(error: &Error) -> bool {
    matches!(
        error.code(),
        "PROCESS_NOT_FOUND" | "PROCESS_TERMINAL" | "STDIN_CLOSED" | "STDIN_UNAVAILABLE"
    )
}

#[async_trait]
impl ProcessControl for Control {
    async fn write(&self, bytes: Bytes) -> Result<()> {
        let _turn = self.input.lock().await;
        for piece in bytes.chunks(INPUT_PIECE_BYTES) {
            let data = BASE64_STANDARD.encode(piece);
            let body = json!({ "data": data, "encoding": "base64", "eof": false });
            let request = self.toolbox.transfer(Method::POST, &format!("{}/stdin", self.route));
            // Not timed: the answer waits for as long as the process does not read.
            match self.toolbox.send(request.json(&body), Replay::Unsafe).await {
                Ok(_) => {}
                Err(error) if takes_nothing_more(&error) => return Err(Failure::stdin_closed()),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    async fn close_stdin(&self) -> Result<()> {
        let _turn = self.input.lock().await;
        self.unless_ended(self.post("stdin", &json!({ "data": "", "eof": true })), Replay::Safe)
            .await
    }

    async fn resize(&self, size: TerminalSize) -> Result<()> {
        let body = json!({ "cols": size.cols, "rows": size.rows });
        self.unless_ended(self.post("resize", &body), Replay::Safe).await
    }

    async fn signal(&self, signal: Signal) -> Result<()> {
        // A program can count any other signal.
        let replay = if signal == Signal::Kill { Replay::Safe } else { Replay::Unsafe };
        let body = json!({ "signal": signal_name(signal) });
        self.unless_ended(self.post("signals", &body), replay).await
    }
}
