//! Images and snapshots. A capture is still pending when its request returns.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::{
    daytona::{
        Platform, Refusal,
        sandbox::{Heritage, Sandbox},
        wire::{Outcome, body, merged, ok, page},
    },
    server::{Call, lock, random_name, timestamp},
};

const IMAGES: &str = "/images";
const DEFAULT_IMAGE: &str = "daytona-default";
/// The one image that has a build log.
pub(super) const BUILT_IMAGE: &str = "built";
const CAPTURE_TIME: Duration = Duration::from_millis(30);

pub(in crate::daytona) struct Artifact {
    id: String,
    name: Option<String>,
    is_image: bool,
    ready_at: SystemTime,
    /// Absent for an image that comes with the platform.
    heritage: Option<Heritage>,
}

impl Artifact {
    pub(in crate::daytona) fn provided() -> Vec<Arc<Self>> {
        let names = [DEFAULT_IMAGE, "base-macos", BUILT_IMAGE];
        names.map(|name| Self::new(true, Some(name.into()), None, Duration::ZERO)).into()
    }

    fn new(
        is_image: bool,
        name: Option<String>,
        heritage: Option<Heritage>,
        lag: Duration,
    ) -> Arc<Self> {
        let id = format!("{}_{}", if is_image { "img" } else { "snap" }, random_name(16));
        Arc::new(Self { id, name, is_image, ready_at: SystemTime::now() + lag, heritage })
    }

    fn time_left(&self) -> Duration {
        self.ready_at.duration_since(SystemTime::now()).unwrap_or_default()
    }

    fn view(&self) -> Value {
        let shared = json!({
            "id": self.id,
            "name": self.name,
            "status": if self.time_left().is_zero() { "ready" } else { "pending" },
            "class": "linux",
            "region_id": "earth",
            "region_ids": ["earth"],
            "created_at": timestamp(self.ready_at),
            "updated_at": timestamp(self.ready_at),
        });
        let image = json!({
            "anonymous": self.name.is_none(),
            "default": self.name.as_deref() == Some(DEFAULT_IMAGE),
            "deprecated": false,
            "format_outdated": false,
            "format_version": 2,
            "origin": if self.heritage.is_some() { "capture" } else { "dockerfile" },
            "platform": self.heritage.is_none(),
            "retention": "permanent",
        });
        merged(shared, if self.is_image { image } else { json!({ "kind": "full" }) })
    }
}

fn find(platform: &Platform, area: &str, key: &str) -> Outcome<Arc<Artifact>> {
    let is_image = area == IMAGES;
    let is_it = |it: &&Arc<Artifact>| {
        it.is_image == is_image && (it.id == key || it.name.as_deref() == Some(key))
    };
    let code = if is_image { "IMAGE_NOT_FOUND" } else { "SNAPSHOT_NOT_FOUND" };
    let found = lock(&platform.artifacts).iter().find(is_it).cloned();
    found.ok_or_else(|| Refusal::new(404, code, format!("{key} not found")))
}

fn find_ready(platform: &Platform, area: &str, key: &str) -> Outcome<Arc<Artifact>> {
    let found = find(platform, area, key)?;
    let code = if found.is_image { "IMAGE_NOT_READY" } else { "SNAPSHOT_NOT_READY" };
    found.time_left().is_zero().then_some(found).ok_or_else(|| Refusal::new(409, code, "not ready"))
}

/// Its reference, and the local snapshot of its files.
pub(super) fn image(platform: &Platform, key: Option<&str>) -> Outcome<(Value, Option<String>)> {
    let image = find_ready(platform, IMAGES, key.unwrap_or(DEFAULT_IMAGE))?;
    let files = image.heritage.as_ref().and_then(|heritage| heritage.image.clone());
    Ok((json!({ "id": image.id, "name": image.name }), files))
}

pub(super) fn snapshot(platform: &Platform, key: &str) -> Outcome<Heritage> {
    let snapshot = find_ready(platform, "/snapshots", key)?;
    let heritage = snapshot.heritage.clone().unwrap_or_default();
    let origin = json!({ "image": null, "snapshot": { "id": snapshot.id, "name": snapshot.name } });
    Ok(Heritage { facts: merged(heritage.facts.clone(), origin), ..heritage })
}

pub(super) async fn capture(sandbox: &Sandbox, call: &Call, area: &str) -> Outcome {
    let (platform, fields) = (&sandbox.platform, body::<Value>(call).await?);
    let name = fields.get("name").and_then(Value::as_str).map(String::from);
    match &name {
        None if area != IMAGES => return Err(Refusal::bad("a snapshot needs a name")),
        Some(name) if find(platform, area, name).is_ok() => {
            return Err(Refusal::conflict("the name is taken"));
        }
        _ => {}
    }
    let artifact =
        Artifact::new(area == IMAGES, name, Some(sandbox.capture().await?), CAPTURE_TIME);
    lock(&platform.artifacts).push(Arc::clone(&artifact));
    Ok(platform.accepted(&json!({ "id": artifact.id, "status": "pending" })))
}

pub(super) fn list(platform: &Platform, call: &Call, area: &str) -> Outcome {
    let all = lock(&platform.artifacts);
    let views = all.iter().filter(|it| it.is_image == (area == IMAGES)).map(|it| it.view());
    page(call, area.trim_start_matches('/'), views.collect())
}

pub(super) async fn get(platform: &Platform, call: &Call, area: &str, key: &str) -> Outcome {
    let artifact = find(platform, area, key)?;
    if call.query("wait").is_some() {
        tokio::time::sleep(artifact.time_left()).await;
    }
    ok(artifact.view())
}

/// Its files stay until the stand-in ends, since sandboxes may rest on them.
pub(super) fn delete(platform: &Platform, area: &str, key: &str) -> Outcome {
    let artifact = find(platform, area, key)?;
    if artifact.heritage.is_none() {
        return Err(Refusal::new(403, "FORBIDDEN", "a platform image cannot be deleted"));
    }
    lock(&platform.artifacts).retain(|other| other.id != artifact.id);
    Ok(platform.accepted(&json!({ "id": artifact.id, "status": "deleted" })))
}
