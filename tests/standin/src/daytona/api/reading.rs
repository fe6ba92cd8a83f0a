//! Reading, listing and searching.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    daytona::{
        Platform, Refusal,
        sandbox::Sandbox,
        wire::{Outcome, Strings, ok, page},
    },
    server::{Call, lock},
};

/// How long a new sandbox is missing from the index.
const INDEX_LAG: Duration = Duration::from_secs(1);

pub(super) async fn get(sandbox: &Sandbox, call: &Call) -> Outcome {
    hold(sandbox, call).await?;
    ok(sandbox.record())
}

pub(super) async fn batch_wait(platform: &Platform, call: &Call) -> Outcome {
    let ids = call.query("ids").unwrap_or_default();
    let found: Vec<_> = ids.split(',').filter_map(|id| platform.sandbox(id)).collect();
    join_all(found.iter().map(|it| hold(it, call))).await.into_iter().collect::<Outcome<()>>()?;
    ok(json!({ "sandboxes": found.iter().map(|it| it.record()).collect::<Vec<_>>() }))
}

async fn hold(sandbox: &Sandbox, call: &Call) -> Outcome<()> {
    let (exact, loose) = (call.query("wait_exact"), call.query("wait"));
    let Some(wanted) = exact.as_ref().or(loose.as_ref()) else { return Ok(()) };
    let time = Duration::from_millis(call.parsed("timeout_ms")?.unwrap_or(30_000));
    let is_enough = |status: &str| match status {
        "failed" | "lost" => true,
        "stopping" | "stopped" | "deleting" | "deleted" if exact.is_none() => true,
        _ => status == wanted,
    };
    sandbox.hold(time, is_enough).await;
    Ok(())
}

pub(super) fn list(platform: &Platform, call: &Call) -> Outcome {
    page(call, "sandboxes", lock(&platform.sandboxes).iter().rev().map(|it| it.record()).collect())
}

pub(super) fn search(platform: &Platform, call: &Call) -> Outcome {
    if platform.settings.lacks_search {
        return Err(Refusal::new(501, "SEARCH_NOT_CONFIGURED", "this deployment has no search"));
    }
    let labels = call.query("labels").map(|text| serde_json::from_str(&text)).transpose();
    let labels: Strings = labels.map_err(Refusal::bad)?.unwrap_or_default();
    let since = call.parsed::<chrono::DateTime<chrono::Utc>>("created_start_at")?;
    let is_among = |name, value: Option<&Value>| {
        call.query(name).is_none_or(|list| list.split(',').any(|it| value == Some(&json!(it))))
    };
    let matches = |sandbox: &&Arc<Sandbox>| {
        let record = sandbox.record();
        sandbox.created_at.elapsed().is_ok_and(|age| age > INDEX_LAG)
            && since.is_none_or(|since| sandbox.created_at >= SystemTime::from(since))
            && sandbox
                .read(|it| labels.iter().all(|(name, value)| it.labels.get(name) == Some(value)))
            && sandbox.name.starts_with(&call.query("name_prefix").unwrap_or_default())
            && is_among("status", record.get("status"))
            && is_among("region_ids", record.get("region_id"))
    };
    let mut found: Vec<_> =
        lock(&platform.sandboxes).iter().filter(matches).map(|it| it.record()).collect();
    if call.query("order").as_deref() != Some("asc") {
        found.reverse();
    }
    page(call, "sandboxes", found)
}
