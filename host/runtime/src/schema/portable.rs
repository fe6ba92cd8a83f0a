//! Schemas in the part of JSON Schema that the models' APIs have in common.
//!
//! Gemini takes no `additionalProperties`, no `oneOf` and no list of types. GPT's strict mode
//! takes no map, and has a model fill in every field, so an optional one must take null.

use serde_json::{Map, Value, json};

/// What stands beside the choices of an `anyOf`, and not in each.
const NOTES: [&str; 3] = ["default", "description", "title"];

pub(crate) fn input_schema(schema: &Value) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    // Arguments are always an object, and clients refuse a schema that does not say so.
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| Map::new().into());
    rewrite(&root.into(), false)
}

/// Whether it is for an object with any keys, and values of one kind.
pub(super) fn is_map(schema: &Value) -> bool {
    let values = schema.get("additionalProperties").and_then(Value::as_object);
    values.is_some_and(|values| !values.is_empty())
        && ["properties", "patternProperties"].iter().all(|key| schema.get(key).is_none())
}

fn rewrite(source: &Value, is_optional: bool) -> Value {
    let Some(mut schema) = source.as_object().cloned() else { return source.clone() };
    let is_required = |name: &String| {
        let required = source.get("required").and_then(Value::as_array);
        required.is_some_and(|required| required.iter().any(|it| it == name))
    };
    for (keyword, value) in &mut schema {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                for (name, inner) in named {
                    *inner = rewrite(inner, keyword == "properties" && !is_required(name));
                }
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                for inner in listed {
                    *inner = rewrite(inner, false);
                }
            }
            ("items" | "additionalProperties", inner) => *inner = rewrite(inner, false),
            _ => {}
        }
    }
    let mut types = match schema.remove("type") {
        Some(Value::Array(names)) => names,
        name => Vec::from_iter(name),
    };
    simplify(&mut schema);
    if is_map(source) && types.iter().all(|it| it == "object" || it == "null") {
        let fields =
            json!({ "name": { "type": "string" }, "value": schema.remove("additionalProperties") });
        let pair = json!({ "type": "object", "properties": fields, "required": ["name", "value"] });
        schema.retain(|keyword, _| keyword == "description");
        schema.insert("items".into(), pair);
        types.iter_mut().filter(|it| *it == "object").for_each(|it| *it = "array".into());
    }
    with_types(schema, types, is_optional)
}

/// What this drops or widens is still checked at the call.
fn simplify(schema: &mut Map<String, Value>) {
    let is_numeric = |format: &str| {
        ["int", "uint", "float", "double"].iter().any(|start| format.starts_with(start))
    };
    schema.retain(|keyword, value| match keyword.as_str() {
        "$schema" => false,
        "additionalProperties" => !value.is_boolean(),
        "default" => !value.is_null(),
        "format" => !value.as_str().is_some_and(is_numeric),
        _ => true,
    });
    if !schema.contains_key("anyOf")
        && let Some(choices) = schema.remove("oneOf")
    {
        schema.insert("anyOf".into(), choices);
    }
    if let Some(value) = schema.remove("const") {
        schema.insert("enum".into(), json!([value]));
    }
}

fn with_types(mut schema: Map<String, Value>, mut types: Vec<Value>, is_optional: bool) -> Value {
    let null = json!({ "type": "null" });
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf").filter(|_| types.is_empty()) {
        choices.extend((is_optional && !choices.contains(&null)).then_some(null));
        return schema.into();
    }
    let takes_null = is_optional || types.contains(&"null".into());
    match &types[..] {
        [] => return schema.into(),
        [name] if !takes_null || name == "null" => {
            schema.insert("type".into(), name.clone());
            return schema.into();
        }
        _ => types.retain(|name| name != "null"),
    }
    let mut outer: Map<_, _> = NOTES.iter().filter_map(|&note| schema.remove_entry(note)).collect();
    if let Some(Value::Array(listed)) = schema.get_mut("enum") {
        listed.retain(|value| !value.is_null());
    }
    // One copy of the other keywords, or nested lists of types would multiply them.
    schema.insert("type".into(), if types.len() == 1 { types.remove(0) } else { types.into() });
    let choices = [schema.into()].into_iter().chain(takes_null.then_some(null));
    outer.insert("anyOf".into(), choices.collect());
    outer.into()
}
