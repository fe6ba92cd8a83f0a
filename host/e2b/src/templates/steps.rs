//! A recipe in E2B's terms.

use std::collections::BTreeMap;

use sandplug_sandbox::templates::{Base, Login, Recipe, Step};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::api::wire::without_nulls;

/// Comes before the recipe's steps, since a base may have left off anywhere.
const OPENING: [(&str, &str); 2] = [("USER", "user"), ("WORKDIR", "/home/user")];

/// `hashes` has the files' hash of each copy, by its index.
pub(super) fn body(recipe: &Recipe, hashes: &BTreeMap<usize, String>) -> Value {
    let force = recipe.skip_cache;
    let opening =
        OPENING.map(|(kind, word)| json!({ "type": kind, "args": [word], "force": force }));
    let steps = recipe.steps().iter().enumerate().map(|(index, step)| {
        let (kind, args) = match step {
            Step::Copy(it) => {
                let mode = it.mode.map(|mode| format!("{mode:04o}")).unwrap_or_default();
                ("COPY", json!([it.source, it.destination, it.owner, mode]))
            }
            Step::Run(script) => ("RUN", json!([script])),
            Step::Env(name, value) => ("ENV", json!([name, value])),
            Step::User(name) => ("USER", json!([name])),
            Step::Workdir(path) => ("WORKDIR", json!([path.as_str()])),
            _ => unreachable!("`Recipe::check` refuses a step that this provider lacks"),
        };
        without_nulls(
            json!({ "type": kind, "args": args, "force": force, "filesHash": hashes.get(&index) }),
        )
    });
    let (template, image, registry) = match &recipe.base {
        Base::Image(image, login) => {
            (None, Some(image), login.as_ref().map(|it| registry(image, it)))
        }
        Base::Template(name) => (Some(name), None, None),
        _ => (None, None, None),
    };
    without_nulls(json!({
        "fromTemplate": template,
        "fromImage": image,
        "fromImageRegistry": registry,
        "force": force,
        "steps": opening.into_iter().chain(steps).collect::<Vec<_>>(),
        "startCmd": recipe.start,
        "readyCmd": recipe.ready,
    }))
}

fn registry(image: &str, Login { username, password, .. }: &Login) -> Value {
    let (host, password) = (image.split('/').next().unwrap_or_default(), password.expose_secret());
    let region = host.strip_suffix(".amazonaws.com").and_then(|host| host.split_once(".dkr.ecr."));
    match (username.as_str(), region) {
        ("_json_key", _) => json!({ "type": "gcp", "serviceAccountJson": password }),
        // As `AWS`, the password is a registry token and not a key.
        (key, Some((_, region))) if key != "AWS" => {
            json!({ "type": "aws", "awsAccessKeyId": key, "awsSecretAccessKey": password, "awsRegion": region })
        }
        _ => json!({ "type": "registry", "username": username, "password": password }),
    }
}

/// E2B calls a step `base`, `finalize`, or by its number from 1.
pub(super) fn name_of(recipe: &Recipe, step: Option<&str>) -> String {
    let index = step.and_then(|step| step.parse::<usize>().ok()?.checked_sub(OPENING.len() + 1));
    match index.filter(|index| *index < recipe.steps().len()) {
        Some(index) => recipe.name_of(index),
        None if step == Some("finalize") => "its start".into(),
        None => "its base".into(),
    }
}
