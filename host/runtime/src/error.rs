//! What the embedder is told when something goes wrong.

use std::{io, path::PathBuf, time::Duration};

use humantime::format_duration;
use sandplug_sandbox::{Failure, FailureKind};

const RESET: &str =
    "; the sandboxes that it owned were destroyed, and the next call starts from fresh state";

/// Why the host could not do something. The message is complete without its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A plugin or a policy could not be read.
    #[error("cannot read {}: {source}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },

    /// The bytes are not a plugin that this host can run.
    #[error("{plugin} is not a usable plugin: {reason}")]
    #[non_exhaustive]
    Plugin {
        /// Its path, or what stands for it.
        plugin: String,
        /// What is wrong with it.
        reason: String,
    },

    /// The plugin was built against a later version of the WIT.
    #[error("{plugin} needs the API {needs}, but this host has {has}; upgrade the host")]
    #[non_exhaustive]
    HostTooOld {
        /// Its path, or what stands for it.
        plugin: String,
        /// The version that it imports.
        needs: String,
        /// The version that this host has.
        has: &'static str,
    },

    /// The plugin is not the one that was pinned.
    #[error(
        "{plugin} has the digest {found}, but {pinned} is pinned; change the pin only if you trust it"
    )]
    #[non_exhaustive]
    Digest {
        /// Its path, or what stands for it.
        plugin: String,
        /// The digest that it should have.
        pinned: String,
        /// The one that it has.
        found: String,
    },

    /// A registry could not be reached, or refused.
    #[error(transparent)]
    Registry(Failure),

    /// A policy is malformed.
    #[error("{0}")]
    Policy(String),

    /// A setting of the host or the instance cannot be used.
    #[error("{0}")]
    Setting(String),

    /// The plugin has no such tool.
    #[error("the plugin has no tool `{tool:.128}`; it has: {known}")]
    #[non_exhaustive]
    UnknownTool {
        /// The name that was asked for.
        tool: String,
        /// The names that exist.
        known: String,
    },

    /// The input does not fit the tool's schema, or is too large. The tool did not run.
    #[error("bad input for `{tool}`: {reason}")]
    #[non_exhaustive]
    Input {
        /// The tool.
        tool: String,
        /// What does not fit.
        reason: String,
    },

    /// The tool returned a failure: its own, or one that the host gave it.
    #[error(transparent)]
    Tool(Failure),

    /// The call outlasted `limits.call-time`.
    #[error(
        "the call outlasted `limits.call-time` ({}) and was stopped{}",
        format_duration(*limit),
        if *reset { RESET } else { "" }
    )]
    #[non_exhaustive]
    Deadline {
        /// The limit.
        limit: Duration,
        /// Whether the plugin had to be interrupted, which counts as a trap.
        reset: bool,
    },

    /// The embedder cancelled the call.
    #[error("the call was cancelled{}", if *reset { RESET } else { "" })]
    #[non_exhaustive]
    Cancelled {
        /// Whether the plugin had to be interrupted, which counts as a trap.
        reset: bool,
    },

    /// The plugin crashed, or broke a limit. It has lost its state and its sandboxes.
    #[error("{cause}{RESET}{}{trace}", if trace.is_empty() { "" } else { "\n" })]
    #[non_exhaustive]
    Trap {
        /// What it did.
        cause: Failure,
        /// The end of its stderr and its stack, where they explain a crash.
        trace: String,
    },

    /// The provider could not be set up, or could not destroy a sandbox.
    #[error(transparent)]
    Provider(Failure),

    /// The instance's task is gone, as with the Tokio runtime that it was started on.
    #[error("the instance has ended; start a new one")]
    Ended,
}

impl Error {
    /// The broad class, as a plugin would see it.
    pub fn kind(&self) -> FailureKind {
        self.class().0
    }

    /// The exact cause, from an open set: `policy.files.write`, `limit.memory`.
    pub fn code(&self) -> &str {
        self.class().1
    }

    /// Whether the caller's own plugin file, policy, settings or input are at fault.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Unreadable { .. }
                | Self::Plugin { .. }
                | Self::HostTooOld { .. }
                | Self::Digest { .. }
                | Self::Policy(_)
                | Self::Setting(_)
                | Self::UnknownTool { .. }
                | Self::Input { .. }
        )
    }

    /// Whether the plugin lost its state and its sandboxes.
    pub fn was_reset(&self) -> bool {
        matches!(
            self,
            Self::Trap { .. }
                | Self::Deadline { reset: true, .. }
                | Self::Cancelled { reset: true }
        )
    }

    fn class(&self) -> (FailureKind, &str) {
        match self {
            Self::Unreadable { .. } => (FailureKind::Invalid, "file.unreadable"),
            Self::Plugin { .. } => (FailureKind::Invalid, "plugin.invalid"),
            Self::HostTooOld { .. } => (FailureKind::Unsupported, "plugin.too-new"),
            Self::Digest { .. } => (FailureKind::Invalid, "plugin.digest"),
            Self::Policy(_) => (FailureKind::Invalid, "policy.invalid"),
            Self::Setting(_) => (FailureKind::Invalid, "setting.invalid"),
            Self::UnknownTool { .. } => (FailureKind::NotFound, "tool.unknown"),
            Self::Input { .. } => (FailureKind::Invalid, "tool.input"),
            Self::Deadline { .. } => (FailureKind::Timeout, "limit.call-time"),
            Self::Cancelled { .. } => (FailureKind::Cancelled, "call.cancelled"),
            Self::Ended => (FailureKind::Failed, "instance.ended"),
            Self::Tool(failure)
            | Self::Provider(failure)
            | Self::Registry(failure)
            | Self::Trap { cause: failure, .. } => (failure.kind(), failure.code()),
        }
    }
}

/// What a host call gives once its tool call is cancelled.
pub(crate) fn cancelled() -> Failure {
    let message = "the call was cancelled or is past its deadline";
    Failure::new(FailureKind::Cancelled, "call.cancelled", message)
}
