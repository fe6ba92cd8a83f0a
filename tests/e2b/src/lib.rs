//! A stand-in and a client for it, for the tests of the E2B client.

#![cfg(target_os = "linux")]
#![allow(clippy::missing_panics_doc, clippy::unwrap_used, reason = "only tests call this")]

use sandplug_e2b::{
    E2b, E2bBuilder, E2bSandbox,
    sandbox::{Failure, FailureKind, Result, SandboxSpec},
};
use sandplug_standin::e2b::{StandIn, StandInBuilder};

/// A stand-in, which destroys its sandboxes when it is dropped, and a client for it.
pub struct Rig {
    /// The server.
    pub standin: StandIn,
    /// The client.
    pub e2b: E2b,
}

impl Rig {
    /// Both with their defaults.
    #[expect(clippy::new_without_default, reason = "it starts a server")]
    pub fn new() -> Self {
        Self::with(StandIn::builder(), |client| client)
    }

    /// Both with settings of the test's own.
    pub fn with(standin: StandInBuilder, client: impl FnOnce(E2bBuilder) -> E2bBuilder) -> Self {
        let standin = standin.start().unwrap();
        let e2b = client(E2b::builder().vars(standin.env())).build().unwrap();
        Self { standin, e2b }
    }

    /// A new sandbox.
    pub async fn sandbox(&self) -> E2bSandbox {
        self.e2b.create_sandbox(&SandboxSpec::default()).await.unwrap()
    }
}

/// The failure of a result that must have failed with this kind and code.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: FailureKind, code: &str) -> Failure {
    let failure = result.map(drop).unwrap_err();
    assert_eq!((failure.kind(), failure.code()), (kind, code), "{failure}");
    failure
}
