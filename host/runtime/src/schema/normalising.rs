//! Taking input as models write it, where it has one plain meaning.
//!
//! Only a value that the schema would refuse is changed, or a whole number that has a fraction.

use serde_json::{Map, Value};

use crate::json;

/// A value with more ways to fit than this is left as it is.
const MAX_SUBSCHEMAS: usize = 16;
/// Up to here, a float holds every whole number.
const MAX_EXACT: f64 = 9_007_199_254_740_992.0;
/// Parsed, a text takes many times its size.
const MAX_PARSED_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
const UNSET_WORDS: [&str; 4] = ["", "null", "none", "undefined"];

/// Returns whether it has changed anything.
pub(super) fn normalise(root: &Value, input: &mut Value) -> bool {
    let mut walk = Walk { root, room: MAX_PARSED_BYTES, has_changed: false };
    if let Some(choices) = Choices::of(root, root) {
        walk.visit(&choices, input, 0);
    }
    walk.has_changed
}

struct Walk<'a> {
    root: &'a Value,
    /// How much more text may be parsed.
    room: usize,
    has_changed: bool,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, choices: &Choices<'a>, value: &mut Value, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        if let Some(meant) = self.unquoted(choices, value) {
            (*value, self.has_changed) = (meant, true);
        }
        if let Some(meant) = as_integer(choices, value).or_else(|| as_map(choices, value)) {
            (*value, self.has_changed) = (meant, true);
        }
        match (choices.only(type_of(value)).or_else(|| choices.variant_for(value)), value) {
            (Some(schema), Value::Object(fields)) => self.visit_fields(schema, fields, depth),
            (Some(schema), Value::Array(items)) if schema.get("prefixItems").is_none() => {
                if let Some(choices) = schema.get("items").and_then(|it| Choices::of(self.root, it))
                {
                    for item in items {
                        self.visit(&choices, item, depth + 1);
                    }
                }
            }
            _ => {}
        }
    }

    fn visit_fields(&mut self, schema: &'a Value, fields: &mut Map<String, Value>, depth: usize) {
        let others = schema
            .get("additionalProperties")
            .filter(|_| schema.get("patternProperties").is_none());
        let required = schema.get("required").and_then(Value::as_array);
        fields.retain(|name, value| {
            let named = schema.get("properties").and_then(|properties| properties.get(name));
            let Some(choices) = named.or(others).and_then(|it| Choices::of(self.root, it)) else {
                return true;
            };
            self.visit(&choices, value, depth + 1);
            let is_unset = named.is_some()
                && choices.refuses_as_blank(value)
                && required.is_none_or(|required| required.iter().all(|it| it != name));
            self.has_changed |= is_unset;
            !is_unset
        });
    }

    /// `"5000"`, `"True"` or `"[1]"`, where no string is taken.
    fn unquoted(&mut self, choices: &Choices, value: &Value) -> Option<Value> {
        let text = value.as_str().filter(|_| !choices.takes("string"))?.trim();
        self.room = self.room.checked_sub(text.len())?;
        json::check_size(text).ok()?;
        let meant = match text {
            "True" => Value::Bool(true),
            "False" => Value::Bool(false),
            json => serde_json::from_str(json).ok()?,
        };
        choices.takes(type_of(&meant)).then_some(meant)
    }
}

/// JSON Schema takes `5000.0` for an integer, and most languages' parsers do not.
fn as_integer(choices: &Choices, value: &Value) -> Option<Value> {
    let number = value.as_f64().filter(|_| value.is_f64() && type_of(value) == "integer")?;
    #[expect(clippy::cast_possible_truncation, reason = "it is whole, and in range")]
    (choices.takes("integer") && !choices.takes("number")).then(|| (number as i64).into())
}

