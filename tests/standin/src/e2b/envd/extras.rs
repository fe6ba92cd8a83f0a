//! The routes of envd that no SDK calls.

use serde::Deserialize;
use serde_json::json;

use super::Envd;
use crate::{
    e2b::Refusal,
    server::{Answer, Call},
};

#[derive(Deserialize)]
struct Compose {
    source_paths: Vec<String>,
    destination: String,
}

pub(super) async fn serve(envd: &Envd, call: &Call) -> Result<Answer, Refusal> {
    let answer = match call.path() {
        "/envs" => json!(envd.variables),
        "/metrics" => {
            let sample = envd.guest.metrics().await?;
            let used = sample.and_then(|it| it.memory_used_bytes).unwrap_or_default();
            json!({ "ts": chrono::Utc::now().timestamp(), "mem_used": used })
        }
        _ => compose(envd, call).await?,
    };
    Ok(Answer::json(200, &answer))
}

async fn compose(envd: &Envd, call: &Call) -> Result<serde_json::Value, Refusal> {
    let body = call.read_body().await.unwrap_or_default();
    let Compose { source_paths, destination } =
        serde_json::from_slice(&body).map_err(|error| Refusal::new(400, error.to_string()))?;
    let (files, mut whole) = (envd.guest.files()?, Vec::new());
    for path in &source_paths {
        let missing = |_| Refusal::new(404, format!("source file not found: {path}"));
        whole.extend(files.read(&path.parse()?, 64 << 20).await.map_err(missing)?);
    }
    files.write(&destination.parse()?, whole.into()).await?;
    for path in source_paths.iter().filter(|path| **path != destination) {
        files.remove(&path.parse()?, false).await?;
    }
    Ok(json!({ "path": destination, "name": destination.rsplit('/').next(), "type": "file" }))
}
