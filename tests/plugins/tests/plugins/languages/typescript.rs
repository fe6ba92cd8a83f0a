//! What is particular to the TypeScript SDK, and to its recipe.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use sandplug::Policy;
use sandplug_test_guests::{project, workspace};
use serde_json::json;
use tempfile::TempDir;

use crate::local::rig::{Rig, assert_says, policy_in};

const SCENARIO: &str = "tests/guests/sdk-js";

async fn start(component: PathBuf, policy: Policy) -> Rig {
    Rig::start(component, policy, Some(("data", &workspace().join(SCENARIO).join("src")))).await
}

async fn scenario() -> Option<Rig> {
    Some(start(project(SCENARIO)?, policy_in("tests/guests/sdk-rust")).await)
}

#[tokio::test]
async fn a_recursive_schema_refuses_unknown_fields_at_every_depth() {
    let Some(mut rig) = scenario().await else { return };
    let tree = |child| json!({ "label": { "text": "" }, "children": [child] });
    let leaf = json!({ "label": { "text": "" } });
    assert_eq!(rig.ok("tree", tree(leaf.clone())).await, 2);

    rig.fails("tree", tree(json!({ "label": { "text": "", "extra": 1 } })), "tool.input").await;
    let refined =
        rig.fails("tree", tree(json!({ "label": { "text": "bad" } })), "tool.input").await;
    assert_says(&refined, "children.0.label.text: is a bad label");
    let too_many = rig.fails("tree", tree(tree(tree(leaf))), "tool.failed").await;
    assert_says(&too_many, "the result of `tree` does not fit its schema");
    rig.close().await;
}

#[tokio::test]
async fn an_async_tool_fails_at_the_authors_line_and_keeps_its_instance() {
    let Some(mut rig) = scenario().await else { return };
    let source = fs::read_to_string(workspace().join(SCENARIO).join("src/language.ts")).unwrap();
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    rig.ok("leak", json!({ "count": 0 })).await;

    let error = rig.fails("later", json!({ "fail": "throw" }), "tool.failed").await;
    let (thrown, called) = (line_of("\"stumbled\""), line_of("stumble();"));
    assert_says(
        &error,
        &format!("RangeError: stumbled\n    at stumble (src/language.ts:{thrown})"),
    );
    assert_says(&error, &format!("at run (src/language.ts:{called})"));
    let error = rig.fails("later", json!({ "fail": "fetch" }), "tool.failed").await;
    assert_says(&error, "takes only http and https");
    assert_eq!(rig.sandboxes().await.len(), 1);
    rig.close().await;
}

#[tokio::test]
async fn uuids_differ_between_instances() {
    let (Some(mut one), Some(mut other)) = (scenario().await, scenario().await) else { return };
    assert_ne!(one.ok("later", json!({})).await, other.ok("later", json!({})).await);
    one.close().await;
    other.close().await;
}

