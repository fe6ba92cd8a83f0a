//! Images and snapshots. A capture is still pending when its request returns.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    daytona::{
        Platform, Refusal,
        sandbox::{Inherited, Sandbox},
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
    pub(super) id: String,
    name: Mutex<Option<String>>,
    is_image: bool,
    ready_at: SystemTime,
    /// Absent for an image that comes with the platform.
    inherited: Option<Inherited>,
    /// For one that the project builds: its files, or why it failed.
    pub(super) built: Option<OnceLock<Result<String, String>>>,
    pub(super) log: watch::Sender<super::Build>,
}

impl Artifact {
    pub(in crate::daytona) fn provided() -> Vec<Arc<Self>> {
        let names = [DEFAULT_IMAGE, "base-macos", BUILT_IMAGE];
        names.map(|name| Self::new(true, Some(name.into()), None, Duration::ZERO).into()).into()
    }

    fn new(
        is_image: bool,
        name: Option<String>,
        inherited: Option<Inherited>,
        lag: Duration,
    ) -> Self {
        let id = format!("{}_{}", if is_image { "img" } else { "snap" }, random_name(16));
        let (ready_at, log) = (SystemTime::now() + lag, watch::Sender::default());
        Self { id, name: name.into(), is_image, ready_at, inherited, built: None, log }
    }

    /// Adds an image that is being built.
    pub(super) fn begin(platform: &Platform, name: Option<String>) -> Outcome<Arc<Self>> {
        if name.as_ref().is_some_and(|name| find(platform, IMAGES, name).is_ok()) {
            return Err(Refusal::conflict("the name is taken"));
        }
        let image = Arc::new(Self {
            built: Some(OnceLock::new()),
            ..Self::new(true, name, None, Duration::ZERO)
        });
        lock(&platform.artifacts).push(Arc::clone(&image));
        Ok(image)
    }

    fn name(&self) -> Option<String> {
        lock(&self.name).clone()
    }

    fn is_provided(&self) -> bool {
        self.inherited.is_none() && self.built.is_none()
    }

    fn status(&self) -> &'static str {
        match self.built.as_ref().map(OnceLock::get) {
            Some(None) => "building",
            Some(Some(Err(_))) => "failed",
            _ if self.time_left().is_zero() => "ready",
            _ => "pending",
        }
    }

    fn time_left(&self) -> Duration {
        self.ready_at.duration_since(SystemTime::now()).unwrap_or_default()
    }

    fn view(&self) -> Value {
        let shared = json!({
            "id": self.id,
            "name": self.name(),
            "status": self.status(),
            "error": self.built.as_ref().and_then(|built| built.get()?.as_ref().err()),
            "class": "linux",
            "region_id": "earth",
            "region_ids": ["earth"],
            "created_at": timestamp(self.ready_at),
            "updated_at": timestamp(self.ready_at),
        });
        let image = json!({
            "anonymous": self.name().is_none(),
            "default": self.name().as_deref() == Some(DEFAULT_IMAGE),
            "deprecated": false,
            "format_outdated": false,
            "format_version": 2,
            "origin": if self.inherited.is_some() { "capture" } else { "dockerfile" },
            "platform": self.is_provided(),
            "retention": "permanent",
        });
        merged(shared, if self.is_image { image } else { json!({ "kind": "full" }) })
    }
}

pub(super) fn find(platform: &Platform, area: &str, key: &str) -> Outcome<Arc<Artifact>> {
    let is_image = area == IMAGES;
    let is_it = |it: &&Arc<Artifact>| {
        it.is_image == is_image && (it.id == key || it.name().as_deref() == Some(key))
    };
    let code = if is_image { "IMAGE_NOT_FOUND" } else { "SNAPSHOT_NOT_FOUND" };
    let found = lock(&platform.artifacts).iter().find(is_it).cloned();
    found.ok_or_else(|| Refusal::new(404, code, format!("{key} not found")))
}

fn find_ready(platform: &Platform, area: &str, key: &str) -> Outcome<Arc<Artifact>> {
    let found = find(platform, area, key)?;
    let code = if found.is_image { "IMAGE_NOT_READY" } else { "SNAPSHOT_NOT_READY" };
    (found.status() == "ready").then_some(found).ok_or_else(|| Refusal::new(409, code, "not ready"))
}

