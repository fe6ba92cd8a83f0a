//! Disk volumes.

use std::{sync::Arc, time::SystemTime};

use sandplug_sandbox::Stored;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    daytona::{
        Platform, Refusal,
        wire::{Outcome, body, ok, page},
    },
    server::{Answer, Call, lock, random_name, timestamp},
};

pub(in crate::daytona) struct Volume {
    id: String,
    name: String,
    created_at: SystemTime,
    pub(super) disk: Stored,
}

#[derive(Deserialize)]
struct Create {
    name: String,
}

impl Volume {
    fn view(&self) -> Value {
        let time = timestamp(self.created_at);
        json!({
            "id": self.id,
            "name": self.name,
            "type": "disk",
            "status": "ready",
            "size_gib": 100,
            "options": {},
            "created_at": time,
            "updated_at": time,
        })
    }
}

pub(super) fn find(platform: &Platform, key: &str) -> Outcome<Arc<Volume>> {
    let found = lock(&platform.volumes).iter().find(|it| it.id == key || it.name == key).cloned();
    found.ok_or_else(|| Refusal::new(404, "VOLUME_NOT_FOUND", "volume not found"))
}

pub(super) async fn create(platform: &Platform, call: &Call) -> Outcome {
    let Create { name } = body(call).await?;
    let (disk, _) = platform.machines.create_disk().await.map_err(Refusal::internal)?;
    let mut all = lock(&platform.volumes);
    if all.iter().any(|other| other.name == name) {
        return Err(Refusal::conflict("the name is taken"));
    }
    let id = format!("vol_{}", random_name(16));
    let volume = Arc::new(Volume { id, name, created_at: SystemTime::now(), disk });
    all.push(Arc::clone(&volume));
    Ok(Answer::json(201, &volume.view()))
}

pub(super) fn list(platform: &Platform, call: &Call) -> Outcome {
    page(call, "volumes", lock(&platform.volumes).iter().map(|volume| volume.view()).collect())
}

pub(super) fn get(platform: &Platform, key: &str) -> Outcome {
    ok(find(platform, key)?.view())
}

pub(super) async fn delete(platform: &Platform, key: &str) -> Outcome {
    let volume = find(platform, key)?;
    if platform.living().iter().flat_map(|it| &it.mounts).any(|it| it.volume == volume.disk.name) {
        return Err(Refusal::conflict("the volume is attached"));
    }
    lock(&platform.volumes).retain(|other| other.id != volume.id);
    platform.machines.discard_disk(&volume.disk.id).await;
    Ok(platform.accepted(&json!({ "id": volume.id, "status": "deleting" })))
}