#[tokio::test]
async fn bad_options_and_closed_handles_throw() {
    let Some(mut rig) = scenario().await else { return };
    let expected = json!({
        "options": ["option.invalid", "option.invalid", "option.invalid"],
        "settings": ["option.invalid", "option.invalid", "option.invalid", "option.invalid"],
        "ran": false,
        "closed": "handle.closed",
    });
    assert_eq!(rig.ok("misuse", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn ordinary_use_stays_under_the_limit_on_handles() {
    let Some(mut rig) = scenario().await else { return };
    assert_eq!(rig.ok("churn", json!({ "rounds": 300 })).await, json!(["a\r\n", "b"]));
    rig.close().await;
}

#[tokio::test]
async fn using_destroys_only_what_the_instance_owns() {
    let Some(mut rig) = scenario().await else { return };
    let expected = json!({ "setup": "file.not-found", "left": [0, 0, 1], "keys": [] });
    assert_eq!(rig.ok("scopes", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn pages_and_stored_values_arrive_whole() {
    let Some(mut rig) = scenario().await else { return };
    assert_eq!(rig.ok("pages", json!({})).await, json!([2, 1]));
    let expected =
        json!({ "empty": "", "absent": false, "bytes": [255, 0], "text": "state.not-text" });
    assert_eq!(rig.ok("values", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn an_async_setup_is_refused_and_keeps_nothing() {
    let Some(mut rig) = scenario().await else { return };
    assert_says(&rig.fails("impatient", json!({}), "tool.failed").await, "cannot be async");
    assert_eq!(rig.sandboxes().await.len(), 0);
    rig.close().await;
}

#[tokio::test]
async fn a_sandbox_that_has_left_its_key_holds_no_handle() {
    let Some(component) = project(SCENARIO) else { return };
    let policy = "version = 1\n[limits]\nhandles = 8\n[sandboxes]\ntemplates = ['base']\nmax-live = 2\n[kept]\nsandboxes = 1";
    let mut rig = Rig::start(component, policy.parse().unwrap(), None).await;
    rig.ok("replace", json!({ "rounds": 10 })).await;
    rig.close().await;
}

/// A project in plain JavaScript, outside the checkout, with one dependency.
fn plain_project(source: &str) -> TempDir {
    let folder = tempfile::Builder::new().prefix("a plugin ").tempdir().unwrap();
    for (path, text) in [
        ("sandplug.toml", "version = 1\nname = 'plain'\nlanguage = 'ts'"),
        ("package.json", "\u{feff}{ \"version\": \"1.2.3\" }\r\n"),
        ("node_modules/shout/index.js", "module.exports = (text) => text.toUpperCase();"),
        ("src/index.js", source),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn plain_javascript_builds_anywhere_with_its_dependencies() {
    let folder = plain_project(
        r#"import { plugin, tool } from "@sandplug/guest";
        import shout from "shout";
        const greet = tool({ description: "Greets.", run: () => shout("héllo") });
        export default plugin({ tools: { greet }, capabilities: [] });"#,
    );
    let Some(component) = project(folder.path()) else { return };
    let mut rig = Rig::start(component, policy_in("examples/tour-js"), None).await;
    assert_eq!(rig.plugin.manifest().version, "1.2.3");
    assert_eq!(rig.ok("greet", json!({})).await, "HÉLLO");
    rig.close().await;
}

/// What the build says about a project that it refuses. The scenario lends its tools.
fn refusal(folder: &Path) -> String {
    let scripts = workspace().join(SCENARIO).join(".sandplug/guest-sdk/js/toolchain");
    let steps = [("bundle.js", ["plain", "out.js"]), ("build.js", ["out.js", "out.wasm"])];
    let mut outputs = steps.into_iter().map(|(script, args)| {
        Command::new("node")
            .arg(scripts.join(script))
            .args(args)
            .current_dir(folder)
            .output()
            .unwrap()
    });
    let output = outputs.find(|output| !output.status.success()).unwrap();
    assert!(!folder.join("out.wasm").exists());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_host_call_at_the_top_level_is_explained() {
    let Some(_) = project(SCENARIO) else { return };
    let folder = plain_project("import { Sandbox } from '@sandplug/guest';\n\nSandbox.create();");
    let said = refusal(folder.path());
    assert!(said.contains("only from inside a tool") && said.contains("src/index.js:3"), "{said}");
}

#[test]
fn an_import_that_cannot_work_is_explained() {
    let Some(_) = project(SCENARIO) else { return };
    let folder = plain_project("import 'node:fs';\nimport 'path';\nimport 'absent';");
    let said = refusal(folder.path());
    for words in [
        "\"node:fs\" is part of Node",
        "\"path\" is part of Node",
        "\"absent\" is not installed. Run `npm install`",
        "src/index.js:3",
    ] {
        assert!(said.contains(words), "`{words}` is not in: {said}");
    }
}
