//! Forks and snapshots.

use std::{collections::BTreeMap, sync::Arc};

use chrono::Utc;
use futures::future::join_all;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{invalid, page::Paging, read_json, read_optional_json, views};
use crate::{
    e2b::{
        Platform, Refusal,
        envd::Feature,
        sandbox::{Sandbox, Settings},
        templates::{DEFAULT_TAG, Name, Snapshot, Template},
    },
    server::{Answer, Call},
};

const DEFAULT_FORK_SECONDS: i32 = 15;
const MAX_FORKS: usize = 20;

/// Succeeds once the source is saved, even if no fork starts.
pub(super) async fn fork(
    platform: &Arc<Platform>,
    source: &Sandbox,
    call: &Call,
) -> Result<Answer, Refusal> {
    #[derive(Deserialize)]
    struct Fork {
        timeout: Option<i32>,
        count: Option<usize>,
    }
    let body: Value = read_optional_json(call).await?;
    let Fork { timeout, count } = Fork::deserialize(&body).map_err(invalid)?;
    let lifetime = platform.plan.lifetime(timeout.unwrap_or(DEFAULT_FORK_SECONDS))?;
    // The source takes one of the project's places.
    let (count, most) = (count.unwrap_or(1), MAX_FORKS.min(platform.max_sandboxes - 1));
    if !(1..=most).contains(&count) {
        return Err(Refusal::new(400, format!("Count must be from 1 to {most}")));
    }
    platform.require(Feature::Snapshots, "forks")?;

    let forks = async {
        let image = source.save(platform, 409).await?;
        let inherited = Arc::unwrap_or_clone(source.state().settings);
        let settings = Settings { image: Some(image.clone()), lifetime, ..inherited };
        let results =
            join_all((0..count).map(|_| Sandbox::start(platform, settings.clone()))).await;
        platform.machines.discard_image(&image).await;
        let results = results.iter().map(|result| match result {
            Ok(fork) => json!({ "sandbox": views::connection(fork) }),
            Err(refusal) => json!({ "error": refusal.to_json() }),
        });
        Ok(results.collect())
    };
    platform.attempts.once(call, &body, forks).await
}

pub(super) async fn snapshot(
    platform: &Platform,
    source: &Sandbox,
    call: &Call,
) -> Result<Answer, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        name: Option<String>,
        memory: Option<bool>,
    }
    let body: Value = read_json(call).await?;
    let Request { name, memory } = Request::deserialize(&body).map_err(invalid)?;
    let name = name.as_deref().map(Name::parse).transpose()?;
    if name.as_ref().is_some_and(|name| name.is_foreign) {
        return Err(Refusal::new(400, "The name's namespace must be your project's"));
    }
    platform.require(Feature::Snapshots, "snapshots")?;
    if memory == Some(false) {
        platform.plan.require_files_only_snapshots()?;
    }

    let saved = async {
        let (image, settings) = (source.save(platform, 404).await?, source.state().settings);
        let mut snapshot = Snapshot {
            tag: name.as_ref().map_or(DEFAULT_TAG, Name::tag_or_default).into(),
            template: Template::new(name.map(|name| name.word)),
            source_id: source.id.clone(),
            created_at: Utc::now(),
            image,
            size: settings.size,
            env_vars: if memory == Some(false) {
                BTreeMap::new()
            } else {
                settings.env_vars.clone()
            },
        };
        if let Some(displaced) = platform.snapshots.add(&mut snapshot) {
            platform.machines.discard_image(&displaced.image).await;
        }
        Ok(snapshot.view())
    };
    platform.attempts.once(call, &body, saved).await
}

pub(super) fn list_snapshots(platform: &Platform, call: &Call) -> Result<Answer, Refusal> {
    let paging = Paging::parse(call, false)?;
    let mut found = platform.snapshots.all();
    if let Some(source) = call.query("sandboxID") {
        found.retain(|snapshot| snapshot.source_id == source);
    }
    if let Some(name) = call.query("name").as_deref().map(Name::parse).transpose()? {
        let has_tag = |snapshot: &Snapshot| name.tag.iter().all(|tag| *tag == snapshot.tag);
        found.retain(|snapshot| snapshot.template.is_named(&name) && has_tag(snapshot));
    }
    Ok(paging.answer(found.iter().map(|it| ((it.created_at, it.template.id.clone()), it.view()))))
}

pub(super) async fn delete_template(platform: &Platform, escaped: &str) -> Result<Answer, Refusal> {
    let name = Name::parse(&percent_decode_str(escaped).decode_utf8_lossy())?;
    let snapshot = platform.snapshots.all().into_iter().find(|it| it.template.is_named(&name));
    let template = match snapshot {
        Some(snapshot) => snapshot.template,
        None if Template::public(&name).is_some() => {
            return Err(Refusal::new(403, "The template belongs to another project"));
        }
        None => return Err(name.not_found()),
    };
    if platform.all_sandboxes().iter().any(|it| it.state().settings.template == template) {
        let reason = "there are running or paused sandboxes using it";
        return Err(Refusal::new(
            400,
            format!("cannot delete template '{}' because {reason}", template.id),
        ));
    }
    for snapshot in platform.snapshots.remove(&name) {
        platform.machines.discard_image(&snapshot.image).await;
    }
    Ok(Answer::empty(204))
}
