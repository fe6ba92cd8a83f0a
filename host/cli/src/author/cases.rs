//! A project's `tests.json`, and what it takes for a call to pass.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use sandplug::sandbox::Failure;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{
    exit::{Result, Stop},
    run::input,
};

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    version: u32,
    cases: Vec<Case>,
}

/// Calls on one fresh instance.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub(super) name: String,
    /// Relative to the project.
    #[serde(default)]
    pub(super) folders: BTreeMap<String, PathBuf>,
    #[serde(default)]
    pub(super) settings: BTreeMap<String, Value>,
    /// Relative to the project. It is replayed, in place of a run in a sandbox.
    pub(super) recording: Option<PathBuf>,
    #[serde(default)]
    pub(super) calls: Vec<Call>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    pub(super) tool: String,
    #[serde(default = "no_input")]
    pub(super) input: Value,
    #[serde(default, deserialize_with = "even_null")]
    result: Option<Value>,
    /// A code.
    error: Option<String>,
}

fn no_input() -> Value {
    Value::Object(serde_json::Map::new())
}

fn even_null<'de, D: Deserializer<'de>>(value: D) -> std::result::Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

pub(super) async fn read(file: &Path) -> Result<Vec<Case>> {
    let Cases { version, cases } = input::read_file(file).await?;
    let unfit = |reason: String| Err(Stop::usage(format!("{}: {reason}", file.display())));
    if version != VERSION {
        return unfit(format!("this `sandplug` reads version {VERSION} only; upgrade it"));
    }
    for Case { name, calls, recording, .. } in &cases {
        if calls.is_empty() && recording.is_none() {
            return unfit(format!("`{name}` makes no call, so it tests nothing; add `calls`"));
        }
        if calls.iter().any(|call| call.result.is_some() && call.error.is_some()) {
            return unfit(format!(
                "a call of `{name}` expects both a result and an error; remove one of them"
            ));
        }
    }
    Ok(cases)
}

impl Call {
    /// What is wrong with its outcome, if anything.
    pub(super) fn fault(&self, outcome: std::result::Result<Value, Failure>) -> Option<String> {
        match (outcome, &self.error) {
            (Ok(result), None) => difference("the result", self.result.as_ref()?, Some(&result)),
            (Ok(result), Some(code)) => Some(format!(
                "expected the error `{code}`, but it returned {:.500}",
                result.to_string()
            )),
            (Err(error), Some(code)) if error.code() == code => None,
            (Err(error), _) => {
                Some(format!("it failed with `{}`: {}", error.code(), error.message()))
            }
        }
    }

    /// Why a recorded call is not this one, if it is not.
    pub(super) fn fault_in_recorded(&self, tool: &str, input: &Value) -> Option<String> {
        let fault = if tool == self.tool {
            difference("the recorded input", &self.input, Some(input))?
        } else {
            format!("the case calls `{}` here", self.tool)
        };
        Some(format!("{fault}; record it again"))
    }
}

/// The first place where `actual` is not as expected. An object may have further fields.
fn difference(place: &str, expected: &Value, actual: Option<&Value>) -> Option<String> {
    match (expected, actual) {
        (Value::Object(fields), Some(Value::Object(actual))) => {
            fields.iter().find_map(|(name, field)| {
                difference(&format!("`{name}` of {place}"), field, actual.get(name))
            })
        }
        (Value::Array(items), Some(Value::Array(actual))) if items.len() == actual.len() => {
            let mut pairs = items.iter().zip(actual).enumerate();
            pairs.find_map(|(index, (item, actual))| {
                difference(&format!("item {index} of {place}"), item, Some(actual))
            })
        }
        // Languages differ on whether a whole number is written with a fraction.
        (Value::Number(a), Some(Value::Number(b)))
            if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() =>
        {
            None
        }
        (_, Some(actual)) if actual == expected => None,
        (_, Some(actual)) => {
            Some(format!("{place} is {:.500}, not {expected}", actual.to_string()))
        }
        (_, None) => Some(format!("{place} is missing")),
    }
}
