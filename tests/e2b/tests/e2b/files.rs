//! What the conformance suite leaves out: faults, old envds, and what only E2B's files can do.

mod batches;
mod entries;
mod extras;
mod transfers;
mod watching;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use futures::{StreamExt, TryStreamExt, channel::mpsc, stream};
use sandplug_e2b::{E2bFiles, E2bSandbox};
use sandplug_e2b_tests::Rig;
use sandplug_sandbox::{
    ByteStream, Bytes, Change, ChangeKind, ChangeStream, Command, EntryKind, Failure, Files,
    NewFile, Processes, Result, Sandbox, SandboxPath,
};
use sandplug_standin::e2b::{Fault, Request, Rule, StandIn};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

const MAX_WAIT: Duration = Duration::from_secs(90);
const WATCH: &str = "/filesystem.Filesystem/WatchDir";

struct Fixture {
    rig: Rig,
    sandbox: E2bSandbox,
    files: E2bFiles,
}

impl Fixture {
    async fn new() -> Self {
        Self::on(Rig::new()).await
    }

    async fn with_envd(version: &str) -> Self {
        Self::on(Rig::with(StandIn::builder().envd_version(version), |client| client)).await
    }

    async fn on(rig: Rig) -> Self {
        let sandbox = rig.sandbox().await;
        rig.standin.take_requests();
        Self { files: sandbox.filesystem(), sandbox, rig }
    }

    fn inject(&self, method: &str, route: &str, fault: Fault) {
        self.rig.standin.inject(Rule::on(method, route), fault);
    }

    fn requests(&self) -> Vec<Request> {
        self.rig.standin.take_requests()
    }

    fn transfers(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|sent| sent.path == "/files").collect()
    }

    /// The last part of the route of each request since the last look.
    fn calls(&self) -> Vec<String> {
        self.requests().iter().map(|sent| sent.path.rsplit('/').next().unwrap().into()).collect()
    }

    fn impatient(&self) -> E2bFiles {
        self.sandbox.with_request_timeout(Duration::from_secs(2)).filesystem()
    }

    async fn sh(&self, script: &str) -> String {
        let output = self.sandbox.commands().run(&Command::shell(script)).await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    async fn text(&self, name: &str) -> String {
        String::from_utf8(self.files.read(&path(name), usize::MAX).await.unwrap()).unwrap()
    }
}

fn path(text: &str) -> SandboxPath {
    text.parse().unwrap()
}

fn code<T>(result: Result<T>) -> String {
    result.err().map_or_else(|| "ok".into(), |failure| failure.code().into())
}

fn answer(status: u16, body: &Value) -> Fault {
    Fault::status(status).header("content-type", "application/json").body(body.to_string())
}

fn noise(length: usize) -> Bytes {
    (0_u32..).flat_map(|n| n.wrapping_mul(0x9e37_79b9).to_le_bytes()).take(length).collect()
}

fn source<const N: usize>(chunks: [&'static str; N]) -> ByteStream {
    stream::iter(chunks.map(|chunk| Ok(chunk.into()))).boxed()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(MAX_WAIT, polling).await.unwrap();
}
