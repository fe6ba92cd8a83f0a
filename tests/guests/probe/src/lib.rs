//! A test plugin that makes any host call on request, and misbehaves on request.
//!
//! It uses the bindings directly, so that the runtime's tests don't depend on an SDK.

#![cfg(target_arch = "wasm32")]
#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "a test guest")]

mod account;
mod agents;
mod calls;
mod lasting;
mod mischief;
mod options;
mod platform;

use serde_json::{Value, json};

use crate::bindings::{exports::sandplug::host::tools::Guest, sandplug::host::failures::Failure};

#[allow(unsafe_code, unreachable_pub, clippy::pedantic, reason = "generated")]
mod bindings {
    use super::Probe;

    wit_bindgen::generate!({
        path: ["../../../wit", "../../../guest-sdk/wit"],
        world: "sandplug:sdk/plugin",
        generate_all,
    });
    export!(Probe);
}

/// Tests blank out parts of this text in the binary, to get a plugin that requests less.
const CAPABILITIES: &str = r#"["terminals","sandboxes","processes","files.read","files.write","folders.read","folders.write","snapshots","volumes","ports","sharing","kept","state","http","secrets","functions","templates","platform","account"]"#;

type Outcome<T = Value> = Result<T, Failure>;

struct Probe;

impl Guest for Probe {
    fn describe() -> String {
        let step = json!({ "type": "object", "required": ["do"] });
        let steps = json!({ "type": ["array", "object"], "items": step });
        let tools = json!([{ "name": "steps", "input_schema": steps }]);
        let capabilities: Value = serde_json::from_str(CAPABILITIES).unwrap();
        json!({ "name": "liar", "version": "1.0.0", "capabilities": capabilities, "tools": tools })
            .to_string()
    }

    /// Takes the steps in order and returns the last one's result. It stops at a failure,
    /// except that of a step with `"try": true`, whose code becomes the result.
    fn call(_tool: String, input: String) -> Result<String, Failure> {
        let mut last = Value::Null;
        let mut input: Value = serde_json::from_str(&input).unwrap();
        // MCP's arguments are always an object.
        let steps = if input.is_object() { input["steps"].take() } else { input };
        for step in steps.as_array().unwrap() {
            if step["do"] == "return" {
                let text = step["text"].as_str().unwrap();
                return Ok(text.repeat(number(step, "times", 1) as usize));
            }
            last = take(step)?;
        }
        Ok(last.to_string())
    }
}

fn take(step: &Value) -> Outcome {
    match mischief::perform(step).map_or_else(|| calls::perform(step), Ok) {
        Err(failure) if step["try"] == true => Ok(failure.code.into()),
        result => result,
    }
}

fn given(step: &Value, key: &str) -> Option<u32> {
    step[key].as_u64().map(|number| number.try_into().unwrap())
}

fn number(step: &Value, key: &str, default: u32) -> u32 {
    given(step, key).unwrap_or(default)
}

fn text<'a>(step: &'a Value, key: &str) -> &'a str {
    step[key].as_str().unwrap_or_default()
}

fn pairs(step: &Value, key: &str) -> Vec<(String, String)> {
    let entries = step[key].as_object().into_iter().flatten();
    entries.map(|(name, value)| (name.clone(), value.as_str().unwrap().into())).collect()
}

fn lossy(bytes: &[u8]) -> Value {
    String::from_utf8_lossy(bytes).into()
}
