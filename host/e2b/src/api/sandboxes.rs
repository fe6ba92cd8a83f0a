//! Calls about one sandbox, by its id.

use std::time::Duration;

use reqwest::Method;
use sandplug_sandbox::{Failure, Result};
use serde_json::json;

use super::{
    Answer, Api,
    wire::{self, Access, Record},
};
use crate::http::without_nulls;

/// All that E2B says of a sandbox. Asking never wakes it.
pub(crate) struct Detail {
    pub(crate) record: Record,
    answer: Answer,
}

impl Detail {
    pub(crate) fn access(&self) -> Result<Access> {
        self.answer.json()
    }

    /// Until its timeout, by the server's clock, which is known to a second.
    pub(crate) fn time_left(&self) -> Duration {
        self.record.end_at.duration_since(self.answer.date).unwrap_or_default()
    }
}

impl Api {
    pub(crate) async fn detail(&self, id: &str) -> Result<Detail> {
        let answer = self.find(self.request(Method::GET, &sandbox_path(id)?)).await?;
        let answer = answer.ok_or_else(|| Failure::no_such_sandbox(id))?;
        Ok(Detail { record: answer.json()?, answer })
    }

    /// Resumes a sandbox or extends it, and never shortens it. `reboot` leaves its memory behind.
    pub(crate) async fn connect(
        &self,
        id: &str,
        lifetime: Option<Duration>,
        reboot: bool,
    ) -> Result<Option<Access>> {
        let body = without_nulls(json!({
            "timeout": lifetime.map(wire::seconds),
            "memory": reboot.then_some(false),
        }));
        let request = self.request(Method::POST, &format!("/v2{}/connect", sandbox_path(id)?));
        self.find(request.json(&body)).await?.map(|answer| answer.json()).transpose()
    }

    /// Whether there was such a sandbox.
    pub(crate) async fn kill(&self, id: &str) -> Result<bool> {
        let Ok(path) = sandbox_path(id) else { return Ok(false) };
        Ok(self.find(self.request(Method::DELETE, &path)).await?.is_some())
    }
}

/// An id goes into paths, headers and host names, so one that E2B can't have issued goes nowhere.
pub(crate) fn sandbox_path(id: &str) -> Result<String> {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    if (1..=64).contains(&id.len()) && id.bytes().all(plain) {
        Ok(format!("/sandboxes/{id}"))
    } else {
        Err(Failure::no_such_sandbox(id))
    }
}
