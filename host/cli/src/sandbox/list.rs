//! `sandplug sandbox list`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sandplug::{
    labels::{PLUGIN, TENANT},
    sandbox::{Labels, Provider, SandboxInfo},
};
use serde_json::{Value, json};

use crate::{exit::Result, print};

pub(super) async fn list(provider: &dyn Provider, json: bool) -> Result {
    let sandboxes = provider.list(&Labels::new()).await?;
    if json {
        print::json(&sandboxes.iter().map(describe).collect::<Vec<_>>()).await
    } else {
        print::text(&table(&sandboxes)).await
    }
}

fn describe(info: &SandboxInfo) -> Value {
    json!({
        "id": info.id,
        "state": info.state.as_str(),
        "template": info.template,
        "plugin": info.labels.get(PLUGIN),
        "tenant": info.labels.get(TENANT),
        "labels": info.labels,
        "created_at": timestamp(info.created_at),
        "expires_at": info.expires_at.map(timestamp),
    })
}

fn table(sandboxes: &[SandboxInfo]) -> String {
    let mut rows =
        vec![["ID", "STATE", "TEMPLATE", "PLUGIN", "TENANT", "EXPIRES"].map(String::from)];
    for info in sandboxes {
        let label = |name| {
            info.labels.get(name).filter(|value| !value.is_empty()).map_or("-", String::as_str)
        };
        let expires = info.expires_at.map_or_else(|| "never".into(), timestamp);
        let row =
            [&info.id, info.state.as_str(), &info.template, label(PLUGIN), label(TENANT), &expires];
        rows.push(row.map(|cell| cell.escape_debug().to_string()));
    }
    let mut widths = [0; 6];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, 64);
        }
    }
    let line = |row: &[String; 6]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// RFC 3339, within the years that it can write.
fn timestamp(time: SystemTime) -> String {
    let end_of_9999 = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, end_of_9999)).to_string()
}
