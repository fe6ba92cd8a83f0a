//! Checking tool input and settings against schemas that the plugin supplied.
//!
//! A few lines of schema can take for ever to evaluate, or overflow the stack,
//! through references that fan out or chain. So each is measured first.

use std::collections::HashMap;

use jsonschema::{Draft, PatternOptions, Validator};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::normalising::normalise;
use crate::{Manifest, json};

/// Subschemas in all of a plugin's tools, with every reference expanded.
const MAX_EXPANDED: usize = 100_000;
const MAX_PATTERNS: usize = 512;
/// How often a mistake may be found again, by different ways through the schema, to describe it.
const MAX_EXPLAINED: u64 = 4096;
const MAX_DEPTH: usize = 48;
/// Subschemas nested in one another that all apply to the same value.
const MAX_IN_PLACE: usize = 12;

/// The schemas of a plugin's inputs.
pub(crate) struct Schemas {
    tools: HashMap<String, Schema>,
    pub(crate) settings: Option<Schema>,
}

pub(crate) struct Schema {
    source: Value,
    validator: Validator,
    /// How many references lead back into themselves.
    recursions: u64,
}

impl Schemas {
    pub(crate) fn compile(manifest: &Manifest) -> Result<Self, String> {
        let patterns =
            || PatternOptions::fancy_regex().backtrack_limit(100_000).size_limit(1 << 20);
        let options = jsonschema::options()
            .with_draft(Draft::Draft202012)
            .with_pattern_options(patterns())
            .offline();
        let mut cost = Cost::default();
        let mut compile = |schema| {
            let mut walk =
                Walk { root: schema, followed: vec!["#"], recursions: 0, cost: &mut cost };
            walk.visit(schema, 0, 0)?;
            let validator =
                options.build(schema).map_err(|error| format!("{:.300}", error.to_string()))?;
            Ok::<_, String>(Schema {
                source: Value::clone(schema),
                validator,
                recursions: walk.recursions,
            })
        };
        let compiled = manifest.tools.iter().map(|tool| match compile(&tool.input_schema) {
            Ok(schema) => Ok((tool.name.clone(), schema)),
            Err(reason) => Err(format!("the input schema of `{}` is invalid: {reason}", tool.name)),
        });
        let tools = compiled.collect::<Result<_, _>>()?;
        let settings = manifest.settings_schema.as_ref().map(compile).transpose();
        let settings =
            settings.map_err(|reason| format!("its settings schema is invalid: {reason}"))?;
        Ok(Self { tools, settings })
    }

    pub(crate) fn of(&self, tool: &str) -> Option<&Schema> {
        self.tools.get(tool)
    }
}

impl Schema {
    /// Rewrites what has one plain meaning, checks the outcome, and returns it as text.
    pub(crate) fn admit(&self, input: &mut Value) -> Result<String, String> {
        let measure = |text: &str| json::check_size(text).map_err(|excess| format!("it {excess}"));
        let mut text = input.to_string();
        let mut depth = measure(&text)?;
        if normalise(&self.source, input) {
            text = input.to_string();
            depth = measure(&text)?;
        }
        self.check(input, depth).map(|()| text)
    }

    /// Says where the input is wrong, without repeating its values: they may be secret or huge.
    fn check(&self, input: &Value, depth: u32) -> Result<(), String> {
        if self.validator.is_valid(input) {
            return Ok(());
        }
        // The verdict remembers what it has seen, but the explanation tries every way again.
        if self.recursions.saturating_pow(depth) > MAX_EXPLAINED {
            return Err("it does not fit the schema, and is nested too deeply to say where".into());
        }
        self.validator.validate(input).map_err(|error| {
            let place = match error.instance_path().as_str().strip_prefix('/') {
                Some(path) => format!("`{path}`"),
                None => "the input".into(),
            };
            let reason = error.masked_with(&place).to_string();
            let at = if reason.contains(&place) || error.instance_path().as_str().is_empty() {
                String::new()
            } else {
                format!("in {place}, ")
            };
            format!("{at:.200}{reason:.500}")
        })
    }
}

#[derive(Default)]
struct Cost {
    subschemas: usize,
    patterns: usize,
}

struct Walk<'a> {
    root: &'a Value,
    /// The references being expanded. Meeting one again is recursion, which the input ends.
    followed: Vec<&'a str>,
    recursions: u64,
    cost: &'a mut Cost,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, schema: &'a Value, depth: usize, in_place: usize) -> Result<(), String> {
        self.cost.subschemas += 1;
        if self.cost.subschemas > MAX_EXPANDED || self.cost.patterns > MAX_PATTERNS {
            return Err("with its references expanded, it is too large".into());
        }
        if depth > MAX_DEPTH || in_place > MAX_IN_PLACE {
            return Err("with its references expanded, it is nested too deeply".into());
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let (by_name, same_value) = match keyword.as_str() {
                "$ref" => {
                    self.follow(value.as_str().unwrap_or_default(), depth, in_place)?;
                    continue;
                }
                "$id" | "$schema" if depth == 0 => continue,
                "$id" | "$schema" | "$dynamicRef" | "$recursiveRef" => {
                    return Err(format!("`{keyword}` is not supported there"));
                }
                "pattern" => {
                    self.cost.patterns += 1;
                    continue;
                }
                "patternProperties" => {
                    self.cost.patterns += value.as_object().map_or(0, serde_json::Map::len);
                    (true, false)
                }
                "properties" => (true, false),
                "dependentSchemas" | "dependencies" => (true, true),
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => (false, true),
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames" => (false, false),
                _ => continue,
            };
            let subschemas: Vec<_> = match value {
                Value::Object(named) if by_name => named.values().collect(),
                Value::Array(listed) => listed.iter().collect(),
                single => vec![single],
            };
            for subschema in subschemas {
                self.visit(subschema, depth + 1, if same_value { in_place + 1 } else { 0 })?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, reference: &'a str, depth: usize, in_place: usize) -> Result<(), String> {
        if self.followed.contains(&reference) {
            self.recursions += 1;
            return Ok(());
        }
        let pointer = percent_decode_str(reference).decode_utf8_lossy();
        let target = match pointer.split('/').collect::<Vec<_>>()[..] {
            ["#", "$defs" | "definitions", _] => self.root.pointer(pointer.trim_start_matches('#')),
            _ => None,
        };
        let target = target.filter(|_| reference.starts_with('#')).ok_or_else(|| {
            format!(
                "`$ref` can name only `#` or an entry of its own `$defs`, not `{reference:.100}`"
            )
        })?;
        self.followed.push(reference);
        self.visit(target, depth + 1, in_place + 1)?;
        self.followed.pop();
        Ok(())
    }
}
