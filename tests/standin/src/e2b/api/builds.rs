//! Builds, whose steps really run.

use std::sync::{Arc, Mutex, OnceLock};

use sandplug_sandbox::{
    HostFolder,
    templates::{Recipe, expand},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{catalogue::Entry, invalid, read_json};
use crate::{
    e2b::{
        Platform, Refusal,
        envd::ROOT_MARK,
        templates::{Name, Template},
        timestamp,
    },
    server::{Answer, Call, lock, scheme},
};

const PAGE: usize = 100;
const PROFILE_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// An image under this needs a login, whose password is `sesame`.
const PRIVATE_REGISTRY: &str = "private.invalid/";

pub(super) struct Build {
    pub(super) id: String,
    tags: Vec<String>,
    log: Mutex<Vec<String>>,
    /// The image, or the step and the reason.
    outcome: OnceLock<Result<String, (String, String)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BuildRequest {
    from_image: Option<String>,
    from_template: Option<String>,
    from_image_registry: Option<Value>,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    steps: Vec<Step>,
    start_cmd: Option<String>,
    ready_cmd: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    r#type: String,
    args: Vec<String>,
    files_hash: Option<String>,
}

impl Build {
    pub(super) const NONE: &str = "00000000-0000-4000-8000-000000000000";

    pub(super) fn new(tags: Vec<String>) -> Arc<Self> {
        let id = format!("{:08x}-0000-4000-8000-000000000000", fastrand::u32(1..));
        Arc::new(Self { id, tags, log: Mutex::default(), outcome: OnceLock::new() })
    }

    pub(super) fn image(&self) -> Option<String> {
        self.outcome.get()?.clone().ok()
    }

    pub(super) fn status(&self) -> &'static str {
        self.outcome
            .get()
            .map_or("building", |outcome| if outcome.is_ok() { "ready" } else { "error" })
    }

    pub(super) fn view(&self, entry: &Entry) -> Value {
        let time = timestamp(entry.created_at);
        json!({
            "buildID": self.id, "status": self.status(), "tags": self.tags,
            "createdAt": time, "updatedAt": time, "cpuCount": 2, "memoryMB": 512,
        })
    }

    fn entries(&self, offset: usize) -> Vec<Value> {
        let entry = |line| json!({ "timestamp": timestamp(chrono::Utc::now()), "level": "info", "message": line });
        lock(&self.log).iter().skip(offset).take(PAGE).map(entry).collect()
    }
}

/// The storage behind a signed URL, which must not be sent the API key.
pub(super) async fn receive(
    platform: &Platform,
    call: &Call,
    hash: &str,
) -> Result<Answer, Refusal> {
    let is_signed =
        call.query("signature").is_some() && call.header("x-storage-class") == Some("standard");
    if !is_signed || call.header("x-api-key").is_some() || call.header("content-length").is_none() {
        return Err(Refusal::new(403, "the request does not match its signature"));
    }
    let archive = call.read_body().await.map_err(invalid)?;
    lock(&platform.catalogue.uploads).insert(hash.into(), archive);
    Ok(Answer::empty(200))
}

pub(super) async fn serve(
    platform: &Arc<Platform>,
    entry: &Arc<Entry>,
    call: &Call,
    route: &str,
    key: &str,
) -> Result<Answer, Refusal> {
    if route == "/files/{hash}" {
        let url = format!(
            "{}://{}/uploads/{key}?signature=1",
            scheme(platform.tls.as_ref()),
            call.authority()
        );
        let present = lock(&platform.catalogue.uploads).contains_key(key);
        return Ok(Answer::json(
            201,
            &json!({ "present": present, "url": url, "headers": { "x-storage-class": "standard" } }),
        ));
    }
    let build = lock(&entry.builds)
        .iter()
        .find(|it| it.id == key)
        .cloned()
        .ok_or_else(|| Refusal::new(404, "build not found"))?;
    let answer = match route {
        "/builds/{build}/logs" => json!({ "logs": build.entries(0) }),
        "/builds/{build}/status" => {
            // Before the log, so that a build which has ended has all of it.
            let (status, failed) =
                (build.status(), build.outcome.get().and_then(|it| it.as_ref().err()));
            let answer = json!({
                "templateID": entry.template.id, "buildID": build.id, "status": status, "logs": [],
                "logEntries": build.entries(call.parsed("logsOffset").map_err(invalid)?.unwrap_or(0)),
                "reason": failed.map(|(step, message)| json!({ "step": step, "message": message })),
            });
            crate::e2b::without(answer, Value::is_null)
        }
        _ => {
            let (start, platform, entry) =
                (read_json(call).await?, Arc::clone(platform), Arc::clone(entry));
            tokio::spawn(async move {
                let outcome = run(&platform, &build, start).await;
                if outcome.is_ok() {
                    lock(&entry.tags)
                        .extend(build.tags.iter().map(|tag| (tag.clone(), Arc::clone(&build))));
                }
                build.outcome.set(outcome)
            });
            return Ok(Answer::empty(202));
        }
    };
    Ok(Answer::json(200, &answer))
}

async fn run(
    platform: &Platform,
    build: &Build,
    mut start: BuildRequest,
) -> Result<String, (String, String)> {
    let from = base(platform, &start).map_err(|reason| ("base".into(), reason.into()))?;
    let context = tempfile::tempdir().map_err(|error| ("base".into(), error.to_string()))?;
    // Like a Dockerfile, it starts as root.
    let (mut recipe, mut numbers) = (Recipe::from_template("base").user("root"), vec![1]);
    let mut user = "root";
    for (number, step) in (1..).zip(&start.steps) {
        if let ("USER", [name]) = (step.r#type.as_str(), step.args.as_slice()) {
            user = name;
        }
        recipe = add(platform, recipe, step, context.path(), number, user)
            .map_err(|reason| (number.to_string(), reason))?;
        numbers.resize(recipe.steps().len(), number);
    }
    let mark = if user == "root" { "mkdir -p" } else { "rm -rf" };
    recipe = recipe.run(format!("/bin/{mark} {ROOT_MARK}"));
    (start.start_cmd, start.ready_cmd) =
        [start.start_cmd, start.ready_cmd].map(|it| it.as_deref().map(in_login_shell)).into();
    recipe.context = HostFolder::open(context.path(), 0).ok();
    (recipe.start, recipe.ready, recipe.skip_cache) =
        (start.start_cmd, start.ready_cmd, start.force);

    let log = |text: &str| lock(&build.log).extend(text.lines().map(String::from));
    platform.machines.build(recipe, from, &log).await.map_err(|failure| {
        let reason = failure.message().lines().next().unwrap_or_default();
        let local = reason
            .split_once("step ")
            .and_then(|(_, rest)| rest.split('/').next()?.parse::<usize>().ok());
        let step = local
            .and_then(|local| numbers.get(local - 1))
            .map_or("finalize".into(), usize::to_string);
        (step, reason.rsplit("): ").next().unwrap_or(reason).into())
    })
}

fn base(platform: &Platform, start: &BuildRequest) -> Result<Option<String>, &'static str> {
    let has_password = start
        .from_image_registry
        .as_ref()
        .is_some_and(|it| it.get("password").is_some_and(|it| it == "sesame"));
    match (
        &start.from_image,
        start.from_template.as_deref().and_then(|name| Name::parse(name).ok()),
    ) {
        (Some(image), None) if image.starts_with(PRIVATE_REGISTRY) && !has_password => {
            Err("the registry refused the login")
        }
        (Some(_), None) => Ok(None),
        (None, Some(name)) if Template::public(&name).is_some() => Ok(None),
        (None, Some(name)) => platform
            .catalogue
            .image(&name)
            .map(|(_, image)| Some(image))
            .ok_or("base template not found"),
        _ => Err("give fromImage or fromTemplate"),
    }
}

