//! How a host call fails, and how a tool does.

use std::{error::Error, fmt, io};

use crate::{FailureKind, host::failures};

/// Why a host call failed, or why a tool does.
///
/// It keeps its kind and code through `?`, [`Context`](crate::Context) and
/// [`io::Error`], all the way to the embedder. Any other error that leaves a
/// tool has the kind `failed` and the code `tool.failed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(failures::Failure);

impl Failure {
    /// A failure with a dotted `code`, such as `edit.ambiguous`.
    pub fn new(kind: FailureKind, code: impl Into<String>, message: impl Into<String>) -> Self {
        Self(failures::Failure { kind, code: code.into(), message: message.into() })
    }

    /// A wrong argument.
    pub fn invalid(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Invalid, code, message)
    }

    /// The broad class.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// The exact cause, from an open set: `policy.files.write`, `sandbox.gone`.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// What happened and what to do next.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn into_wit(self) -> failures::Failure {
        self.0
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl Error for Failure {}

#[doc(hidden)]
impl From<failures::Failure> for Failure {
    fn from(failure: failures::Failure) -> Self {
        Self(failure)
    }
}

/// Takes the kind and code of the first failure among the causes, and the message of them all.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast_ref().or_else(|| error.chain().find_map(as_failure)) {
            Some(failure) => Self::new(failure.kind(), failure.code(), message),
            None => Self::new(FailureKind::Failed, "tool.failed", message),
        }
    }
}

fn as_failure<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a Failure> {
    // An `io::Error` leaves what it wraps out of the chain of sources.
    match error.downcast_ref::<io::Error>() {
        Some(error) => as_failure(error.get_ref()?),
        None => error.downcast_ref(),
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        let kind = match failure.kind() {
            FailureKind::Invalid => io::ErrorKind::InvalidInput,
            FailureKind::Denied => io::ErrorKind::PermissionDenied,
            FailureKind::NotFound => io::ErrorKind::NotFound,
            FailureKind::Unsupported => io::ErrorKind::Unsupported,
            FailureKind::Timeout => io::ErrorKind::TimedOut,
            // Never `Interrupted` for a cancelled call: `read_to_end` would retry for ever.
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, failure)
    }
}

/// The name that the embedder sees, such as `not-found`.
impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Invalid => "invalid",
            Self::Denied => "denied",
            Self::NotFound => "not-found",
            Self::Conflict => "conflict",
            Self::Unsupported => "unsupported",
            Self::Limit => "limit",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Gone => "gone",
            Self::Unavailable => "unavailable",
            Self::Unauthenticated => "unauthenticated",
            Self::Failed => "failed",
        })
    }
}
