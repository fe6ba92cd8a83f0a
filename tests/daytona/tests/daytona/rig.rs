//! A stand-in, and a client for it.

use std::time::Duration;

use sandplug_daytona::{Daytona, DaytonaBuilder, DaytonaSandbox};
use sandplug_sandbox::{
    Command, Failure, FailureKind, Processes, Result, SandboxPath, SandboxSpec,
};
use sandplug_standin::daytona::{Fault, Request, StandIn, StandInBuilder};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

/// How long anything prompt may take on a loaded machine.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(90);

pub(crate) struct Rig {
    pub(crate) standin: StandIn,
    pub(crate) daytona: Daytona,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(StandIn::builder(), |client| client)
    }

    pub(crate) fn with(
        standin: StandInBuilder,
        client: impl FnOnce(DaytonaBuilder) -> DaytonaBuilder,
    ) -> Self {
        let standin = standin.seed(crate::seed()).start().unwrap();
        let daytona = client(Daytona::builder().vars(standin.env())).build().unwrap();
        Self { standin, daytona }
    }

    pub(crate) async fn sandbox(&self) -> DaytonaSandbox {
        self.daytona.create_sandbox(&SandboxSpec::default()).await.unwrap()
    }

    /// The requests with this method whose paths end so.
    pub(crate) fn sent(&self, method: &str, ending: &str) -> Vec<Request> {
        let mut requests = self.standin.requests();
        requests.retain(|request| request.method == method && request.path.ends_with(ending));
        requests
    }
}

pub(crate) fn body_of(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

/// An answer in Daytona's format.
pub(crate) fn refusal(status: u16, code: &str, message: &str) -> Fault {
    let body = json!({ "code": code, "message": message, "source": "DAYTONA_API" });
    Fault::status(status).header("content-type", "application/json").body(body.to_string())
}

pub(crate) fn path(text: &str) -> SandboxPath {
    SandboxPath::parse(text).unwrap()
}

/// The standard output of a script that must succeed.
pub(crate) async fn sh(sandbox: &DaytonaSandbox, script: &str) -> String {
    let output = sandbox.commands().run(&Command::shell(script)).await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Polls for what no event announces.
pub(crate) async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(MAX_WAIT, polling).await.unwrap();
}

/// The failure of a result that must have failed with this kind and code.
#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T>, kind: FailureKind, code: &str) -> Failure {
    let failure = result.map(drop).unwrap_err();
    assert_eq!((failure.kind(), failure.code()), (kind, code), "{failure}");
    failure
}
