//! What a sandbox can start from: two public templates, and snapshots, which are templates too.

use std::{collections::BTreeMap, sync::Mutex};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{Refusal, random_name, sandbox::Size};
use crate::server::lock;

/// The project's name, which comes before those of its templates.
const NAMESPACE: &str = "stand-in";
pub(super) const DEFAULT_TAG: &str = "default";

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Template {
    pub(super) id: String,
    pub(super) alias: Option<String>,
}

impl Template {
    pub(super) fn public(name: &Name) -> Option<Self> {
        let base = Self { id: "b4se0standin0templat".into(), alias: Some("base".into()) };
        [base, Self::interpreter()].into_iter().find(|template| template.is_named(name))
    }

    pub(super) fn interpreter() -> Self {
        Self { id: "c0de0standin0templat".into(), alias: Some("code-interpreter-v1".into()) }
    }

    pub(super) fn new(alias: Option<String>) -> Self {
        Self { id: random_name(20), alias }
    }

    pub(super) fn answers_to(&self, text: &str) -> bool {
        Name::parse(text).is_ok_and(|name| self.is_named(&name))
    }

    pub(super) fn is_named(&self, name: &Name) -> bool {
        !name.is_foreign && (self.id == name.word || self.alias.as_ref() == Some(&name.word))
    }
}

/// `[project/]word[:tag]`, where the word is an alias or an id.
pub(super) struct Name {
    pub(super) is_foreign: bool,
    pub(super) word: String,
    pub(super) tag: Option<String>,
}

impl Name {
    pub(super) fn parse(text: &str) -> Result<Self, Refusal> {
        let lower = text.trim().to_lowercase();
        let (rest, tag) = lower.split_once(':').map_or((&*lower, None), |it| (it.0, Some(it.1)));
        let (project, word) = rest.split_once('/').unwrap_or((NAMESPACE, rest));
        let is_fit = |part: &str, marks: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        if !is_fit(project, "-_") || !is_fit(word, "-_") || tag.is_some_and(|it| !is_fit(it, "-_."))
        {
            return Err(Refusal::new(400, format!("Invalid name: {text}")));
        }
        Ok(Self { is_foreign: project != NAMESPACE, word: word.into(), tag: tag.map(Into::into) })
    }

    pub(super) fn tag_or_default(&self) -> &str {
        self.tag.as_deref().unwrap_or(DEFAULT_TAG)
    }

    pub(super) fn not_found(&self) -> Refusal {
        Refusal::new(404, format!("template '{}' not found", self.word))
    }
}

/// One tag of a template that was made from a sandbox.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub(super) template: Template,
    pub(super) tag: String,
    pub(super) source_id: String,
    pub(super) created_at: DateTime<Utc>,
    /// The local snapshot.
    pub(super) image: String,
    pub(super) size: Size,
    /// They live in envd's memory, so a snapshot of the filesystem has none.
    pub(super) env_vars: BTreeMap<String, String>,
}

impl Snapshot {
    pub(super) fn view(&self) -> Value {
        let name = self.template.alias.as_ref().map(|alias| format!("{NAMESPACE}/{alias}"));
        let id = format!("{}:{}", name.as_ref().unwrap_or(&self.template.id), self.tag);
        json!({ "snapshotID": id, "names": name.as_slice() })
    }
}

#[derive(Default)]
pub(super) struct Snapshots(Mutex<Vec<Snapshot>>);

impl Snapshots {
    pub(super) fn all(&self) -> Vec<Snapshot> {
        lock(&self.0).clone()
    }

    pub(super) fn find(&self, name: &Name) -> Option<Snapshot> {
        let is_meant =
            |it: &&Snapshot| it.template.is_named(name) && it.tag == name.tag_or_default();
        lock(&self.0).iter().find(is_meant).cloned()
    }

    /// A name in use joins that template, and takes over its tag. Returns what it displaced.
    pub(super) fn add(&self, snapshot: &mut Snapshot) -> Option<Snapshot> {
        let mut all = lock(&self.0);
        let alias = snapshot.template.alias.as_ref();
        if let Some(kin) = all.iter().find(|it| alias.is_some_and(|a| it.template.answers_to(a))) {
            snapshot.template = kin.template.clone();
        }
        let is_same =
            |it: &mut Snapshot| it.template == snapshot.template && it.tag == snapshot.tag;
        let displaced = all.extract_if(.., is_same).next();
        all.push(snapshot.clone());
        displaced
    }

    /// Removes the whole template, whatever tag the name has.
    pub(super) fn remove(&self, name: &Name) -> Vec<Snapshot> {
        lock(&self.0).extract_if(.., |it| it.template.is_named(name)).collect()
    }
}
