//! Builds of images, whose Dockerfiles really run, and their contexts.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use sandplug_sandbox::{HostFolder, templates::Recipe};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Artifact;
use crate::{
    daytona::{
        Platform, Refusal,
        wire::{Outcome, body, ok},
    },
    server::{Answer, Call, Route, lock},
};

/// Small, so that tests have several.
const PART_BYTES: usize = 256 << 10;

/// By their SHA-256, which is also their id.
#[derive(Default)]
pub(in crate::daytona) struct Contexts(Mutex<HashMap<String, Context>>);

#[derive(Clone, Deserialize)]
struct Context {
    sha256: String,
    bytes: usize,
    dockerfile: String,
    #[serde(skip)]
    parts: BTreeMap<usize, Vec<u8>>,
    #[serde(skip)]
    is_ready: bool,
}

#[derive(Deserialize)]
struct Request {
    name: Option<String>,
    dockerfile: Option<String>,
    context_upload_id: Option<String>,
    source: Option<Value>,
}

impl Context {
    fn archive(&self) -> Vec<u8> {
        self.parts.values().flatten().copied().collect()
    }

    fn view(&self, platform: &Platform) -> Outcome {
        let part = |(index, start): (usize, usize)| {
            let url = format!(
                "{}/build-contexts/{}/parts/{index}?signature=1",
                platform.url(),
                self.sha256
            );
            json!({ "part_number": index + 1, "bytes": PART_BYTES.min(self.bytes - start), "url": url })
        };
        let parts =
            (0..self.bytes).step_by(PART_BYTES).enumerate().filter(|_| !self.is_ready).map(part);
        ok(json!({
            "id": self.sha256, "sha256": self.sha256, "bytes": self.bytes, "dockerfile": self.dockerfile,
            "region_id": "earth", "state": if self.is_ready { "ready" } else { "uploading" },
            "parts": parts.collect::<Vec<_>>(),
        }))
    }
}

pub(super) async fn open_context(platform: &Platform, call: &Call) -> Outcome {
    let context: Context = body(call).await?;
    lock(&platform.contexts.0).entry(context.sha256.clone()).or_insert(context).view(platform)
}

/// The storage behind a signed URL, which must not be sent a credential.
pub(super) async fn receive(platform: &Platform, call: &Call, route: &Route) -> Outcome {
    if call.query("signature").is_none()
        || call.header("authorization").is_some()
        || call.header("content-length").is_none()
    {
        return Err(Refusal::new(403, "FORBIDDEN", "the request does not match its signature"));
    }
    let (index, bytes) = (
        route.value(1).parse().map_err(Refusal::bad)?,
        call.read_body().await.map_err(Refusal::bad)?,
    );
    let mut all = lock(&platform.contexts.0);
    all.get_mut(route.value(0))
        .ok_or_else(|| Refusal::missing("upload"))?
        .parts
        .insert(index, bytes);
    Ok(Answer::empty(200))
}

pub(super) fn complete(platform: &Platform, id: &str) -> Outcome {
    let mut all = lock(&platform.contexts.0);
    let context = all.get_mut(id).ok_or_else(|| Refusal::missing("upload"))?;
    context.is_ready = hex::encode(Sha256::digest(context.archive())) == context.sha256;
    if context.is_ready {
        context.view(platform)
    } else {
        Err(Refusal::bad("the parts have another SHA-256"))
    }
}

pub(super) async fn start(platform: &Arc<Platform>, call: &Call) -> Outcome {
    let (request, folder) =
        (body::<Request>(call).await?, tempfile::tempdir().map_err(Refusal::internal)?);
    let text = match (request.dockerfile, request.context_upload_id, request.source) {
        (Some(text), None, None) => text,
        (None, None, Some(_)) => "FROM source".into(),
        (None, Some(id), None) => {
            let context = lock(&platform.contexts.0).get(&id).filter(|it| it.is_ready).cloned();
            let context = context.ok_or_else(|| Refusal::bad("the upload is not ready"))?;
            tar::Archive::new(&*context.archive()).unpack(&folder).map_err(Refusal::bad)?;
            std::fs::read_to_string(folder.path().join(context.dockerfile)).map_err(Refusal::bad)?
        }
        _ => return Err(Refusal::bad("exactly one source is required")),
    };
    let mut recipe = Recipe::from_dockerfile(&text).map_err(Refusal::bad)?;
    recipe.context = HostFolder::open(folder.path(), 0).ok();

    let image = Artifact::begin(platform, request.name)?;
    let answer = platform.accepted(&json!({ "id": image.id, "status": "pending" }));
    let platform = Arc::clone(platform);
    tokio::spawn(async move {
        let log = |text: &str| image.log.send_modify(|log| log.chunks.push(text.into()));
        let outcome = platform.machines.build(recipe, None, &log).await;
        if let Some(built) = &image.built {
            let _ = built.set(outcome.map_err(|_| "a build command failed".into()));
        }
        image.log.send_modify(|log| log.is_done = true);
        drop(folder);
    });
    Ok(answer)
}
