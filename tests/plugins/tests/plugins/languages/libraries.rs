//! The libraries in the manual's table, each called in a real plugin.

use std::{fs, process::Command};

use sandplug_standin::web::{Reply, Visit, Web};
use sandplug_test_guests::{project, workspace};
use serde_json::{Value, json};

use crate::local::rig::Rig;

/// A page, and a model that calls a tool once if it is offered one.
fn answer(visit: &Visit) -> Reply {
    let request: Value = serde_json::from_slice(&visit.body).unwrap_or_default();
    let last =
        request["messages"].as_array().and_then(|all| all.last()).cloned().unwrap_or_default();
    let function = json!({ "name": "times", "arguments": r#"{"n": 6}"# });
    let message = match (last["role"] == "tool", request["tools"].is_array()) {
        (true, _) => json!({ "role": "assistant", "content": last["content"] }),
        (_, true) => {
            json!({ "role": "assistant", "tool_calls": [{ "id": "1", "type": "function", "function": function }] })
        }
        _ => json!({ "role": "assistant", "content": "42" }),
    };
    let reason = if message["tool_calls"].is_array() { "tool_calls" } else { "stop" };
    let body = match visit.target.as_str() {
        "/v1/chat/completions" => {
            json!({ "choices": [{ "index": 0, "message": message, "finish_reason": reason }] })
        }
        "/v1/messages" => json!({ "content": [{ "type": "text", "text": "42" }] }),
        _ => json!(42),
    };
    Reply::new(200, body.to_string()).header("content-type", "application/json")
}

/// Calls each library in a language's row of the table, twice.
async fn each_works(language: &str, folder: &str) -> Option<Rig> {
    let component = project(format!("tests/guests/libraries/{folder}"))?;
    let web = Web::start(answer).unwrap();
    let policy = format!("version = 1\n[http]\nallow = ['{}']", web.address());
    let mut rig = Rig::start(component, policy.parse().unwrap(), None).await;

    let manual = fs::read_to_string(workspace().join("docs/libraries.md")).unwrap();
    let row = manual.lines().find(|line| line.starts_with(&format!("| {language} |"))).unwrap();
    let libraries: Vec<_> = row.split('`').skip(1).step_by(2).collect();
    assert_eq!(libraries.len(), 10);
    for library in libraries {
        let input = json!({ "library": library, "url": web.url() });
        assert_eq!(rig.twice("call", input).await, "42", "{library}");
    }
    Some(rig)
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn python_and_a_pydantic_model_as_input() {
    let Some(mut rig) = each_works("Python", "python").await else { return };
    let closed = Web::start(answer).unwrap();
    let secure = json!({ "library": "openai", "url": format!("https://{}", closed.address()) });
    rig.fails("call", secure, "policy.http.allow").await;

    let plan = |source, sizes: [i32; 2]| json!({ "source": source, "steps": sizes.map(|it| json!({ "size": it })) });
    let reversed = rig.ok("reverse", json!({ "plan": plan("http://a.invalid", [1, 2]) })).await;
    assert_eq!(reversed, plan("http://a.invalid/", [2, 1]));
    for bad in [plan("http://a.invalid", [0, 2]), plan("no url", [1, 2])] {
        rig.fails("reverse", json!({ "plan": bad }), "tool.input").await;
    }
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn typescript() {
    let mut npm = Command::new("npm");
    npm.args(["install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]);
    assert!(
        npm.current_dir(workspace().join("tests/guests/libraries/js")).status().unwrap().success()
    );
    each_works("TypeScript", "js").await;
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn go_and_a_denial_keeps_its_code() {
    let Some(mut rig) = each_works("Go", "go").await else { return };
    let closed = Web::start(answer).unwrap();
    for (library, url) in
        [("net/http", closed.url()), ("resty", closed.url().replace("http:", "https:"))]
    {
        rig.fails("call", json!({ "library": library, "url": url }), "policy.http.allow").await;
    }
    assert!(closed.visits().is_empty());
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn rust() {
    each_works("Rust", "rust").await;
}
