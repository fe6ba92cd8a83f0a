//! A sandbox's metrics and logs, which are the local provider's.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use sandplug_sandbox::{LogEntry, MAX_LOG_ENTRIES, Metrics};
use serde_json::{Value, json};

use super::invalid;
use crate::{
    e2b::{
        Refusal,
        sandbox::{Phase, Sandbox, Size},
        timestamp,
    },
    server::{Answer, Call, lock},
};

const MAX_SAMPLES: usize = 100;
const LEVELS: [&str; 4] = ["debug", "info", "warn", "error"];

/// E2B has no sample at first. Here the first request finds none, and each later one takes one.
pub(super) async fn metrics(sandbox: &Sandbox, call: &Call) -> Result<Answer, Refusal> {
    let start = call.parsed("start").map_err(invalid)?.unwrap_or(0);
    let end = call.parsed("end").map_err(invalid)?.unwrap_or(i64::MAX);
    if start < 0 || start > end {
        return Err(Refusal::new(400, "start must be from 0 to end"));
    }
    let state = sandbox.state();
    let is_due = state.phase == Phase::Running && lock(&sandbox.samples).is_some();
    let new = if is_due { sandbox.machine.telemetry()?.metrics().await? } else { None };

    let mut samples = lock(&sandbox.samples);
    let samples = samples.get_or_insert_default();
    samples.extend(new);
    samples.drain(..samples.len().saturating_sub(MAX_SAMPLES));
    let wanted = samples.iter().filter(|it| (start..=end).contains(&utc(it.taken_at).timestamp()));
    Ok(Answer::json(200, &wanted.map(|it| sample(it, state.settings.size)).collect()))
}

pub(super) async fn latest_of_many(
    platform: &crate::e2b::Platform,
    call: &Call,
) -> Result<Answer, Refusal> {
    let (ids, mut all) = (
        call.query("sandbox_ids").ok_or_else(|| invalid("sandbox_ids is required"))?,
        serde_json::Map::new(),
    );
    for sandbox in ids.split(',').filter_map(|id| platform.sandbox(id)) {
        let latest = sandbox.machine.telemetry()?.metrics().await?;
        all.extend(
            latest.map(|it| (sandbox.id.clone(), sample(&it, sandbox.state().settings.size))),
        );
    }
    Ok(Answer::json(200, &json!({ "sandboxes": all })))
}

/// It keeps no history, so there is one sample: the present.
pub(super) fn of_team(platform: &crate::e2b::Platform, call: &Call) -> Result<Answer, Refusal> {
    let (now, live) = (chrono::Utc::now(), platform.all_sandboxes().len());
    let (time, unix) = (timestamp(now), now.timestamp());
    let answer = match call.query("metric").as_deref() {
        _ if call.path().ends_with("/metrics") => {
            json!([{ "timestamp": time, "timestampUnix": unix, "concurrentSandboxes": live, "sandboxStartRate": 0 }])
        }
        Some("concurrent_sandboxes") => {
            json!({ "timestamp": time, "timestampUnix": unix, "value": live })
        }
        Some("sandbox_start_rate") => {
            json!({ "timestamp": time, "timestampUnix": unix, "value": 0 })
        }
        _ => return Err(invalid("metric is not one of the allowed values")),
    };
    Ok(Answer::json(200, &answer))
}

fn sample(metrics: &Metrics, size: Size) -> Value {
    json!({
        "timestamp": timestamp(metrics.taken_at),
        "timestampUnix": utc(metrics.taken_at).timestamp(),
        "cpuCount": size.cpus,
        "cpuUsedPct": metrics.cpu_load.unwrap_or_default() * 100.0,
        "memUsed": metrics.memory_used_bytes.unwrap_or_default(),
        "memTotal": metrics.memory_total_bytes.unwrap_or_default(),
        "memCache": 0,
        "diskUsed": metrics.disk_used_bytes.unwrap_or_default(),
        "diskTotal": metrics.disk_total_bytes.unwrap_or_default(),
    })
}

pub(super) async fn logs(sandbox: &Sandbox, call: &Call) -> Result<Answer, Refusal> {
    let cursor: Option<i64> = call.parsed("cursor").map_err(invalid)?;
    let limit = call.parsed("limit").map_err(invalid)?.unwrap_or(MAX_LOG_ENTRIES);
    if limit > MAX_LOG_ENTRIES || cursor.is_some_and(i64::is_negative) {
        return Err(invalid("limit must be at most 1000, and cursor at least 0"));
    }
    let backward = match call.query("direction").as_deref() {
        Some("backward") => true,
        Some("forward") | None => false,
        Some(_) => return Err(invalid("direction must be forward or backward")),
    };
    let rank = |level: &str| LEVELS.iter().position(|known| *known == level);
    let least = call.query("level").map_or(Some(0), |level| rank(&level));
    let least = least.ok_or_else(|| invalid("level must be debug, info, warn or error"))?;
    let search = call.query("search").unwrap_or_default();

    let is_ahead = |entry: &LogEntry| {
        let time = utc(entry.written_at).timestamp_millis();
        cursor.is_none_or(|cursor| if backward { time <= cursor } else { time >= cursor })
    };
    let telemetry = sandbox.machine.telemetry()?;
    let mut entries = telemetry.logs(SystemTime::UNIX_EPOCH, MAX_LOG_ENTRIES).await?;
    entries.retain(|it| {
        is_ahead(it) && rank(&it.level) >= Some(least) && it.message.contains(&search)
    });
    if backward {
        entries.reverse();
    }
    let view = |LogEntry { written_at, level, message, .. }| json!({ "timestamp": timestamp(written_at), "level": level, "message": message, "fields": {} });
    let logs: Value = entries.into_iter().take(limit as usize).map(view).collect();
    Ok(Answer::json(200, &json!({ "logs": logs })))
}

fn utc(time: SystemTime) -> DateTime<Utc> {
    time.into()
}
