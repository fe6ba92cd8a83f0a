//! The best-of-n plugin, under its own policy.

use std::{fs, sync::Arc};

use sandplug::sandbox::{Sandbox, SandboxPath};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{Duration, sleep, timeout};

use super::rig::{MAX_WAIT, Rig, Tenant, assert_says, edited_policy, policy_in};
use crate::recorded::{Recording, replayed};

async fn start(max_live: u32) -> Rig {
    let policy =
        edited_policy("plugins/best-of-n", &[("max-live = 8", &format!("max-live = {max_live}"))]);
    Rig::start(sandplug_test_guests::rust("best-of-n"), policy, None).await
}

fn commands(commands: &[&str]) -> Value {
    commands.iter().map(|command| json!({ "command": command })).collect()
}

fn column(output: &Value, field: &str) -> Value {
    output["results"].as_array().unwrap().iter().map(|result| result[field].clone()).collect()
}

/// A command that says it has started, and ends when it is let go.
fn held(name: &str) -> String {
    format!("touch ~/{name}; until test -e ~/go; do sleep 0.05; done; printf {name}")
}

/// Waits for the sandbox in which the command [`held`] as `name` runs.
async fn holding(tenant: &Tenant, name: &str) -> Arc<dyn Sandbox> {
    let path = SandboxPath::parse(name).unwrap();
    let search = async {
        loop {
            for sandbox in tenant.sandboxes().await {
                if sandbox.files(None).unwrap().exists(&path).await.unwrap_or(false) {
                    return sandbox;
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(MAX_WAIT, search).await.unwrap()
}

async fn let_go(tenant: &Tenant, name: &str) {
    let files = holding(tenant, name).await.files(None).unwrap();
    // The sandbox may be destroyed before it has answered.
    let _ = files.write(&SandboxPath::parse("go").unwrap(), "".into()).await;
}

/// Only a stand-in's snapshots are all the test's own.
async fn assert_nothing_is_left(rig: &Rig) {
    assert_eq!(rig.sandboxes().await.len(), 0);
    if rig.tenant.standin.is_some() {
        assert_eq!(rig.provider.snapshots().unwrap().list("").await.unwrap(), []);
    }
}

#[tokio::test]
async fn every_candidate_gets_its_own_copy_of_one_preparation() {
    let repo = TempDir::new().unwrap();
    fs::write(repo.path().join("test.sh"), "test $(<answer) = 42").unwrap();
    fs::write(repo.path().join("noise.log"), "left out").unwrap();
    let (component, policy) =
        (sandplug_test_guests::rust("best-of-n"), policy_in("plugins/best-of-n"));
    let mut rig = Rig::start(component, policy, Some(("repo", repo.path()))).await;

    let check = "cat token; ls >&2; touch mark; bash test.sh";
    let input = json!({
        "folder": "repo",
        "exclude": ["*.log"],
        "files": { "answer": "0", "é/$x": "" },
        "setup": "echo $RANDOM$RANDOM$RANDOM >> token",
        "parallel": 2,
        "candidates": [
            { "files": { "answer": "41" }, "command": check },
            { "files": { "answer": "42" }, "command": check },
            { "command": check },
        ],
    });
    let output = rig.ok("run", input).await;

    assert_eq!(column(&output, "status"), json!(["failed", "passed", "failed"]));
    assert_eq!(column(&output, "exit_code"), json!([1, 0, 1]));
    let token = output["results"][0]["stdout"].as_str().unwrap();
    assert_eq!((token.lines().count(), column(&output, "stdout")), (1, json!(vec![token; 3])));
    assert_eq!(column(&output, "stderr"), json!(vec!["answer\ntest.sh\ntoken\né\n"; 3]));
    assert_nothing_is_left(&rig).await;
    rig.close().await;
}

#[tokio::test]
async fn a_free_place_is_filled_at_once_and_results_keep_their_order() {
    // The lower of `parallel` and the policy's `max-live` holds.
    for (parallel, max_live) in [(2, 8), (8, 2)] {
        let mut rig = start(max_live).await;
        let tenant = rig.tenant.clone();
        let candidates = commands(&[&held("a"), &held("b"), &held("c"), &held("d")]);
        let run = rig.ok("run", json!({ "candidates": candidates, "parallel": parallel }));
        let conduct = async {
            for name in ["b", "c", "d"] {
                holding(&tenant, "a").await;
                holding(&tenant, name).await;
                assert_eq!(tenant.sandboxes().await.len(), 2);
                let_go(&tenant, name).await;
            }
            let_go(&tenant, "a").await;
        };

        let (output, ()) = tokio::join!(run, conduct);

        assert_eq!(column(&output, "stdout"), json!(["a", "b", "c", "d"]));
        rig.close().await;
    }
}

#[tokio::test]
async fn candidates_that_ran_in_parallel_replay_to_the_same_result() {
    let (tenant, recording) = (Tenant::new(), Recording::new());
    let (component, policy) =
        (sandplug_test_guests::rust("best-of-n"), policy_in("plugins/best-of-n"));
    let plugin = tenant.load(component.clone()).await;
    let mut rig = tenant.start(plugin, policy, |start| recording.of(start)).await;
    let candidates = commands(&[&held("a"), &held("b"), &held("c"), "echo $RANDOM; exit 1"]);
    let run = rig.ok("run", json!({ "candidates": candidates, "parallel": 3 }));
    let conduct = async {
        holding(&tenant, "a").await;
        for name in ["c", "b", "a"] {
            let_go(&tenant, name).await;
        }
    };

    let (output, ()) = tokio::join!(run, conduct);
    rig.close().await;

    assert_eq!(column(&output, "status"), json!(["passed", "passed", "passed", "failed"]));
    assert_eq!(replayed(&component, &recording.path()).await, [output]);
}

#[tokio::test]
async fn a_fault_is_told_apart_from_a_failure() {
    let mut rig = start(8).await;
    let tenant = rig.tenant.clone();
    let mut candidates = commands(&[&held("doomed"), "exit 3", "true", "true"]);
    candidates[2]["files"] = json!({ "../outside": "" });

    let (output, ()) = tokio::join!(rig.ok("run", json!({ "candidates": candidates })), async {
        holding(&tenant, "doomed").await.destroy().await.unwrap();
    });

    assert_eq!(column(&output, "status"), json!(["fault", "failed", "fault", "passed"]));
    assert_eq!(column(&output, "code"), json!(["sandbox.gone", null, "policy.files.write", null]));
    assert_nothing_is_left(&rig).await;
    rig.close().await;
}

#[tokio::test]
async fn the_timeout_ends_a_candidate_that_ignores_signals() {
    let mut rig = start(1).await;
    let candidates = commands(&["trap '' TERM INT HUP; echo a; sleep 600", "true"]);

    let output = rig.ok("run", json!({ "candidates": candidates, "timeout_ms": 3000 })).await;

    assert_eq!(column(&output, "status"), json!(["failed", "passed"]));
    assert_eq!(column(&output, "timed_out"), json!([true, false]));
    assert_eq!(column(&output, "stdout"), json!(["a\n", ""]));
    rig.close().await;
}

#[tokio::test]
async fn bad_input_a_failed_setup_and_a_cancel_each_leave_nothing() {
    let mut rig = start(2).await;
    let (tenant, one) = (rig.tenant.clone(), commands(&["true"]));
    rig.fails("run", json!({ "candidates": [] }), "tool.input").await;
    rig.fails("run", json!({ "candidates": one, "exclude": ["x"] }), "tool.input").await;
    rig.fails("run", json!({ "candidates": one, "folder": "home" }), "policy.folders.read").await;

    let broken = json!({ "candidates": one, "setup": "echo no compiler >&2; exit 9" });
    let error = rig.fails("run", broken, "setup.failed").await;
    assert_says(&error, "exit code 9");
    assert_says(&error, "no compiler");
    assert_nothing_is_left(&rig).await;

    let input = json!({ "candidates": commands(&[&held("a"), &held("b"), "true"]) });
    let both_run = async {
        holding(&tenant, "a").await;
        holding(&tenant, "b").await;
    };
    let error = rig.instance.call_until("run", input, both_run).await.unwrap_err();
    assert_eq!(error.code(), "call.cancelled");

    assert_eq!(
        column(&rig.ok("run", json!({ "candidates": one })).await, "status"),
        json!(["passed"])
    );
    assert_nothing_is_left(&rig).await;
    rig.close().await;
}

#[tokio::test]
async fn a_candidate_can_rename_a_folder_and_sees_ignored_files_only_on_request() {
    let repo = TempDir::new().unwrap();
    fs::create_dir(repo.path().join("src")).unwrap();
    for (name, text) in [("src/a", ""), (".env", "hunter2"), (".gitignore", ".env")] {
        fs::write(repo.path().join(name), text).unwrap();
    }
    let (component, folder) =
        (sandplug_test_guests::rust("best-of-n"), Some(("repo", repo.path())));
    let mut rig = Rig::start(component, policy_in("plugins/best-of-n"), folder).await;
    // `mv` would fall back to copying, which gives the file another inode.
    let moves = "a=$(stat -c %i src/a); mv src lib; test $a = $(stat -c %i lib/a)";
    // An engine's overlay can't rename a folder of a snapshot, so there `mv` has to copy.
    let moves = if rig.provider.name() == "docker" { "mv src lib; test -f lib/a" } else { moves };
    let mut input = json!({ "folder": "repo", "candidates": commands(&[moves, "cat .env"]) });

    let output = rig.ok("run", input.clone()).await;
    assert_eq!(column(&output, "status"), json!(["passed", "failed"]));
    assert_eq!(output["ignored"], json!([".env"]));

    input["include_ignored"] = true.into();
    assert_eq!(column(&rig.ok("run", input).await, "stdout"), json!(["", "hunter2"]));
    rig.close().await;
}
