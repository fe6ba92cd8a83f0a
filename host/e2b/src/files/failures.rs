//! Turns the words of envd and of coreutils into `file.*` failures, without passing them on.

use std::{
    fmt::Display,
    io::{self, ErrorKind},
};

use sandplug_sandbox::{Failure, FailureKind, Result, SandboxPath};

use crate::envd::{Code, EnvdError};

/// How Go and the C library end a message about each `errno`. envd gives most of them one code.
const CAUSES: [(&str, ErrorKind); 16] = [
    ("no such file or directory", ErrorKind::NotFound),
    ("not a directory", ErrorKind::NotADirectory),
    ("is a directory", ErrorKind::IsADirectory),
    ("cannot overwrite directory", ErrorKind::IsADirectory),
    ("directory not empty", ErrorKind::DirectoryNotEmpty),
    ("file exists", ErrorKind::AlreadyExists),
    ("permission denied", ErrorKind::PermissionDenied),
    ("operation not permitted", ErrorKind::PermissionDenied),
    ("read-only file system", ErrorKind::ReadOnlyFilesystem),
    ("no space left on device", ErrorKind::StorageFull),
    ("disk quota exceeded", ErrorKind::QuotaExceeded),
    ("file name too long", ErrorKind::InvalidFilename),
    ("invalid argument", ErrorKind::InvalidInput),
    ("invalid cross-device link", ErrorKind::CrossesDevices),
    ("device or resource busy", ErrorKind::ResourceBusy),
    ("too many levels of symbolic links", ErrorKind::Other),
];

pub(crate) fn failure(subject: impl Display, kind: ErrorKind, reason: &str) -> Failure {
    Failure::file(subject, &io::Error::new(kind, reason))
}

pub(super) fn invalid(subject: impl Display, reason: &str) -> Failure {
    failure(subject, ErrorKind::InvalidInput, reason)
}

/// Returns the folder that holds `path`.
pub(crate) fn refuse_root(path: &SandboxPath) -> Result<SandboxPath> {
    path.parent()
        .ok_or_else(|| invalid(path, "the root folder cannot be moved, replaced or removed"))
}

pub(crate) fn check_mode(path: &SandboxPath, mode: u32) -> Result<()> {
    if mode > 0o7777 { Err(invalid(path, "a mode is at most 0o7777")) } else { Ok(()) }
}

pub(crate) fn check_depth(folder: &SandboxPath, depth: u32) -> Result<()> {
    if depth == 0 { Err(invalid(folder, "a listing needs a depth of at least 1")) } else { Ok(()) }
}

pub(crate) fn too_many(folder: &SandboxPath) -> Failure {
    let message = format!("{folder}: too many entries for one listing; list less of it");
    Failure::new(FailureKind::Limit, "file.too-many", message)
}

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
        Code::InvalidArgument => ErrorKind::InvalidInput,
        _ if message.contains("path is a file: ") => ErrorKind::NotADirectory,
        _ => return diagnose(subject, &message),
    };
    let reason = match CAUSES.iter().find(|(_, known)| *known == kind) {
        Some((reason, _)) => reason,
        None => "the sandbox refused",
    };
    failure(subject, kind, reason)
}

/// The failure that a message names. Only its end counts: the rest holds paths, which say anything.
pub(crate) fn diagnose(subject: impl Display, message: &str) -> Failure {
    let ending = message.trim_end().rsplit(": ").next().unwrap_or_default();
    match CAUSES.iter().find(|(words, _)| ending.eq_ignore_ascii_case(words)) {
        Some(&(reason, kind)) => failure(subject, kind, reason),
        None => failure(subject, ErrorKind::Other, "it failed, for no known reason"),
    }
}
