//! Finding, replacing and watching.

use futures::{StreamExt, stream};
use sandplug_sandbox::{Change, ChangeKind};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{ToolboxRequest, files::refusal};
use crate::daytona::{
    Habit, Refusal,
    wire::{Outcome, body, event, event_stream, ok},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replace {
    files: Vec<String>,
    pattern: String,
    new_value: String,
}

impl ToolboxRequest<'_> {
    /// The kind and path of the query's `path` and of all under it, and the query's pattern.
    async fn walk(&self) -> Outcome<(Vec<[String; 2]>, String)> {
        let (root, pattern) = (self.path()?, self.call.query("pattern").unwrap_or_default());
        if pattern.is_empty() {
            return Err(Refusal::bad("a pattern is required"));
        }
        let reply = self.daemon.guest.agent.call(&["walk", &root]).await;
        Ok((reply.map_err(|error| refusal(&root, &error))?.fields.as_chunks().0.into(), pattern))
    }

    async fn read(&self, path: &str) -> Outcome<Vec<u8>> {
        let mut content = Vec::new();
        self.open(path).await?.read_to_end(&mut content).await.map_err(Refusal::internal)?;
        Ok(content)
    }
}

pub(super) async fn find(visit: &ToolboxRequest<'_>) -> Outcome {
    let ((entries, pattern), mut items, mut skipped) =
        (visit.walk().await?, Vec::new(), Vec::new());
    for [_, path] in entries.iter().filter(|[kind, _]| kind != "other") {
        let Ok(content) = visit.read(path).await else {
            skipped.push(path);
            continue;
        };
        let text = String::from_utf8_lossy(&content);
        let found = (1..).zip(text.lines()).filter(|(_, line)| line.contains(&pattern));
        items.extend(
            found.map(|(line, content)| json!({ "file": path, "line": line, "content": content })),
        );
    }
    ok(json!({ "items": items, "skipped": skipped }))
}

pub(super) async fn search(visit: &ToolboxRequest<'_>) -> Outcome {
    let (entries, pattern) = visit.walk().await?;
    let pattern: Vec<_> = pattern.chars().collect();
    let (skipped, seen): (Vec<_>, Vec<_>) =
        entries.iter().partition(|[kind, _]| kind == "unreadable");
    let files = seen
        .iter()
        .map(|[_, path]| path)
        .filter(|path| fits(&pattern, path.rsplit('/').next().unwrap_or("")));
    let skipped: Vec<_> = skipped.iter().map(|[_, path]| path).collect();
    ok(json!({ "files": files.collect::<Vec<_>>(), "skipped": skipped }))
}

/// Only `*` and `?` are special.
fn fits(pattern: &[char], name: &str) -> bool {
    let mut rest = name.chars();
    match (pattern.split_first(), rest.next()) {
        (None, next) => next.is_none(),
        (Some(('*', after)), next) => {
            fits(after, name) || (next.is_some() && fits(pattern, rest.as_str()))
        }
        (Some((&wanted, after)), next) => {
            next.is_some_and(|next| wanted == '?' || wanted == next) && fits(after, rest.as_str())
        }
    }
}

pub(super) async fn replace(visit: &ToolboxRequest<'_>) -> Outcome {
    let (Replace { files, pattern, new_value }, mut results) =
        (body(visit.call).await?, Vec::new());
    for path in files {
        let replaced = async {
            let mut content = Vec::new();
            for chunk in visit.read(&path).await?.utf8_chunks() {
                content.extend(chunk.valid().replace(&pattern, &new_value).bytes());
                content.extend(chunk.invalid());
            }
            let mut file = visit.create(&path).await?;
            file.write_all(&content).await.and(file.flush().await).map_err(Refusal::internal)
        };
        results.push(match replaced.await {
            Ok(()) => json!({ "file": path, "success": true }),
            Err(refusal) if refusal.code == "FILE_ACCESS_DENIED" => return Err(refusal),
            Err(refusal) => json!({ "file": path, "success": false, "error": refusal.message }),
        });
    }
    ok(if visit.sandbox.platform.has(Habit::SendsBareLists) {
        json!(results)
    } else {
        json!({ "items": results })
    })
}

pub(super) async fn watch(visit: &ToolboxRequest<'_>) -> Outcome {
    let (folder, guest) = (visit.path()?, &visit.daemon.guest);
    if !guest.agent.is_folder(&folder).await.map_err(|error| refusal(&folder, &error))? {
        return Err(Refusal::new(400, "INVALID_FILE_PATH", "not a directory"));
    }
    let changes = guest.watch(&folder, visit.call.parsed("recursive")? == Some(true)).await;
    let events = changes.map_err(Refusal::internal)?.map(|change| {
        let Ok(Change { kind, path }) = change else {
            return event("error", None, &json!({ "message": "the watch has ended" }));
        };
        let kind = match kind {
            ChangeKind::Created => "create",
            ChangeKind::Written => "write",
            ChangeKind::Removed => "remove",
            ChangeKind::Renamed => "rename",
            ChangeKind::Attributes => "chmod",
            ChangeKind::Overflow => return event("overflow", None, &json!({ "dropped": true })),
        };
        let now = chrono::Utc::now().timestamp_millis();
        // The local provider does not say what kind of entry has changed.
        event("fs", None, &json!({ "type": kind, "name": path, "isDir": false, "timestamp": now }))
    });
    Ok(event_stream(stream::iter([event("start", None, &json!({}))]).chain(events)))
}
