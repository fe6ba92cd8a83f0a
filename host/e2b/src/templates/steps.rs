//! A recipe in E2B's terms.

use std::collections::BTreeMap;

use sandplug_sandbox::templates::{Base, Bundle, CopyStep, Login, Recipe, Step, expand};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::http::without_nulls;

/// Holds a template's variables. E2B's own step can't refer to an earlier one, its `PATH` is lost
/// to the profile, and no command gets it. Each step's login shell reads this; so does `wrapper.sh`.
const VARIABLES_FILE: &str = "/etc/profile.d/zz-sandplug.sh";

/// One of E2B's steps.
pub(super) struct BuildStep {
    /// Which of the recipe's it is for.
    index: Option<usize>,
    kind: &'static str,
    args: Value,
}

pub(super) fn translate(recipe: &Recipe, bundles: &BTreeMap<usize, Bundle>) -> Vec<BuildStep> {
    // A base may have left off anywhere.
    let mut steps =
        Vec::from([("USER", "user"), ("WORKDIR", "/home/user")].map(|(kind, word)| BuildStep {
            index: None,
            kind,
            args: json!([word]),
        }));
    for (index, step) in recipe.steps().iter().enumerate() {
        let mut push = |kind, args| steps.push(BuildStep { index: Some(index), kind, args });
        match step {
            Step::Copy(it) => {
                let is_single = bundles.get(&index).is_some_and(Bundle::is_single);
                push("RUN", json!([make_destination(it, is_single), "root"]));
                let mode = it.mode.map(|mode| format!("{mode:04o}")).unwrap_or_default();
                push("COPY", json!([it.source, it.destination, it.owner, mode]));
            }
            Step::Run(script) => push("RUN", json!([script])),
            Step::Env(name, value) => match export(name, value) {
                Some(line) => {
                    let script = format!(r"printf '%s\n' {} >> {VARIABLES_FILE}", quote(&line));
                    push("RUN", json!([script, "root"]));
                }
                None => push("ENV", json!([name, value])),
            },
            Step::User(name) => push("USER", json!([name])),
            Step::Workdir(path) => push("WORKDIR", json!([path.as_str()])),
            _ => unreachable!("`Recipe::check` refuses a step that this provider lacks"),
        }
    }
    steps
}

/// A script that makes a copy's missing folders for its owner. E2B would make them root's.
fn make_destination(copy: &CopyStep, is_single: bool) -> String {
    let CopyStep { destination, owner, .. } = copy;
    let parent = destination.rsplit_once('/').filter(|_| is_single).map(|(parent, _)| parent);
    let folder = quote(parent.unwrap_or(destination).trim_end_matches('/'));
    let owner =
        quote(&if owner.contains(':') { owner.clone() } else { format!("{owner}:{owner}") });
    format!(
        r#"new() {{ [ -e "$1/" ] || {{ new "${{1%/*}}" && /bin/mkdir "$1" && /bin/chown {owner} "$1"; }}; }}; new {folder}"#
    )
}

/// The line of shell that sets a variable, and expands nothing but others. None if bash can't set it.
fn export(name: &str, value: &str) -> Option<String> {
    // A value has no control characters, so these can stand for the `$` and `"` that are syntax.
    const DOLLAR: char = '\u{1}';
    const QUOTE: char = '\u{2}';
    let is_name = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    let marked = expand(value, |other, default| {
        let default = default.unwrap_or_default();
        let reference = format!("{DOLLAR}{{{other}:-{QUOTE}{default}{QUOTE}}}");
        Some(if is_name(other) { reference } else { default.into() })
    })?;
    let escape = |text: String, special| text.replace(special, &format!(r"\{special}"));
    let text = ['\\', '"', '`', '$'].into_iter().fold(marked, escape);
    let text = text.replace(DOLLAR, "$").replace(QUOTE, "\"");
    let is_read_only =
        ["BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID"].contains(&name);
    (is_name(name) && !is_read_only).then(|| format!(r#"export {name}="{text}""#))
}

fn quote(text: &str) -> String {
    // It fails only on a NUL, which no recipe has.
    shlex::try_quote(text).unwrap_or_default().into()
}

/// `hashes` has the files' hash of each copy, by its index in the recipe.
pub(super) fn body(
    recipe: &Recipe,
    steps: &[BuildStep],
    hashes: &BTreeMap<usize, String>,
) -> Value {
    let force = recipe.skip_cache;
    let steps = steps.iter().map(|BuildStep { index, kind, args }| {
        let hash = index.filter(|_| *kind == "COPY").and_then(|index| hashes.get(&index));
        without_nulls(json!({ "type": kind, "args": args, "force": force, "filesHash": hash }))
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
        "steps": steps.collect::<Vec<_>>(),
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
pub(super) fn name_of(recipe: &Recipe, steps: &[BuildStep], step: Option<&str>) -> String {
    match step.and_then(|step| steps.get(step.parse::<usize>().ok()?.checked_sub(1)?)?.index) {
        Some(index) => recipe.name_of(index),
        None if step == Some("finalize") => "its start or ready command".into(),
        None => "its base image or template".into(),
    }
}
