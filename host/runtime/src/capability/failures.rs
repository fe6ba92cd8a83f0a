//! `failures`, and the difference between a failure and a trap.

use sandplug_sandbox::{Failure, FailureKind};
use wasmtime::component::ResourceTableError;

use super::{InstanceState, wit::failures as wit};
use crate::audit::Outcome;

const MAX_CODE_BYTES: usize = 128;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

pub(super) type HostResult<T> = Result<T, HostError>;

pub enum HostError {
    /// Returned to the plugin.
    Failure(Failure),
    /// Ends the plugin.
    Trap(wasmtime::Error),
}

impl From<Failure> for HostError {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<wasmtime::Error> for HostError {
    fn from(error: wasmtime::Error) -> Self {
        Self::Trap(error)
    }
}

impl From<ResourceTableError> for HostError {
    fn from(error: ResourceTableError) -> Self {
        Self::Trap(error.into())
    }
}

impl wit::Host for InstanceState {
    fn convert_failure(&mut self, error: HostError) -> wasmtime::Result<wit::Failure> {
        self.gate.trail().end_open(|| match &error {
            HostError::Failure(failure) => Outcome::Failed(failure.code().into()),
            HostError::Trap(_) => Outcome::Unknown(None),
        });
        match error {
            HostError::Failure(failure) => Ok(failure.into()),
            HostError::Trap(error) => Err(error),
        }
    }
}

/// Converts both ways between enums with the same variants.
macro_rules! mirror {
    ($ours:ty, $theirs:ty, [$($variant:ident),+ $(,)?]) => {
        impl From<$ours> for $theirs {
            fn from(value: $ours) -> Self {
                match value { $(<$ours>::$variant => Self::$variant),+ }
            }
        }

        impl From<$theirs> for $ours {
            fn from(value: $theirs) -> Self {
                match value { $(<$theirs>::$variant => Self::$variant),+ }
            }
        }
    };
}
pub(super) use mirror;

mirror!(
    FailureKind,
    wit::FailureKind,
    [
        Invalid,
        Denied,
        NotFound,
        Conflict,
        Unsupported,
        Limit,
        Timeout,
        Cancelled,
        Gone,
        Unavailable,
        Unauthenticated,
        Failed
    ]
);

impl From<Failure> for wit::Failure {
    fn from(failure: Failure) -> Self {
        let (code, message) = (failure.code().into(), failure.message().into());
        Self { kind: failure.kind().into(), code, message }
    }
}

impl From<wit::Failure> for Failure {
    fn from(wit::Failure { kind, mut code, mut message }: wit::Failure) -> Self {
        code.truncate(code.floor_char_boundary(MAX_CODE_BYTES));
        if message.len() > MAX_MESSAGE_BYTES {
            message.replace_range(message.floor_char_boundary(MAX_MESSAGE_BYTES).., "…");
        }
        Self::new(kind.into(), code, message)
    }
}
