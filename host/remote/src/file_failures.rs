//! `file.*` failures, from the words of a sandbox's programs, which are never passed on.

use std::{
    fmt::Display,
    io::{self, ErrorKind},
};

use sandplug_sandbox::{Failure, FailureKind, Result, SandboxPath};

const MAX_TARGET_BYTES: usize = 4095;

/// How Go and the C library end a message about each `errno`.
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

/// The failure of this kind.
pub fn failure(subject: impl Display, kind: ErrorKind, reason: &str) -> Failure {
    Failure::file(subject, &io::Error::new(kind, reason))
}

/// `file.invalid`.
pub fn invalid(subject: impl Display, reason: &str) -> Failure {
    failure(subject, ErrorKind::InvalidInput, reason)
}

/// Returns the folder that holds `path`.
pub fn refuse_root(path: &SandboxPath) -> Result<SandboxPath> {
    path.parent()
        .ok_or_else(|| invalid(path, "the root folder cannot be moved, replaced or removed"))
}

/// Refuses what is not a set of permission bits.
pub fn check_mode(path: &SandboxPath, mode: u32) -> Result<()> {
    if mode > 0o7777 { Err(invalid(path, "a mode is at most 0o7777")) } else { Ok(()) }
}

/// Refuses a listing of no depth.
pub fn check_depth(folder: &SandboxPath, depth: u32) -> Result<()> {
    if depth == 0 { Err(invalid(folder, "a listing needs a depth of at least 1")) } else { Ok(()) }
}

/// `file.too-many`.
pub fn too_many(folder: &SandboxPath) -> Failure {
    let message =
        format!("{folder}: too many entries for one listing; use a subfolder or a smaller depth");
    Failure::new(FailureKind::Limit, "file.too-many", message)
}

/// The failure that a message names. Only its end counts: the rest holds paths, which say anything.
pub fn known_failure(subject: impl Display, message: &str) -> Option<Failure> {
    let ending = message.trim_end().rsplit(": ").next().unwrap_or_default();
    let known = CAUSES.iter().find(|(words, _)| ending.eq_ignore_ascii_case(words));
    known.map(|&(reason, kind)| failure(subject, kind, reason))
}

/// Like [`known_failure`], for words that must not be passed on.
pub fn diagnose(subject: impl Display, message: &str) -> Failure {
    known_failure(&subject, message).unwrap_or_else(|| {
        failure(&subject, ErrorKind::Other, "the operation failed for an unknown reason")
    })
}

/// The failure of this kind, in the C library's words.
pub fn of_kind(subject: impl Display, kind: ErrorKind) -> Failure {
    let known = CAUSES.iter().find(|(_, known)| *known == kind);
    failure(subject, kind, known.map_or("the sandbox refused the operation", |(reason, _)| reason))
}

/// The failure that a program of coreutils reports.
pub fn from_stderr(subject: impl Display, stderr: &[u8]) -> Failure {
    if stderr.starts_with(b"chmod: cannot operate on dangling symlink") {
        return failure(
            subject,
            ErrorKind::NotFound,
            "it is a symlink whose target does not exist",
        );
    }
    diagnose(subject, &String::from_utf8_lossy(stderr))
}

/// Refuses what no link can point to.
pub fn check_target(link: &SandboxPath, target: &str) -> Result<()> {
    if target.is_empty() || target.len() > MAX_TARGET_BYTES || target.contains('\0') {
        return Err(invalid(
            link,
            "a link's target must be 1 to 4,095 bytes long, with no NUL byte",
        ));
    }
    Ok(())
}
