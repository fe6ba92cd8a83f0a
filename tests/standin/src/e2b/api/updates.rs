//! The requests that change a sandbox.

use std::time::Duration;

use serde::Deserialize;

use super::{
    invalid, read_json, read_optional_json,
    values::{self, DEFAULT_SECONDS, WantedSize},
    views,
};
use crate::{
    e2b::{
        Platform, Refusal,
        network::Egress,
        sandbox::{Mode, Resume, Sandbox},
    },
    server::{Answer, Call},
};

pub(super) async fn connect(
    platform: &Platform,
    sandbox: &Sandbox,
    call: &Call,
) -> Result<Answer, Refusal> {
    #[derive(Deserialize)]
    struct Connect {
        timeout: Option<i32>,
        memory: Option<bool>,
        #[serde(flatten)]
        size: WantedSize,
    }
    let Connect { timeout, memory, size } = read_optional_json(call).await?;
    let resume = Resume {
        lifetime: platform.plan.lifetime(timeout.unwrap_or(DEFAULT_SECONDS))?,
        mode: Mode::with_memory(memory),
        size: size.or(sandbox.state().settings.size)?,
    };
    let status = if sandbox.connect(platform, resume).await? { 201 } else { 200 };
    Ok(Answer::json(status, &views::connection(&sandbox.state())))
}

pub(super) async fn set_timeout(sandbox: &Sandbox, call: &Call) -> Result<(), Refusal> {
    #[derive(Deserialize)]
    struct Timeout {
        timeout: i32,
    }
    let Timeout { timeout } = read_json(call).await?;
    sandbox.set_timeout(Duration::from_secs(timeout.try_into().map_err(invalid)?)).await
}

/// It never brings the end nearer.
pub(super) async fn refresh(sandbox: &Sandbox, call: &Call) -> Result<(), Refusal> {
    #[derive(Deserialize)]
    struct Refresh {
        duration: u32,
    }
    let Refresh { duration } = read_json(call).await?;
    if duration > 3600 {
        return Err(invalid("duration is at most 3600"));
    }
    let left = (sandbox.state().end_at - chrono::Utc::now()).to_std().unwrap_or_default();
    sandbox.set_timeout(left.max(Duration::from_secs(duration.into()))).await
}

pub(super) async fn pause(
    platform: &Platform,
    sandbox: &Sandbox,
    call: &Call,
) -> Result<(), Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Pause {
        memory: Option<bool>,
        #[serde(default)]
        require_healthy_guest: bool,
    }
    let Pause { memory, require_healthy_guest } = read_optional_json(call).await?;
    sandbox.pause(platform, Mode::with_memory(memory), require_healthy_guest).await
}

pub(super) async fn set_retention(sandbox: &Sandbox, call: &Call) -> Result<(), Refusal> {
    #[derive(Deserialize)]
    struct Retention {
        /// It may be null, but not left out.
        #[serde(rename = "pausedRetentionSeconds", deserialize_with = "Option::deserialize")]
        seconds: Option<u64>,
    }
    let Retention { seconds } = read_json(call).await?;
    sandbox.set_retention(values::retention(seconds)?).await
}

/// Whatever the request leaves out is cleared, so an empty one opens the internet.
pub(super) async fn set_network(
    platform: &Platform,
    sandbox: &Sandbox,
    call: &Call,
) -> Result<(), Refusal> {
    #[derive(Deserialize)]
    struct Update {
        #[serde(flatten)]
        egress: Egress,
        allow_internet_access: Option<bool>,
    }
    let Update { egress, allow_internet_access } = read_json(call).await?;
    let mut network = sandbox.state().settings.network.clone();
    (network.egress, network.allow_internet_access) = (egress, allow_internet_access);
    sandbox.set_network(platform, network.checked(platform)?).await
}
