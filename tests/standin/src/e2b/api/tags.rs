//! Templates' tags. Only the build that a tag means now is remembered.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{builds::Build, catalogue::Entry, read_json};
use crate::{
    e2b::{Platform, Refusal, templates::Name, timestamp},
    server::{Answer, Call, lock},
};

#[derive(Deserialize)]
struct Change {
    #[serde(alias = "target")]
    name: String,
    tags: Vec<String>,
}

pub(super) async fn change(platform: &Platform, call: &Call) -> Result<Answer, Refusal> {
    let Change { name, tags } = read_json(call).await?;
    let (entry, name) = (platform.catalogue.find(&name)?, Name::parse(&name)?);
    let mut all = lock(&entry.tags);
    if call.method() == "DELETE" {
        all.retain(|tag, _| !tags.contains(tag));
        return Ok(Answer::empty(204));
    }
    let build = all.get(name.tag_or_default()).cloned().ok_or_else(|| name.not_found())?;
    all.extend(tags.iter().map(|tag| (tag.clone(), Arc::clone(&build))));
    Ok(Answer::json(201, &json!({ "tags": tags, "buildID": build.id })))
}

pub(super) fn read(entry: &Entry, call: &Call, route: &str, tag: &str) -> Answer {
    let (all, time) = (lock(&entry.tags), timestamp(entry.created_at));
    let assignment = |build: &Arc<Build>| json!({ "assignmentId": build.id, "buildId": build.id, "assignedAt": time, "buildCreatedAt": time, "buildFinishedAt": time });
    let answer: Value = match route {
        "/tags" => all
            .iter()
            .map(|(tag, it)| json!({ "tag": tag, "buildID": it.id, "createdAt": time }))
            .collect(),
        "/tags/count" => json!({ "total": all.len() }),
        "/tags/exists" => {
            let tag = call.query("tag").unwrap_or_default().to_lowercase();
            json!({ "exists": all.contains_key(&tag), "normalizedTag": tag })
        }
        "/tags/groups" => {
            let group = |(tag, it)| json!({ "tag": tag, "assignments": [assignment(it)], "hasMore": false });
            json!({ "tags": all.iter().map(group).collect::<Vec<_>>(), "nextCursor": null })
        }
        _ => json!({ "data": all.get(tag).map(assignment).as_slice(), "nextCursor": null }),
    };
    Answer::json(200, &answer)
}
