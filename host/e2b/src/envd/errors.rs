//! Telling apart the ways that a call to envd fails.
//!
//! An error comes from envd's RPC layer, from its token check, or from the proxy
//! before it, each in its own shape.

use std::time::Duration;

use reqwest::Method;
use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::time::timeout;

use super::{Envd, NOT_RUNNING, Replay, Target, busy, is_absence};
use crate::http::{self, E2B, Refusal, SendError};

const PROBE_TIME: Duration = Duration::from_secs(5);
/// What the proxy says of a sandbox that is dead, paused, or being copied.
const NOT_THERE: &str = "was not found";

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
    pub(super) async fn interpret(
        &self,
        target: &Target,
        error: &SendError,
        replay: Replay,
    ) -> EnvdError {
        let explained = match error {
            SendError::Refused(refusal) => self.explain(target, refusal).await,
            SendError::Broken(error) if error.is_connect() => {
                self.probe().await.unwrap_or_else(|| self.unreachable(&http::cause(error))).into()
            }
            SendError::Broken(_) => self.lost().await.into(),
        };
        let is_refused = matches!(error, SendError::Refused(refusal) if refusal.status < 500);
        let may_be_done = replay == Replay::Unsafe && !is_refused && !was_turned_away(error);
        match explained {
            // That code tells a caller that nothing was done.
            EnvdError::Failed(failure) if may_be_done && failure.code() == NOT_RUNNING => {
                self.connection_lost().into()
            }
            explained => explained,
        }
    }

    pub(super) async fn explain(&self, target: &Target, refusal: &Refusal) -> EnvdError {
        use FailureKind::{Limit, Timeout, Unauthenticated};

        let message = target.reason(refusal);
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
                } else if let Some(absence) = self.absence().await {
                    absence.into()
                } else {
                    failed(Unauthenticated, "sandbox.token", "the sandbox refused its access token")
                };
            }
            (Some("resource_exhausted"), _) => {
                let cause = message.rsplit(": ").next().unwrap_or_default();
                let message = format!(
                    "the sandbox is out of memory or processes ({cause}); stop some processes, or \
                     use a larger sandbox"
                );
                return Failure::new(Limit, "sandbox.exhausted", message).into();
            }
            (None, 429) => return E2B.rate_limited(&message).into(),
            (Some("deadline_exceeded" | "canceled"), _) | (None, 504) => {
                return failed(
                    Timeout,
                    "provider.timeout",
                    "the request timed out or was cancelled in the sandbox",
                );
            }
            (None, 409) => return self.absence().await.unwrap_or_else(|| busy(&message)).into(),
            (None, 507) => return failed(Limit, "file.disk-full", "the sandbox's disk is full"),
            (Some("unavailable"), _) | (None, 502 | 503) if says_not_there(refusal) => {
                return self.require_running().await.err().unwrap_or_else(|| busy(&message)).into();
            }
            (Some("unavailable"), _) | (None, 502 | 503) => {
                return self.probe().await.unwrap_or_else(|| self.unreachable(&message)).into();
            }
            _ => Code::Other,
        };
        EnvdError::Refused { code, message }
    }

    /// Why a connection broke: the sandbox has gone, it rests, or neither.
    pub(crate) async fn lost(&self) -> Failure {
        self.probe().await.unwrap_or_else(|| self.connection_lost())
    }

    fn connection_lost(&self) -> Failure {
        let message = format!("the connection to sandbox {} was lost", self.id());
        Failure::new(FailureKind::Unavailable, "sandbox.connection-lost", message)
    }

    pub(crate) async fn is_running(&self) -> Result<bool> {
        let request = self.request_on(&self.api.config.http.calls, Method::GET, "/health");
        let answer = E2B.within(self.api.timeout, self.send(request, Replay::Safe)).await?;
        match answer.map_err(Failure::from) {
            Err(failure) if is_absence(&failure) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// The network may be down altogether, so this doesn't wait long.
    async fn probe(&self) -> Option<Failure> {
        timeout(PROBE_TIME, self.absence()).await.ok()?
    }

    fn unreachable(&self, reason: &str) -> Failure {
        let message = format!("cannot reach sandbox {}: {reason}", self.id());
        Failure::new(FailureKind::Unavailable, "sandbox.unreachable", message)
    }
}

/// Whether a request was stopped before it could have had any effect.
pub(super) fn was_turned_away(error: &SendError) -> bool {
    match error {
        SendError::Refused(refusal) => {
            refusal.status == 401 || (refusal.status == 502 && says_not_there(refusal))
        }
        SendError::Broken(error) => error.is_connect(),
    }
}

/// Any gateway on the way can answer 502, so the status alone doesn't mean that.
fn says_not_there(refusal: &Refusal) -> bool {
    refusal.message.contains(NOT_THERE) || refusal.page.contains(NOT_THERE)
}

pub(super) fn oversized() -> Failure {
    let message = "the sandbox sent a message that is too large; ask for less at once";
    Failure::new(FailureKind::Limit, "envd.too-large", message)
}