fn add(
    platform: &Platform,
    recipe: Recipe,
    step: &Step,
    context: &std::path::Path,
    number: usize,
    user: &str,
) -> Result<Recipe, String> {
    Ok(match (step.r#type.as_str(), step.args.as_slice()) {
        // All users have the same rights here.
        ("RUN", [script]) => recipe.run(in_login_shell(script)),
        ("RUN", [script, own]) => recipe.user(own).run(in_login_shell(script)).user(user),
        ("ENV", pairs) => pairs.as_chunks().0.iter().fold(recipe, |recipe, [name, value]| {
            // By a root shell that has no earlier step's variables.
            let known = [("PATH", PROFILE_PATH), ("HOME", "/root")];
            let value = expand(value, |name, default| {
                let value = known.iter().find(|it| it.0 == name).map(|it| it.1);
                Some(value.or(default).unwrap_or_default().into())
            });
            recipe.env(name, value.unwrap_or_default())
        }),
        ("USER", [name]) => recipe.user(name),
        ("WORKDIR", [path]) => recipe.workdir(path),
        ("COPY", [source, destination, _, mode]) => {
            let archive = step
                .files_hash
                .as_ref()
                .and_then(|hash| lock(&platform.catalogue.uploads).get(hash).cloned());
            let archive = archive.ok_or("its files were not uploaded")?;
            let unpacked = tar::Archive::new(flate2::read::GzDecoder::new(&*archive))
                .unpack(context.join(number.to_string()));
            unpacked.map_err(|error| error.to_string())?;
            let mode = u32::from_str_radix(mode, 8).ok();
            // A new folder is root's. With one uid, the nearest to that is one that can't be written.
            let folder = quote(destination);
            recipe
                .run(format!("[ -e {folder} ] || : > /etc/standin-new"))
                .copy_as(format!("{number}/{source}"), destination, "user", mode)
                .run(format!(
                    "! /bin/rm /etc/standin-new 2>/dev/null || [ ! -d {folder} ] || /bin/chmod a-w {folder}"
                ))
        }
        _ => return Err("the step is malformed".into()),
    })
}

/// Debian's profile sets the `PATH` anew.
fn in_login_shell(script: &str) -> String {
    format!("PATH={PROFILE_PATH} exec /bin/bash -l -c {}", quote(script))
}

fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into()
}
