//! A program of the client's own that runs for as long as the client reads its output.
//!
//! envd never tells a process that its reader has gone. So the program gets a line of input now and
//! then, and must end when it has had none for three minutes.

use std::time::Duration;

use bytes::Bytes;
use sandplug_sandbox::{Output, Result};
use serde_json::json;
use tokio::{
    runtime::Handle,
    time::{Instant, timeout_at},
};

use super::{
    feed::Feed,
    utility,
    wire::{Config, Empty, Keys, ProcessRequest},
};
use crate::envd::{Envd, EnvdError, Rpc};

const RENEWAL: Duration = Duration::from_mins(1);

pub(crate) struct LeasedProgram {
    envd: Envd,
    feed: Feed,
    renew_at: Instant,
    complaint: Bytes,
    /// After its end or a broken stream, its pid may be another's.
    is_followed: bool,
}

pub(crate) enum Progress {
    Printed(Bytes),
    /// With the last of its stderr.
    Ended(Output),
}

impl LeasedProgram {
    pub(crate) async fn start(envd: &Envd, argv: &[&str], user: Option<&str>) -> Result<Self> {
        let feed = utility::start(envd, Config::new(argv), user, true).await?;
        let (envd, renew_at) = (envd.clone(), Instant::now() + RENEWAL);
        Ok(Self { envd, feed, renew_at, complaint: Bytes::new(), is_followed: true })
    }

    pub(crate) async fn next(&mut self) -> Result<Progress, EnvdError> {
        loop {
            let Ok(event) = timeout_at(self.renew_at, self.feed.next()).await else {
                self.renew().await?;
                continue;
            };
            self.is_followed = event.as_ref().is_ok_and(|event| event.end.is_none());
            let event = event?;
            if let Some(end) = event.end {
                let mut output = Output::default();
                (output.status, output.stderr) = (end.status(), self.complaint.to_vec());
                return Ok(Progress::Ended(output));
            }
            let data = event.data.unwrap_or_default();
            if !data.stderr.is_empty() {
                self.complaint = data.stderr;
            }
            if self.renew_at <= Instant::now() {
                self.renew().await?;
            }
            if !data.stdout.is_empty() {
                return Ok(Progress::Printed(data.stdout));
            }
        }
    }

    async fn renew(&mut self) -> Result<(), EnvdError> {
        self.renew_at = Instant::now() + RENEWAL;
        let mut request = ProcessRequest::pid(self.feed.pid);
        request.input = Some(Keys::Stdin(b"\n"));
        self.envd.let_it_rest().await?;
        let rpc = Rpc::new("process.Process/SendInput").replayable();
        self.envd.unary::<Empty>(rpc, &request).await.map(drop)
    }
}

impl Drop for LeasedProgram {
    fn drop(&mut self) {
        let (true, Ok(runtime)) = (self.is_followed, Handle::try_current()) else { return };
        let request = json!({ "process": { "pid": self.feed.pid }, "signal": "SIGNAL_SIGKILL" });
        let envd = self.envd.clone();
        runtime.spawn(async move {
            envd.let_it_rest().await?;
            envd.unary::<Empty>(Rpc::new("process.Process/SendSignal"), &request).await
        });
    }
}
