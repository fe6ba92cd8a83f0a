//! What became of a candidate.

use std::time::Duration;

use sandplug_guest::{Failure, Output, json};

#[json]
#[serde(tag = "status", rename_all = "lowercase")]
pub(crate) enum Verdict {
    /// Its command exited with 0.
    Passed(Outcome),
    /// Its command did not, or timed out.
    Failed(Outcome),
    /// It could not be tried, or its result could not be learnt.
    Fault {
        /// The broad class, such as `unavailable` or `limit`.
        kind: String,
        /// The exact cause, such as `sandbox.gone`.
        code: String,
        message: String,
    },
}

#[json]
pub(crate) struct Outcome {
    /// Null if the command was killed.
    exit_code: Option<i32>,
    /// Whether `timeout_ms` killed it.
    timed_out: bool,
    /// Roughly how long it ran.
    duration_ms: u64,
    stdout: String,
    stderr: String,
    /// How much output was cut from the end.
    dropped_bytes: u64,
    /// Present if the connection to the sandbox broke, so that output may be missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
}

impl Verdict {
    pub(crate) fn new(output: &Output, duration: Duration) -> Self {
        let outcome = Outcome {
            exit_code: output.status.code,
            timed_out: output.status.timed_out,
            duration_ms: duration.as_millis().try_into().unwrap_or(u64::MAX),
            stdout: output.stdout_text(),
            stderr: output.stderr_text(),
            dropped_bytes: output.dropped_bytes,
            interrupted: output.interrupted,
        };
        if output.status.success() { Self::Passed(outcome) } else { Self::Failed(outcome) }
    }

    pub(crate) fn fault(failure: &Failure) -> Self {
        Self::Fault {
            kind: failure.kind().to_string(),
            code: failure.code().into(),
            message: failure.message().into(),
        }
    }
}
