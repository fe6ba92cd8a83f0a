//! Helpers, accessibility and recordings, which have the wire's form and little behind it.
//!
//! The one helper is the X server, a node is a window, and a recording is its last frame.

use std::time::SystemTime;

use sandplug_sandbox::{
    Desktop,
    desktop::{Button, Input, Point},
};
use serde_json::{Value, json};

use super::{ToolboxRequest, desktop::windows};
use crate::{
    daytona::{
        Refusal,
        wire::{Outcome, body, merged},
    },
    server::{lock, random_name, timestamp},
};

const HELPER: &str = "xvfb";

pub(super) async fn serve(
    visit: &ToolboxRequest<'_>,
    desktop: &dyn Desktop,
    route: &str,
    name: &str,
) -> Outcome<Value> {
    let fields: Value = body(visit.call).await?;
    let text = |key: &str| fields.get(key).and_then(Value::as_str).unwrap_or_default();
    match route.split_once('/').unwrap_or((route, "")) {
        ("a11y", rest) => nodes(desktop, rest, text).await,
        ("recordings", rest) => {
            recordings(visit, desktop, rest, if name.is_empty() { text("id") } else { name }).await
        }
        (_, rest) => helpers(desktop, rest, name).await,
    }
}

async fn helpers(desktop: &dyn Desktop, route: &str, name: &str) -> Outcome<Value> {
    let size = desktop.size().await?;
    Ok(match route {
        "" => json!({ HELPER: {
            "Running": size.is_some(), "Status": size.map_or("stopped", |_| "running"), "Priority": 100,
            "AutoRestart": false, "Failed": false, "RestartAttempts": 0, "RestartBackoffMs": 0,
        } }),
        _ if name != HELPER => return Err(Refusal::missing("process")),
        "{name}/restart" => {
            desktop.stop().await?;
            desktop.start(size.ok_or_else(|| Refusal::conflict("it is not running"))?).await?;
            json!({ "message": "restarted", "processName": name })
        }
        "{name}/logs" => json!({ "processName": name, "logs": "" }),
        _ => json!({ "processName": name, "errors": "" }),
    })
}

async fn nodes<'a>(
    desktop: &dyn Desktop,
    route: &str,
    text: impl Fn(&str) -> &'a str,
) -> Outcome<Value> {
    let node = |id: String, name: &Value, role: &str, bounds: &Value| json!({ "id": id, "name": name, "role": role, "states": ["visible"], "bounds": bounds });
    let field = |window: &Value, key| window.get(key).cloned().unwrap_or_default();
    let all = windows(desktop).await?;
    let mut frames: Vec<_> = all
        .iter()
        .map(|it| node(field(it, "id").to_string(), &field(it, "title"), "frame", it))
        .collect();
    match route {
        "tree" => {
            let root = node(
                "0".into(),
                &json!("desktop"),
                "desktop frame",
                &json!({ "x": 0, "y": 0, "width": 0, "height": 0 }),
            );
            Ok(json!({ "root": merged(root, json!({ "children": frames })), "truncated": false }))
        }
        "find" => {
            frames.retain(|it| {
                matches!(text("role"), "" | "frame")
                    && field(it, "name").as_str().is_some_and(|it| it.contains(text("name")))
            });
            Ok(json!({ "matches": frames, "truncated": false }))
        }
        _ => {
            let window =
                all.iter().find(|it| text("id").parse::<u64>().ok() == field(it, "id").as_u64());
            let inside = |key| field(window?, key).as_u64()?.saturating_add(5).try_into().ok();
            let (x, y) = inside("x").zip(inside("y")).ok_or_else(|| Refusal::missing("node"))?;
            desktop.send(&Input::Click(Point { x, y }, Button::Left)).await?;
            desktop.send(&Input::Type(text("value").into())).await?;
            Ok(json!({}))
        }
    }
}

async fn recordings(
    visit: &ToolboxRequest<'_>,
    desktop: &dyn Desktop,
    route: &str,
    id: &str,
) -> Outcome<Value> {
    let (all, files) = (&visit.daemon.recordings, visit.daemon.guest.files()?);
    let path_of = |id: &str| format!("/tmp/recordings/{id}.png");
    let is_it = |it: &Value| it.get("id").is_some_and(|it| it == id);
    let found = || {
        lock(all).iter().find(|it| is_it(it)).cloned().ok_or_else(|| Refusal::missing("recording"))
    };
    match (route, visit.call.method()) {
        ("", _) => Ok(json!({ "recordings": *lock(all) })),
        ("start", _) => {
            let (id, time) = (random_name(12), timestamp(SystemTime::now()));
            let view = json!({ "id": id, "fileName": format!("{id}.png"), "filePath": path_of(&id), "startTime": time, "status": "recording" });
            lock(all).push(view.clone());
            Ok(view)
        }
        ("stop", _) => {
            let view = merged(
                found()?,
                json!({ "status": "completed", "endTime": timestamp(SystemTime::now()) }),
            );
            files.write(&path_of(id).parse()?, desktop.screenshot().await?.into()).await?;
            lock(all).iter_mut().filter(|it| is_it(it)).for_each(|it| it.clone_from(&view));
            Ok(view)
        }
        (_, "DELETE") => {
            found()?;
            let _ = files.remove(&path_of(id).parse()?, false).await;
            lock(all).retain(|it| !is_it(it));
            Ok(json!({}))
        }
        _ => found(),
    }
}
