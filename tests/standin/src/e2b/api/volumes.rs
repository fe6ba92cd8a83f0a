//! The control plane's share of volumes.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{invalid, read_json};
use crate::{
    e2b::{Platform, Refusal, volumes::Volume},
    server::{Answer, Call},
};

pub(super) async fn create(platform: &Platform, call: &Call) -> Result<Answer, Refusal> {
    #[derive(Deserialize)]
    struct NewVolume {
        name: String,
    }
    let NewVolume { name } = read_json(call).await?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err(invalid("name must match [a-zA-Z0-9_-]+"));
    }
    let volume = platform.volumes.create(&platform.machines, name).await?;
    Ok(Answer::json(201, &with_token(platform, &volume)))
}

pub(super) fn list(platform: &Platform) -> Answer {
    let view = |volume: &Arc<Volume>| json!({ "volumeID": volume.id, "name": volume.name });
    Answer::json(200, &platform.volumes.all().iter().map(view).collect())
}

pub(super) fn get(platform: &Platform, id: &str) -> Result<Answer, Refusal> {
    Ok(Answer::json(200, &with_token(platform, &*find(platform, id)?)))
}

pub(super) async fn delete(platform: &Platform, id: &str) -> Result<Answer, Refusal> {
    platform.volumes.delete(&platform.machines, &*find(platform, id)?).await;
    Ok(Answer::empty(204))
}

/// An id is a UUID.
fn find(platform: &Platform, id: &str) -> Result<Arc<Volume>, Refusal> {
    let is_uuid = id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if !is_uuid {
        return Err(Refusal::new(400, "Invalid volume ID"));
    }
    platform.volumes.find(id).ok_or_else(|| Refusal::new(404, "Volume not found"))
}

fn with_token(platform: &Platform, volume: &Volume) -> Value {
    let token = platform.volumes.issue_token(volume);
    json!({ "volumeID": volume.id, "name": volume.name, "token": token })
}
