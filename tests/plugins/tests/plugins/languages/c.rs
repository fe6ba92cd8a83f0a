//! `sandplug.h`, and the recipe for C.

use std::fs;

use sandplug::{Level, Report};
use sandplug_build::{Language, Project};
use sandplug_test_guests::{project, tool_cache};
use serde_json::json;
use tempfile::TempDir;

use crate::local::rig::{Rig, assert_says, policy_in};

const PROBE: &str = "tests/guests/probe-c";

async fn probe() -> Option<Rig> {
    Some(Rig::start(project(PROBE)?, policy_in(PROBE), None).await)
}

#[tokio::test]
async fn values_survive_the_way_in_and_out() {
    let Some(mut rig) = probe().await else { return };
    let every_ascii: String = ('\0'..='\x7f').collect();
    for input in [
        json!({ "text": "" }),
        json!({ "text": every_ascii, "name": "é€🦀\u{10ffff}", "flag": true }),
        json!({ "text": "\\u0041\\", "number": 0.1, "flag": false }),
        json!({ "text": "},", "number": -9_007_199_254_740_991_i64 }),
        json!({ "text": "[", "number": 1_000_000_000_000_000_i64 }),
        json!({ "text": "{", "number": 2.5e-30 }),
    ] {
        assert_eq!(rig.ok("echo", input.clone()).await, input);
    }
    let decoys = json!({
        "a": { "text": "no", "b": ["}\"", { "flag": true }] },
        "name": null,
        "text": "yes",
        "text\0": "no",
    });
    assert_eq!(rig.ok("echo", decoys).await, json!({ "text": "yes" }));

    let lossy = format!("a{}z{}", "\u{fffd}".repeat(6), "\u{fffd}".repeat(2));
    let expected = json!({ "items": [null, {}, lossy], "left open": { "closed": true } });
    assert_eq!(rig.twice("nested", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn a_surrogate_pair_is_one_character() {
    let Some(mut rig) = probe().await else { return };
    for (escaped, text) in [
        (r"\ud83e\udd80", "🦀"),
        (r"a\uD83E\uDD80\ud83e\udd80z", "a🦀🦀z"),
        (r"\ud800\udc00\udbff\udfff", "\u{10000}\u{10ffff}"),
        (r"\ud7ff\ue000\u00e9\uffff", "\u{d7ff}\u{e000}é\u{ffff}"),
        (r"\\ud83e\\udd80", r"\ud83e\udd80"),
    ] {
        let json = format!(r#"{{"\ud83e\udd80": 1, "t\u0065xt": "{escaped}"}}"#);
        assert_eq!(rig.ok("echo_json", json!({ "json": json })).await, json!({ "text": text }));
    }
    rig.close().await;
}

#[tokio::test]
async fn the_first_failure_ends_the_call_with_its_code() {
    let Some(mut rig) = probe().await else { return };
    for (input, says) in [
        (json!({}), "needs `text`, as a string"),
        (json!({ "text": "", "number": "1" }), "needs `number`, as a number"),
        (json!({ "text": "", "name": "a\0b" }), "`name` may not hold a NUL"),
    ] {
        assert_says(&rig.fails("echo", input, "tool.input").await, says);
    }
    assert_says(&rig.fails("refuse", json!({}), "probe.refused").await, "7 is taken");
    assert_says(&rig.fails("infinite", json!({}), "tool.failed").await, "no JSON form");
    rig.fails("denied", json!({}), "policy.files.write").await;
    assert_eq!(rig.sandboxes().await.len(), 0);
    rig.close().await;
}

#[tokio::test]
async fn commands_terminals_and_files_work_and_failures_can_be_caught() {
    let Some(mut rig) = probe().await else { return };
    let expected = json!({
        "size": 3, "code": 3, "err": "same\n", "timed_out": true, "typed": 7,
        "denied": "policy.files.write", "skipped": true, "not_text": "text.encoding",
        "no_program": "command.program", "bindings": true, "destroyed": "sandbox.gone",
    });
    assert_eq!(rig.twice("work", json!({})).await, expected);
    rig.close().await;
}

#[tokio::test]
async fn a_snapshot_is_found_again_through_the_state() {
    let Some(mut rig) = probe().await else { return };
    rig.ok("save", json!({ "note": "é" })).await;
    let refused = rig.instance.call("save", json!({ "note": "one too many" })).await.unwrap_err();
    assert_says(&refused, "snapshots.max-live");
    assert_eq!(rig.ok("restore", json!({})).await, json!({ "note": "é" }));
    rig.fails("restore", json!({}), "probe.unsaved").await;
    rig.close().await;
}

#[tokio::test]
async fn neither_memory_nor_handles_pile_up() {
    let Some(mut rig) = probe().await else { return };
    let id = rig.ok("create", json!({})).await["id"].take();
    let mut pages = Vec::new();
    for released in [0, 0, 0, 0, 50].into_iter().chain([0; 20]) {
        let result = rig.ok("revisit", json!({ "id": id, "released": released })).await;
        assert_eq!(result["zeros"], "\0".repeat(65536));
        pages.push(result["pages"].clone());
    }
    assert_eq!(pages.last(), pages.get(3), "{pages:?}");
    rig.close().await;
}

#[tokio::test]
async fn prints_logs_and_progress_reach_the_embedder() {
    let Some(mut rig) = probe().await else { return };
    assert_eq!(rig.ok("report", json!({})).await, json!({}));
    let reported = rig.reported();
    assert_eq!((&*reported.stdout, &*reported.stderr), ("out 🦀".as_bytes(), &b"err\n"[..]));
    let expected = [
        Report::Log { level: Level::Warn, message: "careful \u{fffd}".into() },
        Report::Progress { message: "starting".into(), done: None, total: None },
        Report::Progress { message: "halfway".into(), done: Some(1.0), total: Some(2.0) },
    ];
    assert_eq!(reported.messages, expected);
    rig.close().await;
}

#[tokio::test]
async fn a_crash_names_the_authors_functions() {
    let Some(mut rig) = probe().await else { return };
    let aborted = rig.instance.call("crash", json!({})).await.unwrap_err();
    assert_says(&aborted, "give_up");
    assert_eq!(rig.reported().stdout, b"first\nlast\n");

    let asserted = rig.instance.call("crash", json!({ "sum": 5 })).await.unwrap_err();
    assert_says(&asserted, "check_the_sum");
    assert_says(&asserted, "sum == 4 (src/probe.c");
    rig.close().await;
}

#[test]
fn every_source_is_built_with_the_projects_flags() {
    // Skips this too on a machine without clang.
    let Some(_) = project(PROBE) else { return };
    let parent = TempDir::with_prefix("with space").unwrap();
    let folder = parent.path().join("words");
    let project = Project::create(&folder, Language::C).unwrap();
    fs::create_dir(folder.join("src/library")).unwrap();
    let source = "_Static_assert(sizeof WORDS == sizeof \"a b\", \"\");\n";
    fs::write(folder.join("src/library/plugin.c"), source).unwrap();

    let error = project.build(&tool_cache()).unwrap_err().to_string();
    assert!(error.starts_with("cannot compile src/library/plugin.c"), "{error}");

    fs::write(folder.join("compile_flags.txt"), "\u{feff}-DWORDS=\"a b\"\r\n\r\n").unwrap();
    assert!(project.build(&tool_cache()).unwrap().is_file());
}

#[tokio::test]
async fn settings_and_annotations_are_declared_and_read() {
    let Some(mut rig) = probe().await else { return };
    let tool = rig.plugin.manifest().tools.last().unwrap();
    assert_eq!((tool.annotations.read_only, json!(tool.needs)), (Some(true), json!(["state"])));
    assert_says(&rig.fails("configured", json!({}), "plugin.settings").await, "`name`");

    let set =
        |it: sandplug::Start| it.setting("flag", true).setting("name", "é").setting("number", 2);
    let mut other = rig.tenant.start(rig.plugin.clone(), policy_in(PROBE), set).await;
    let json = r#"{"flag":true,"name":"é","number":2}"#;
    let expected = json!({ "json": json, "flag": true, "name": "é", "number": 2 });
    assert_eq!(other.twice("configured", json!({})).await, expected);
}
