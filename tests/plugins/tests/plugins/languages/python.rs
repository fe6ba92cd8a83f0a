//! The Python SDK's schemas, traces and imports, and its recipe's messages.

use std::{collections::HashSet, fs};

use sandplug_build::{Language, Project};
use sandplug_standin::web::{Reply, Web};
use sandplug_test_guests::{project, tool_cache};
use serde_json::json;
use tempfile::TempDir;

use crate::local::rig::{Rig, assert_says, edited_policy, policy_in};

const SCENARIO: &str = "tests/guests/sdk-python";

async fn start() -> Option<Rig> {
    Some(Rig::start(project(SCENARIO)?, policy_in("tests/guests/sdk-rust"), None).await)
}

#[tokio::test]
async fn type_hints_give_the_schema_and_the_values() {
    let Some(mut rig) = start().await else { return };
    let tools = &rig.plugin.manifest().tools;
    let schema = &tools.iter().find(|tool| tool.name == "typed").unwrap().input_schema;
    assert_eq!(schema["required"], json!(["tree", "either"]));
    assert_eq!(
        schema["properties"]["count"],
        json!({ "type": "integer", "description": "How many.", "minimum": 1, "default": 1 })
    );
    assert_eq!(
        schema["$defs"]["Tree"]["properties"],
        json!({
            "colour": { "type": "string", "enum": ["red", "blue"], "description": "Of its leaves." },
            "children": { "type": "array", "items": { "$ref": "#/$defs/Tree" } },
        })
    );

    let input = json!({
        "tree": { "colour": "red", "children": [{ "colour": "blue" }] },
        "either": { "shape": "circle" },
        "pair": [2, "b"],
        "count": 3.0,
    });
    let expected = json!([
        { "colour": "red", "children": [{ "colour": "blue", "children": [] }] },
        "[<Colour.BLUE: 'blue'>, {'shape': 'circle'}, (2, 'b'), 3]",
    ]);
    assert_eq!(rig.ok("typed", input.clone()).await, expected);
    for (field, bad) in [
        ("count", json!(0)),
        ("pair", json!([1])),
        ("tree", json!({ "colour": "red", "children": [{ "colour": "red", "extra": 1 }] })),
    ] {
        let mut input = input.clone();
        input[field] = bad;
        rig.fails("typed", input, "tool.input").await;
    }
    rig.close().await;
}

#[tokio::test]
async fn an_exception_shows_the_authors_lines_and_spares_the_sandbox() {
    let Some(mut rig) = start().await else { return };
    let error = rig.fails("fail", json!({ "how": "plain" }), "tool.failed").await;
    assert_says(&error, "File \"scenario/failures.py\", line ");
    assert_says(&error, "raise ValueError(\"it broke\")");
    assert!(!error.to_string().contains("sandplug_guest"), "{error}");
    rig.fails("through_a_context_manager", json!({}), "file.not-found").await;

    rig.ok("leak", json!({ "count": 1 })).await;
    rig.fails("load", json!({ "module": "" }), "tool.failed").await;
    assert_eq!(rig.sandboxes().await.len(), 1);
    rig.close().await;
}

#[tokio::test]
async fn late_imports_work_or_say_why_not() {
    let Some(mut rig) = start().await else { return };
    let expected =
        json!({ "escaped": "&lt;é&gt;", "fraction": "1/2", "own": 42, "year": 2001, "bom": "a" });
    assert_eq!(rig.ok("late_imports", json!({})).await, expected);
    rig.ok("load", json!({ "module": "wave" })).await;
    let native =
        rig.fails("load", json!({ "module": "markupsafe._speedups" }), "tool.failed").await;
    assert_says(&native, "is a native extension");
    rig.close().await;
}

#[tokio::test]
async fn a_wrong_argument_is_an_exception_and_no_trap() {
    let Some(mut rig) = start().await else { return };
    let (kind, value) = ("TypeError", "ValueError");
    let text = "UnicodeEncodeError";
    let expected =
        json!([kind, kind, kind, kind, kind, kind, value, value, value, text, value, value]);
    assert_eq!(rig.ok("misuse", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn handles_go_with_their_last_reference() {
    let Some(mut rig) = start().await else { return };
    assert_eq!(rig.ok("churn", json!({ "rounds": 300 })).await, "b\n");
    rig.close().await;
}

#[tokio::test]
async fn with_kills_only_what_the_instance_owns() {
    let Some(mut rig) = start().await else { return };
    let expected = json!({ "setup": "file.not-found", "left": [0, 0, 1], "keys": [] });
    assert_eq!(rig.ok("scopes", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn pages_and_stored_values_arrive_whole() {
    let Some(mut rig) = start().await else { return };
    assert_eq!(rig.ok("pages", json!({})).await, json!([2, 1]));
    let expected =
        json!({ "empty": "", "absent": false, "bytes": [255, 0], "text": "state.not-text" });
    assert_eq!(rig.ok("values", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn uuids_and_tokens_differ_between_instances() {
    let mut seen = HashSet::new();
    for _ in 0..2 {
        let Some(mut rig) = start().await else { return };
        seen.extend(rig.ok("identifiers", json!({})).await.as_array().unwrap().clone());
        rig.close().await;
    }
    assert_eq!(seen.len(), 4);
}

#[test]
fn a_plugin_that_needs_the_host_at_import_is_told_where() {
    let Some(_) = project(SCENARIO) else { return };
    let parent = TempDir::with_prefix("with spaces ").unwrap();
    let project = Project::create(&parent.path().join("eager"), Language::Python).unwrap();
    let source = "\u{feff}from sandplug_guest import Sandbox\r\n\r\nbox = Sandbox.create()\r\n";
    fs::write(project.folder().join("plugin.py"), source).unwrap();

    let error = project.build(&tool_cache()).unwrap_err().to_string();
    assert!(error.contains("File \"plugin.py\", line 3"), "{error}");
    assert!(error.ends_with("call it from a tool"), "{error}");
}

#[tokio::test]
async fn a_response_that_is_never_closed_does_no_harm() {
    let Some(component) = project(SCENARIO) else { return };
    let web = Web::start(|_| Reply::new(200, "[1]")).unwrap();
    let grant = format!("[http]\nallow = ['{}']\n[state]", web.address());
    let mut rig =
        Rig::start(component, edited_policy("tests/guests/sdk-rust", &[("[state]", &grant)]), None)
            .await;
    // The last is more than the policy's handles.
    for times in [1, 1, 1, 1, 300] {
        let input = json!({ "url": web.url(), "times": times });
        assert_eq!(rig.ok("post_json", input).await["sum"], times);
    }
    rig.close().await;
}
