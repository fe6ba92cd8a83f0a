//! Telling apart the ways that a call to envd fails.
//!
//! An error comes from envd's RPC layer, from its token check, or from the proxy
//! before it, each in its own shape.

use std::time::Duration;

use reqwest::Method;
use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::time::timeout;

use super::{Envd, Replay, TOKEN};
use crate::http::{self, Refusal, SendError};

const PROBE_TIME: Duration = Duration::from_secs(5);
/// What the proxy says of a sandbox that is dead or paused.
const NOT_RUNNING: &str = "was not found";

/// The refusals whose meaning depends on the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    InvalidArgument,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    FailedPrecondition,
    Unimplemented,
    Internal,
    Other,
}

#[derive(Debug)]
pub(crate) enum EnvdError {
    /// For the caller to interpret. The message is short and holds no token.
    Refused { code: Code, message: String },
    /// The same whatever the call was.
    Failed(Failure),
}

impl From<Failure> for EnvdError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<EnvdError> for Failure {
    fn from(error: EnvdError) -> Self {
        let (code, message) = match error {
            EnvdError::Failed(failure) => return failure,
            EnvdError::Refused { code, message } => (code, message),
        };
        let kind = match code {
            Code::InvalidArgument => FailureKind::Invalid,
            Code::NotFound => FailureKind::NotFound,
            Code::AlreadyExists | Code::FailedPrecondition => FailureKind::Conflict,
            Code::Unimplemented => FailureKind::Unsupported,
            Code::PermissionDenied | Code::Internal | Code::Other => FailureKind::Failed,
        };
        Self::new(kind, "envd.refused", format!("the sandbox refused: {message}"))
    }
}

impl Envd {
    pub(super) async fn explain(&self, refusal: &Refusal) -> EnvdError {
        use FailureKind::{Conflict, Limit, Timeout, Unauthenticated};

        let message = refusal.reason(self.target.headers.get(TOKEN));
        let failed =
            |kind, code, text: &str| Failure::new(kind, code, format!("{text}: {message}")).into();
        let status = refusal.code.as_u64().unwrap_or(refusal.status.into());
        let code = match (refusal.code.as_str(), status) {
            (Some("invalid_argument"), _) | (None, 400) => Code::InvalidArgument,
            (Some("not_found"), _) | (None, 404) => Code::NotFound,
            (Some("already_exists"), _) => Code::AlreadyExists,
            (Some("permission_denied"), _) | (None, 403) => Code::PermissionDenied,
            (Some("failed_precondition"), _) => Code::FailedPrecondition,
            (Some("unimplemented"), _) | (None, 501) => Code::Unimplemented,
            (Some("internal"), _) | (None, 500) => Code::Internal,
            (Some("unauthenticated"), _) | (None, 401) => {
                // Only the words tell an unknown user from a bad token.
                return if message.contains("user") && !message.contains("access token") {
                    Failure::invalid("user.unknown", "the sandbox has no such user").into()
                } else {
                    failed(Unauthenticated, "sandbox.token", "the sandbox refused its access token")
                };
            }
            (Some("resource_exhausted"), _) | (None, 429) => {
                return http::rate_limited(&message).into();
            }
            (Some("deadline_exceeded" | "canceled"), _) | (None, 504) => {
                return failed(Timeout, "provider.timeout", "the sandbox gave up");
            }
            (None, 409) => {
                return failed(Conflict, "sandbox.busy", "the sandbox is changing state");
            }
            (None, 507) => return failed(Limit, "file.disk-full", "the sandbox's disk is full"),
            (Some("unavailable"), _) | (None, 502 | 503) => {
                let gone = says_not_running(refusal) || self.is_dead().await;
                return if gone { Failure::gone(self.id()) } else { self.unreachable(&message) }
                    .into();
            }
            _ => Code::Other,
        };
        EnvdError::Refused { code, message }
    }

    /// Why a connection broke: the sandbox has gone, or it hasn't.
    pub(crate) async fn lost(&self) -> Failure {
        if self.is_dead().await {
            return Failure::gone(self.id());
        }
        let message = format!("the connection to sandbox {} was lost", self.id());
        Failure::new(FailureKind::Unavailable, "connection.lost", message)
    }

    pub(crate) async fn is_running(&self) -> Result<bool> {
        let request = self.request_on(&self.config.http.calls, Method::GET, "/health");
        let probe = self.config.http.send(request, Replay::Safe, self.timeout, |_| false);
        match timeout(self.timeout, probe).await.map_err(|_| self.timed_out())? {
            Ok(_) => Ok(true),
            Err(SendError::Refused(refusal)) if says_not_running(&refusal) => Ok(false),
            Err(SendError::Refused(refusal)) => {
                Err(self.unreachable(&refusal.reason(self.target.headers.get(TOKEN))))
            }
            Err(SendError::Broken(error)) => Err(self.unreachable(&http::cause(&error))),
        }
    }

    async fn is_dead(&self) -> bool {
        matches!(timeout(PROBE_TIME, self.is_running()).await, Ok(Ok(false)))
    }

    pub(super) fn unreachable(&self, reason: &str) -> Failure {
        let message = format!("cannot reach sandbox {}: {reason}", self.id());
        Failure::new(FailureKind::Unavailable, "sandbox.unreachable", message)
    }
}

/// Any gateway on the way can answer 502, so the status alone doesn't mean that it has gone.
fn says_not_running(refusal: &Refusal) -> bool {
    refusal.message.contains(NOT_RUNNING) || refusal.page.contains(NOT_RUNNING)
}

pub(super) fn oversized() -> Failure {
    let message = "the sandbox sent a message that is too large; ask for less at once";
    Failure::new(FailureKind::Limit, "envd.too-large", message)
}