/// Its reference, and the local snapshot of its files.
pub(super) fn image(platform: &Platform, key: Option<&str>) -> Outcome<(Value, Option<String>)> {
    let image = find_ready(platform, IMAGES, key.unwrap_or(DEFAULT_IMAGE))?;
    let files = image.inherited.as_ref().and_then(|inherited| inherited.image.clone());
    let files = files.or_else(|| image.built.as_ref()?.get()?.clone().ok());
    Ok((json!({ "id": image.id, "name": image.name() }), files))
}

pub(super) fn snapshot(platform: &Platform, key: &str) -> Outcome<Inherited> {
    let snapshot = find_ready(platform, "/snapshots", key)?;
    let inherited = snapshot.inherited.clone().unwrap_or_default();
    let origin =
        json!({ "image": null, "snapshot": { "id": snapshot.id, "name": snapshot.name() } });
    Ok(Inherited { facts: merged(inherited.facts.clone(), origin), ..inherited })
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
        Arc::new(Artifact::new(area == IMAGES, name, Some(sandbox.capture().await?), CAPTURE_TIME));
    lock(&platform.artifacts).push(Arc::clone(&artifact));
    Ok(platform.accepted(&json!({ "id": artifact.id, "status": "pending" })))
}

pub(super) fn list(platform: &Platform, call: &Call, area: &str) -> Outcome {
    let all = lock(&platform.artifacts);
    let provided = call.query("platform").and_then(|word| word.parse::<bool>().ok());
    let views = all
        .iter()
        .filter(|it| {
            it.is_image == (area == IMAGES) && provided.is_none_or(|so| so == it.is_provided())
        })
        .map(|it| it.view());
    page(call, area.trim_start_matches('/'), views.collect())
}

pub(super) async fn get(platform: &Platform, call: &Call, area: &str, key: &str) -> Outcome {
    let artifact = find(platform, area, key)?;
    if call.query("wait").is_some() {
        tokio::time::sleep(artifact.time_left()).await;
        if artifact.built.is_some() {
            let _ = artifact.log.subscribe().wait_for(|log| log.is_done).await;
        }
    }
    ok(artifact.view())
}

/// Its files stay until the stand-in ends, since sandboxes may rest on them.
pub(super) fn delete(platform: &Platform, area: &str, key: &str) -> Outcome {
    let artifact = find(platform, area, key)?;
    if artifact.is_provided() {
        return Err(Refusal::new(403, "FORBIDDEN", "a platform image cannot be deleted"));
    }
    lock(&platform.artifacts).retain(|other| other.id != artifact.id);
    Ok(platform.accepted(&json!({ "id": artifact.id, "status": "deleted" })))
}

pub(super) async fn promote(platform: &Platform, call: &Call, key: &str) -> Outcome {
    let (image, fields) = (find(platform, IMAGES, key)?, body::<Value>(call).await?);
    let name = fields
        .get("name")
        .and_then(Value::as_str)
        .ok_or_else(|| Refusal::bad("it needs a name"))?;
    if image.name().is_some() || find(platform, IMAGES, name).is_ok() {
        return Err(Refusal::conflict("the image has a name, or the name is taken"));
    }
    *lock(&image.name) = Some(name.into());
    ok(image.view())
}

pub(super) fn builds(platform: &Platform, call: &Call, key: &str) -> Outcome {
    let image = find(platform, IMAGES, key)?;
    let time = timestamp(image.ready_at);
    let build = image.built.as_ref().map(|built| {
        let status = built.get().map_or("running", |it| if it.is_ok() { "succeeded" } else { "failed" });
        json!({
            "id": image.id.replace("img_", "bld_"), "image_id": image.id, "status": status, "charge_status": "pending",
            "cpu": 1, "memory_mib": 1024, "duration_seconds": 0, "region_id": "earth",
            "created_at": time, "started_at": time, "updated_at": time,
        })
    });
    page(call, "image_builds", build.into_iter().collect())
}