/// The list of `name` and `value` that a portable schema asks for in place of a map.
fn as_map(choices: &Choices, value: &Value) -> Option<Value> {
    let pairs = value.as_array().filter(|_| !choices.takes("array"))?;
    choices.only("object").filter(|schema| super::portable::is_map(schema))?;
    let entry = |pair: &Value| {
        let pair = pair.as_object().filter(|pair| pair.len() == 2)?;
        Some((pair.get("name")?.as_str()?.to_owned(), pair.get("value")?.clone()))
    };
    let map: Map<_, _> = pairs.iter().map(entry).collect::<Option<_>>()?;
    (map.len() == pairs.len()).then(|| map.into())
}

fn type_of(value: &Value) -> &'static str {
    let is_whole = |number: f64| number.fract() == 0.0 && number.abs() <= MAX_EXACT;
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(it) if !it.is_f64() || it.as_f64().is_some_and(is_whole) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The subschemas, of which a value has to fit one.
struct Choices<'a>(Vec<&'a Value>);

impl<'a> Choices<'a> {
    fn of(root: &'a Value, schema: &'a Value) -> Option<Self> {
        let (mut choices, mut unseen) = (Vec::new(), vec![schema]);
        for _ in 0..=MAX_SUBSCHEMAS {
            let Some(schema) = unseen.pop() else { return Some(Self(choices)) };
            let members = schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array);
            match (schema.get("type"), schema.get("$ref").and_then(Value::as_str), members) {
                (None, Some(target), _) => unseen.push(root.pointer(target.strip_prefix('#')?)?),
                (None, None, Some(members)) => unseen.extend(members.iter().take(MAX_SUBSCHEMAS)),
                _ => choices.push(schema),
            }
        }
        None
    }

    fn taking(&self, name: &'static str) -> impl Iterator<Item = &'a Value> {
        let is_it = move |it: &Value| it == name || (name == "integer" && it == "number");
        let takes = move |schema: &&Value| match schema.get("type") {
            Some(Value::Array(names)) => names.iter().any(is_it),
            name => name.is_none_or(is_it),
        };
        self.0.iter().copied().filter(takes)
    }

    fn takes(&self, name: &'static str) -> bool {
        self.taking(name).next().is_some()
    }

    fn only(&self, name: &'static str) -> Option<&'a Value> {
        let mut taking = self.taking(name);
        taking.next().filter(|_| taking.next().is_none())
    }

    /// Of several kinds of object, the one that has this value's fields and its tag.
    fn variant_for(&self, value: &Value) -> Option<&'a Value> {
        let fields = value.as_object()?;
        let fits = |schema: &&Value| {
            let takes = |(name, field): (&String, &Value)| {
                let property = schema.get("properties").and_then(|it| it.get(name));
                let only_choice = || property?.get("enum").filter(|it| it.get(1).is_none())?.get(0);
                property.is_some_and(|it| {
                    it.get("const").or_else(only_choice).is_none_or(|tag| tag == field)
                })
            };
            let mut required =
                schema.get("required").and_then(Value::as_array).into_iter().flatten();
            fields.iter().all(takes)
                && required.all(|name| name.as_str().is_some_and(|it| fields.contains_key(it)))
        };
        // One that names no fields may take the value as it is.
        let is_record = |schema: &Value| schema.get("properties").is_some();
        let mut fitting = self.taking("object").filter(|it| !is_record(it) || fits(it));
        fitting.next().filter(|it| is_record(it) && fitting.next().is_none())
    }

    /// Whether a value says "nothing", and can't be meant as it stands.
    fn refuses_as_blank(&self, value: &Value) -> bool {
        let is_blank = match value {
            Value::Null => true,
            Value::String(text) => UNSET_WORDS.iter().any(|it| it.eq_ignore_ascii_case(text)),
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty(),
            Value::Bool(_) | Value::Number(_) => false,
        };
        let refuses = |schema: &Value| {
            let shortest = schema.get("minLength").and_then(Value::as_u64).unwrap_or(0);
            let listed = schema.get("enum").and_then(Value::as_array);
            (value == "" && shortest > 0) || listed.is_some_and(|listed| !listed.contains(value))
        };
        is_blank && self.taking(type_of(value)).all(refuses)
    }
}
