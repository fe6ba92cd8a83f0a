//! Why the command stops, and with which status.

use std::{
    io::{Write, stderr},
    process::ExitCode,
};

use sandplug::sandbox::{Failure, FailureKind};

use crate::print::escape_controls;

pub(crate) type Result<T = ()> = std::result::Result<T, Stop>;

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const DENIED: u8 = 3;

pub(crate) struct Stop {
    status: u8,
    messages: Vec<String>,
}

impl Stop {
    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self { status: FAILED, messages: vec![message.into()] }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self { status: USAGE, messages: vec![message.into()] }
    }

    /// For a status that speaks for itself.
    pub(crate) fn silent(status: u8) -> Self {
        Self { status, messages: Vec::new() }
    }

    pub(crate) fn report(self) -> ExitCode {
        for message in self.messages {
            // With stderr gone, the status is all that is left to say.
            let _ = writeln!(stderr(), "error: {}", escape_controls(&message));
        }
        self.status.into()
    }
}

/// Keeps the status of the first failure, and the messages of both.
pub(crate) fn both(first: Result, second: Result) -> Result {
    match (first, second) {
        (Err(mut first), Err(second)) => {
            first.messages.extend(second.messages);
            Err(first)
        }
        (first, second) => first.and(second),
    }
}

/// An error as data, which is how a recording holds it too.
pub(crate) fn failure_of(error: &sandplug::Error) -> Failure {
    Failure::new(error.kind(), error.code().to_owned(), error.to_string())
}

impl From<sandplug::Error> for Stop {
    fn from(error: sandplug::Error) -> Self {
        let status = match error.kind() {
            FailureKind::Denied => DENIED,
            _ if error.is_usage() => USAGE,
            _ => FAILED,
        };
        Self { status, messages: vec![error.to_string()] }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        match failure.kind() {
            FailureKind::Invalid | FailureKind::NotFound => Self::usage(failure.message()),
            _ => Self::failed(failure.message()),
        }
    }
}
