//! The project's secrets, and those of each sandbox. Values are dropped, and no variable is set.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
    time::SystemTime,
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    daytona::{
        Platform, Refusal,
        sandbox::Sandbox,
        wire::{Outcome, body, ok, page},
    },
    server::{Answer, Call, lock, timestamp},
};

#[derive(Default)]
pub(in crate::daytona) struct Secrets {
    views: Mutex<BTreeMap<String, Value>>,
    /// By sandbox: a revision, and names.
    attached: Mutex<HashMap<String, (u64, Vec<String>)>>,
}

#[derive(Deserialize)]
struct Change {
    value: String,
    allowed_domains: Vec<String>,
}

#[derive(Deserialize)]
struct Wanted {
    secrets: Vec<Value>,
}

impl Secrets {
    /// Each is a name, or an object with one.
    pub(super) fn names(&self, wanted: &[Value]) -> Outcome<Vec<String>> {
        let name = |it: &Value| it.get("name").unwrap_or(it).as_str().map(String::from);
        let known = |it| name(it).filter(|name| lock(&self.views).contains_key(name));
        wanted.iter().map(|it| known(it).ok_or_else(|| Refusal::missing("secret"))).collect()
    }

    pub(super) fn attach(&self, sandbox: &str, names: Vec<String>) {
        let mut all = lock(&self.attached);
        let entry = all.entry(sandbox.into()).or_default();
        *entry = (entry.0 + 1, names);
    }
}

pub(super) async fn serve(platform: &Platform, call: &Call, name: &str) -> Outcome {
    let views = &platform.secrets.views;
    match call.method() {
        _ if name.is_empty() => page(call, "secrets", lock(views).values().cloned().collect()),
        "PUT" => {
            let (Change { value, allowed_domains }, time) =
                (body(call).await?, timestamp(SystemTime::now()));
            if value.is_empty() || allowed_domains.is_empty() {
                return Err(Refusal::bad("value and allowed_domains must not be empty"));
            }
            let view = json!({ "id": name, "name": name, "allowed_domains": allowed_domains, "created_at": time, "updated_at": time });
            lock(views).insert(name.into(), view.clone());
            ok(view)
        }
        "DELETE" => lock(views)
            .remove(name)
            .map(|_| Answer::empty(204))
            .ok_or_else(|| Refusal::missing("secret")),
        _ => ok(lock(views).get(name).cloned().ok_or_else(|| Refusal::missing("secret"))?),
    }
}

pub(super) async fn attached(sandbox: &Sandbox, call: &Call) -> Outcome {
    let secrets = &sandbox.platform.secrets;
    let current = || lock(&secrets.attached).get(&sandbox.id).cloned().unwrap_or_default();
    if call.method() == "PUT" {
        match call.header("if-match") {
            None => return Err(Refusal::new(428, "PRECONDITION_REQUIRED", "If-Match is required")),
            Some(tag) if tag != format!("\"{}\"", current().0) => {
                return Err(Refusal::new(412, "PRECONDITION_FAILED", "stale"));
            }
            Some(_) => {
                secrets.attach(&sandbox.id, secrets.names(&body::<Wanted>(call).await?.secrets)?);
            }
        }
    }
    let (revision, names) = current();
    let view = json!({ "secrets": names, "desired_revision": revision, "applied_revision": revision, "status": "applied" });
    Ok(Answer::json(200, &view).header("etag", format!("\"{revision}\"")))
}
