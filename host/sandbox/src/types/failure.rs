//! The one error type that providers return and plugins see.

use std::{borrow::Cow, fmt::Display, io};

use serde::{Deserialize, Serialize};

use crate::Output;

/// A result whose error is a [`Failure`].
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// What a caller can do about a failure.
///
/// The WIT mirrors this list, so it never grows. A new cause is a new code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// An argument is wrong. The same call will fail again.
    Invalid,
    /// A policy does not grant this. Providers never return it.
    Denied,
    /// The file, process or sandbox does not exist.
    NotFound,
    /// It clashes with what exists, or with the current state.
    Conflict,
    /// The provider cannot do this, or cannot honour a setting.
    Unsupported,
    /// A size, count, quota or rate was exceeded.
    Limit,
    /// No answer came in time.
    Timeout,
    /// The caller gave up.
    Cancelled,
    /// The sandbox was destroyed or has expired.
    Gone,
    /// The provider or the sandbox cannot be reached. It may come back.
    Unavailable,
    /// Credentials are missing or were refused.
    Unauthenticated,
    /// Anything else.
    Failed,
}

/// Why an operation failed.
///
/// Plugins read the message, so it must hold no secret, file content, raw
/// response or path of the host.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Failure {
    kind: FailureKind,
    code: Cow<'static, str>,
    message: String,
    #[serde(skip)]
    partial_output: Option<Box<Output>>,
}

impl Failure {
    /// A failure with a dotted `code`, such as `file.not-found`.
    pub fn new(
        kind: FailureKind,
        code: impl Into<Cow<'static, str>>,
        message: impl Into<String>,
    ) -> Self {
        Self { kind, code: code.into(), message: message.into(), partial_output: None }
    }

    /// A wrong argument.
    pub fn invalid(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(FailureKind::Invalid, code, message)
    }

    /// A missing [feature](crate::feature), which is also the code. `advice` says what to do instead.
    pub fn unsupported(feature: &'static str, advice: impl Display) -> Self {
        let message = format!("this provider does not support `{feature}`; {advice}");
        Self::new(FailureKind::Unsupported, feature, message)
    }

    /// `sandbox.gone`: a sandbox that was reachable has ended.
    pub fn gone(id: &str) -> Self {
        let message = format!("sandbox {id} was destroyed or has expired; create a new one");
        Self::new(FailureKind::Gone, "sandbox.gone", message)
    }

    /// `sandbox.not-running`: it is paused or stopped.
    pub fn not_running(id: &str) -> Self {
        let message = format!("sandbox {id} is paused or stopped; resume it first");
        Self::new(FailureKind::Conflict, "sandbox.not-running", message)
    }

    /// `snapshot.not-found`: no snapshot has this id or name.
    pub fn no_such_snapshot(name: &str) -> Self {
        let message = format!("there is no snapshot `{name:.128}`");
        Self::new(FailureKind::NotFound, "snapshot.not-found", message)
    }

    /// `volume.not-found`: no volume has this id or name.
    pub fn no_such_volume(name: &str) -> Self {
        let message = format!("there is no volume `{name:.128}`");
        Self::new(FailureKind::NotFound, "volume.not-found", message)
    }

    /// `sandbox.not-found`: no sandbox has this id.
    pub fn no_such_sandbox(id: &str) -> Self {
        let message = format!("there is no sandbox `{id:.128}`");
        Self::new(FailureKind::NotFound, "sandbox.not-found", message)
    }

    /// `process.not-found`: no running process has this id.
    pub fn no_such_process(id: &str) -> Self {
        let message = format!("there is no running process `{id:.128}`");
        Self::new(FailureKind::NotFound, "process.not-found", message)
    }

    /// `session.not-found`: no open shell session has this id.
    pub fn no_such_session(id: &str) -> Self {
        let message = format!("there is no open session `{id:.128}`; open a new one");
        Self::new(FailureKind::NotFound, "session.not-found", message)
    }

    /// `context.not-found`: no context of the interpreter has this id.
    pub fn no_such_context(id: &str) -> Self {
        let message = format!("there is no context `{id:.128}`; create a new one");
        Self::new(FailureKind::NotFound, "context.not-found", message)
    }

    /// `interpreter.state-lost`: a context's kernel had ended, and has been replaced.
    pub fn state_lost() -> Self {
        let message = "the interpreter had ended, so its variables are lost and the code was not \
                       run; a new one has started";
        Self::new(FailureKind::Conflict, "interpreter.state-lost", message)
    }

    /// `process.stdin-closed`: the process takes no more input.
    pub fn stdin_closed() -> Self {
        let message = "the process's stdin is closed, or was not left open at its start";
        Self::new(FailureKind::Conflict, Self::STDIN_CLOSED, message)
    }

    pub(crate) const STDIN_CLOSED: &str = "process.stdin-closed";

    /// A failed file operation, under the `file.*` code that every provider gives it.
    pub fn file(path: impl Display, error: &io::Error) -> Self {
        use FailureKind::{Conflict, Failed, Invalid, Limit, NotFound};
        use io::ErrorKind as Io;

        let (kind, code) = match error.kind() {
            Io::NotFound => (NotFound, "file.not-found"),
            Io::AlreadyExists => (Conflict, "file.exists"),
            Io::DirectoryNotEmpty => (Conflict, "file.not-empty"),
            Io::IsADirectory => (Invalid, "file.is-dir"),
            Io::NotADirectory => (Invalid, "file.not-dir"),
            Io::InvalidInput | Io::InvalidFilename => (Invalid, "file.invalid"),
            Io::PermissionDenied | Io::ReadOnlyFilesystem => (Failed, "file.permission"),
            Io::StorageFull | Io::QuotaExceeded => (Limit, "file.disk-full"),
            Io::FileTooLarge => (Limit, "file.too-large"),
            _ => (Failed, "file.io"),
        };
        Self::new(kind, code, format!("{path}: {error}"))
    }

    /// The same, with a secret taken out of its message.
    #[must_use]
    pub fn without(mut self, secret: &str) -> Self {
        if !secret.is_empty() {
            self.message = self.message.replace(secret, "[redacted]");
        }
        self
    }

    /// The broad class.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The exact cause, from an open set.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// What happened and what to do next.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What a command had written when [`Processes::run`](crate::Processes::run) lost it.
    pub fn partial_output(&self) -> Option<&Output> {
        self.partial_output.as_deref()
    }

    pub(crate) fn with_partial_output(mut self, output: Output) -> Self {
        self.partial_output = Some(Box::new(output));
        self
    }
}
