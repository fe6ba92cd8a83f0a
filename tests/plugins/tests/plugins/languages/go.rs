//! What is particular to Go: its collector, its panics and its strings.

use std::process::Command;

use sandplug_test_guests::{project, workspace};
use serde_json::json;

use crate::local::rig::{Rig, assert_says, policy_in};

const SCENARIO: &str = "tests/guests/sdk-go";

async fn start() -> Option<Rig> {
    Some(Rig::start(project(SCENARIO)?, policy_in("tests/guests/sdk-rust"), None).await)
}

#[test]
fn schemas_follow_encoding_json() {
    let Some(_) = project(SCENARIO) else { return };
    let mut go = Command::new("go");
    go.args(["test", "./internal/schema"]).current_dir(workspace().join("guest-sdk/go"));
    let output = go.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[tokio::test]
async fn a_panic_names_the_authors_lines_and_keeps_the_instance() {
    let Some(mut rig) = start().await else { return };
    rig.ok("leak", json!({ "count": 0 })).await;
    let error = rig.fails("index", json!({ "count": 7 }), "tool.failed").await;
    assert_says(&error, "index out of range [7]");
    assert_says(&error, "sdk-go/particular.go:");
    assert!(!error.to_string().contains("sandplug.invalid"), "{error}");
    assert_eq!(rig.sandboxes().await.len(), 1);
    rig.close().await;
}

#[tokio::test]
async fn misuse_is_an_ordinary_error_and_never_a_trap() {
    let Some(mut rig) = start().await else { return };
    let expected = json!({
        "path": "argument.not-text",
        "argument": "argument.not-text",
        "signal": "signal.invalid",
        "closed": true,
        "missing": [true, true, false],
        "exit": "exit status 3: oops",
        "capped": "process.output-lost",
    });
    assert_eq!(rig.ok("misuse", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn no_handle_destroys_a_kept_sandbox_by_closing() {
    let Some(mut rig) = start().await else { return };
    let expected = json!({ "closed": "handle.closed", "state": "running", "keys": [] });
    assert_eq!(rig.ok("closing", json!({ "key": "k" })).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn a_setup_that_fails_or_panics_leaves_no_sandbox() {
    let Some(mut rig) = start().await else { return };
    for panics in [true, false] {
        rig.fails("bad_setup", json!({ "panics": panics }), "scenario.setup").await;
        assert_eq!(rig.sandboxes().await.len(), 0);
    }
    rig.close().await;
}

#[tokio::test]
async fn zero_values_are_never_mistaken_for_others() {
    let Some(mut rig) = start().await else { return };
    let expected = json!({
        "swaps": [false, true],
        "nil": [false, true],
        "next": [true, false],
        "listed": 2,
        "timers": [null, "timers.invalid", "timers.invalid"],
    });
    assert_eq!(rig.ok("zeros", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn forgotten_handles_are_dropped_before_they_reach_a_limit() {
    let Some(mut rig) = start().await else { return };
    assert_eq!(rig.ok("unclosed", json!({ "count": 600 })).await, json!({ "read": 600 }));
    rig.close().await;
}

#[tokio::test]
async fn results_survive_goroutines_and_a_busy_collector() {
    let Some(mut rig) = start().await else { return };
    let expected = json!({ "intact": [100, 100, 100, 100] });
    assert_eq!(rig.ok("crowd", json!({ "count": 100 })).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn more_input_than_memory_is_collected_between_calls() {
    let Some(component) = project(SCENARIO) else { return };
    let policy = "version = 1\n[limits]\nmemory = '24MiB'".parse().unwrap();
    let mut rig = Rig::start(component, policy, None).await;
    let input = json!({ "text": "x".repeat(1 << 20) });
    for _ in 0..25 {
        assert_eq!(rig.ok("measure", input.clone()).await, 1 << 20);
    }
    rig.close().await;
}
