//! Daytona's error envelope.

use std::fmt::Display;

use serde_json::json;

use crate::server::Answer;

pub(super) struct Refusal {
    status: u16,
    pub(super) code: &'static str,
    pub(super) message: String,
    source: &'static str,
}

impl Refusal {
    pub(super) fn new(status: u16, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string(), source: "DAYTONA_API" }
    }

    pub(super) fn bad(message: impl Display) -> Self {
        Self::new(400, "BAD_REQUEST", message)
    }

    pub(super) fn missing(what: &str) -> Self {
        Self::new(404, "NOT_FOUND", format!("{what} not found"))
    }

    pub(super) fn conflict(message: impl Display) -> Self {
        Self::new(409, "CONFLICT", message)
    }

    pub(super) fn unauthorized() -> Self {
        Self::new(401, "UNAUTHORIZED", "invalid or expired credential")
    }

    pub(super) fn internal(error: impl Display) -> Self {
        Self::new(500, "INTERNAL_SERVER_ERROR", error)
    }

    pub(super) fn said_by(self, source: &'static str) -> Self {
        Self { source, ..self }
    }
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self::bad(message)
    }
}

impl From<Refusal> for Answer {
    fn from(Refusal { status, code, message, source }: Refusal) -> Self {
        Self::json(status, &json!({ "code": code, "message": message, "source": source }))
    }
}
