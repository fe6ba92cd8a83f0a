//! The templates that the project has built.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{
    builds::{self, Build},
    invalid,
    page::Paging,
    read_json, tags,
};
use crate::{
    e2b::{
        Platform, Refusal,
        templates::{DEFAULT_TAG, Name, Template},
        timestamp,
    },
    server::{Answer, Call, Route, lock},
};

#[derive(Default)]
pub(in crate::e2b) struct Catalogue {
    entries: Mutex<Vec<Arc<Entry>>>,
    /// Gzipped tars, by their files' hash.
    pub(super) uploads: Mutex<HashMap<String, Vec<u8>>>,
}

pub(super) struct Entry {
    pub(super) template: Template,
    pub(super) created_at: DateTime<Utc>,
    is_public: Mutex<bool>,
    /// Oldest first.
    pub(super) builds: Mutex<Vec<Arc<Build>>>,
    pub(super) tags: Mutex<BTreeMap<String, Arc<Build>>>,
}

impl Catalogue {
    pub(super) fn has(&self, name: &str) -> bool {
        self.find(name).is_ok()
    }

    pub(super) fn find(&self, name: &str) -> Result<Arc<Entry>, Refusal> {
        let name = Name::parse(name)?;
        lock(&self.entries)
            .iter()
            .find(|it| it.template.is_named(&name))
            .cloned()
            .ok_or_else(|| name.not_found())
    }

    /// What a sandbox starts from, if that tag has a build that is ready.
    pub(in crate::e2b) fn image(&self, name: &Name) -> Option<(Template, String)> {
        let entry = lock(&self.entries).iter().find(|it| it.template.is_named(name)).cloned()?;
        let image = lock(&entry.tags).get(name.tag_or_default())?.image()?;
        Some((entry.template.clone(), image))
    }
}

impl Entry {
    fn new(template: Template) -> Arc<Self> {
        let (is_public, builds, tags) = Default::default();
        Arc::new(Self { template, created_at: Utc::now(), is_public, builds, tags })
    }

    fn names(&self) -> Vec<String> {
        self.template.alias.iter().map(|alias| format!("stand-in/{alias}")).collect()
    }

    fn view(&self) -> Value {
        let (builds, time) = (lock(&self.builds).clone(), timestamp(self.created_at));
        let latest = builds.last();
        json!({
            "templateID": self.template.id, "buildID": latest.map_or(Build::NONE, |it| &it.id),
            "buildStatus": latest.map_or("ready", |it| it.status()), "buildCount": builds.len(),
            "builds": builds.iter().map(|it| it.view(self)).collect::<Vec<_>>(),
            "names": self.names(), "aliases": self.template.alias.as_slice(), "public": *lock(&self.is_public),
            "cpuCount": 2, "memoryMB": 512, "diskSizeMB": 1024, "envdVersion": "0.6.13",
            "createdAt": time, "updatedAt": time, "createdBy": null, "lastSpawnedAt": null, "spawnCount": 0,
            "isDefault": builds.is_empty(),
        })
    }
}

pub(super) async fn serve(
    platform: &Arc<Platform>,
    call: &Call,
    route: &Route,
) -> Result<Answer, Refusal> {
    let catalogue = &platform.catalogue;
    let ok = |value: Value| Ok(Answer::json(200, &value));
    match route.pattern {
        "/v3/templates" => return request_build(platform, call).await,
        "/v2/templates" => {
            let all = lock(&catalogue.entries);
            let views = all.iter().map(|it| ((it.created_at, it.template.id.clone()), it.view()));
            return Ok(Paging::parse(call, false)?.answer(views));
        }
        "/default-templates" => return ok(json!([Entry::new(Template::interpreter()).view()])),
        "/templates/tags" => return tags::change(platform, call).await,
        "/templates/aliases/{name}"
            if Template::public(&Name::parse(route.value(0))?).is_some() =>
        {
            return Err(Refusal::new(403, "The template belongs to another project"));
        }
        _ => {}
    }
    let entry = catalogue.find(route.value(0))?;
    match (
        call.method(),
        route.pattern.trim_start_matches("/v2").trim_start_matches("/templates/{id}"),
    ) {
        ("GET", "" | "/templates/aliases/{name}") => ok(entry.view()),
        ("PATCH", _) => {
            let public = read_json::<Value>(call).await?.get("public").and_then(Value::as_bool);
            *lock(&entry.is_public) = public.ok_or_else(|| invalid("public is required"))?;
            ok(json!({ "names": entry.names() }))
        }
        ("DELETE", _)
            if platform
                .all_sandboxes()
                .iter()
                .any(|it| it.state().settings.template == entry.template) =>
        {
            Err(Refusal::new(400, "cannot delete the template because sandboxes are using it"))
        }
        ("DELETE", _) => {
            lock(&catalogue.entries).retain(|it| it.template != entry.template);
            Ok(Answer::empty(204))
        }
        (_, "/builds") => {
            ok(lock(&entry.builds).clone().iter().rev().map(|it| it.view(&entry)).collect())
        }
        (_, rest) if rest.starts_with("/tags") => {
            Ok(tags::read(&entry, call, rest, route.value(1)))
        }
        (_, rest) => builds::serve(platform, &entry, call, rest, route.value(1)).await,
    }
}

async fn request_build(platform: &Platform, call: &Call) -> Result<Answer, Refusal> {
    let body: Value = read_json(call).await?;
    let text =
        body.get("name").and_then(Value::as_str).ok_or_else(|| invalid("name is required"))?;
    let name = Name::parse(text)?;
    let entry = platform.catalogue.find(text).unwrap_or_else(|_| {
        let entry = Entry::new(Template::new(Some(name.word.clone())));
        lock(&platform.catalogue.entries).push(Arc::clone(&entry));
        entry
    });
    let more =
        body.get("tags").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let mut tags: Vec<String> =
        name.tag.as_deref().into_iter().chain(more).map(Into::into).collect();
    if tags.is_empty() {
        tags.push(DEFAULT_TAG.into());
    }
    let build = Build::new(tags.clone());
    lock(&entry.builds).push(Arc::clone(&build));
    let answer = json!({
        "templateID": entry.template.id, "buildID": build.id, "public": false,
        "names": entry.names(), "aliases": [name.word], "tags": tags,
    });
    Ok(Answer::json(202, &answer))
}
