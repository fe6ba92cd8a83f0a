//! The project's secrets. Their values are dropped, since nothing here adds headers.

use std::{collections::BTreeMap, sync::Mutex};

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{invalid, page::Paging, read_json};
use crate::{
    e2b::{Platform, Refusal, random_name, timestamp},
    server::{Answer, Call, lock},
};

#[derive(Default)]
pub(in crate::e2b) struct Secrets(Mutex<BTreeMap<String, Secret>>);

struct Secret {
    id: String,
    version: u32,
    created_at: DateTime<Utc>,
}

#[derive(Deserialize)]
struct Change {
    name: Option<String>,
    value: String,
}

fn view(name: &str, secret: &Secret) -> Value {
    let time = timestamp(secret.created_at);
    json!({
        "secretID": secret.id, "name": name, "currentVersion": secret.version,
        "metadata": {}, "createdAt": time, "updatedAt": time,
    })
}

/// `key` is an id or a name, or empty for the collection.
pub(super) async fn serve(platform: &Platform, call: &Call, key: &str) -> Result<Answer, Refusal> {
    let change: Option<Change> =
        if call.method() == "POST" { Some(read_json(call).await?) } else { None };
    if change.as_ref().is_some_and(|change| change.value.is_empty()) {
        return Err(invalid("value must not be empty"));
    }
    let mut all = lock(&platform.secrets.0);
    if key.is_empty() {
        let Some(change) = change else {
            let views =
                all.iter().map(|(name, it)| ((it.created_at, it.id.clone()), view(name, it)));
            return Ok(Paging::parse(call, true)?.answer(views));
        };
        let name = change.name.ok_or_else(|| invalid("name is required"))?.to_lowercase();
        if all.contains_key(&name) {
            return Err(Refusal::new(409, "a secret of that name exists"));
        }
        let secret =
            Secret { id: format!("sec_{}", random_name(20)), version: 1, created_at: Utc::now() };
        return Ok(Answer::json(201, &view(&name.clone(), all.entry(name).or_insert(secret))));
    }
    let found = all.iter_mut().find(|(name, it)| it.id == key || name.eq_ignore_ascii_case(key));
    let (name, secret) = found.ok_or_else(|| Refusal::new(404, "secret not found"))?;
    secret.version += u32::from(change.is_some());
    let (answer, name) = (Answer::json(200, &view(name, secret)), name.clone());
    if call.method() == "DELETE" {
        all.remove(&name);
        return Ok(Answer::empty(204));
    }
    Ok(answer)
}
