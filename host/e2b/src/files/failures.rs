//! Turns envd's words into `file.*` failures.

use std::{fmt::Display, io::ErrorKind};

pub(crate) use sandplug_remote::file_failures::*;
use sandplug_sandbox::Failure;

use crate::envd::{Code, EnvdError};

/// The failure for an envd call. `wrong_kind` is what it means for this call
/// that the path is a folder, or that it is not one.
pub(super) fn explain(subject: impl Display, error: EnvdError, wrong_kind: ErrorKind) -> Failure {
    let (code, message) = match error {
        EnvdError::Refused { code, message } => (code, message),
        EnvdError::Failed(failure) => return failure,
    };
    let kind = match code {
        Code::NotFound => ErrorKind::NotFound,
        Code::AlreadyExists => ErrorKind::AlreadyExists,
        Code::PermissionDenied => ErrorKind::PermissionDenied,
        Code::InvalidArgument if message.starts_with("cannot watch path on network") => {
            return invalid(subject, "a network mount cannot be watched; list it again instead");
        }
        Code::InvalidArgument if message.contains("directory") => wrong_kind,
        Code::InvalidArgument => return invalid(subject, &message),
        _ if message.contains("path is a file: ") => ErrorKind::NotADirectory,
        _ => {
            let unknown = || failure(&subject, ErrorKind::Other, &message);
            return known_failure(&subject, &message).unwrap_or_else(unknown);
        }
    };
    of_kind(subject, kind)
}
