//! How the control plane and `/files` fail.

use sandplug_sandbox::{Failure, FailureKind};
use serde_json::json;

use super::without;
use crate::server::Answer;

/// A failure whose code is a number.
pub(super) struct Refusal {
    pub(super) status: u16,
    message: String,
    error_code: Option<&'static str>,
    retry_after: Option<u32>,
}

impl Refusal {
    pub(super) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), error_code: None, retry_after: None }
    }

    pub(super) fn coded(self, error_code: &'static str) -> Self {
        Self { error_code: Some(error_code), ..self }
    }

    pub(super) fn retry_after(self, seconds: u32) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    pub(super) fn no_sandbox(id: &str) -> Self {
        Self::new(404, format!("sandbox \"{id}\" doesn't exist"))
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        let Self { status, message, error_code, .. } = self;
        let body = json!({ "code": status, "message": message, "error_code": error_code });
        without(body, serde_json::Value::is_null)
    }
}

/// The local provider let the stand-in down.
impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let status = if failure.kind() == FailureKind::Unsupported { 501 } else { 500 };
        Self::new(status, format!("the stand-in failed: {failure}"))
    }
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        let answer = Self::json(refusal.status, &refusal.to_json());
        refusal
            .retry_after
            .iter()
            .fold(answer, |it, wait| it.header("retry-after", wait.to_string()))
    }
}
