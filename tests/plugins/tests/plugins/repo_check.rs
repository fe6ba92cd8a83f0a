//! The repo-check plugin, under its own policy.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use sandplug::{Report, sandbox::FailureKind};
use sandplug_test_guests::machine_has;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::timeout;

use super::rig::{MAX_WAIT, Rig, policy_in};

async fn start() -> (Rig, TempDir) {
    let repo = TempDir::new().unwrap();
    let path = |name| repo.path().join(name);
    fs::write(path("test.sh"), "#!/bin/bash\necho 2 passed\n").unwrap();
    fs::set_permissions(path("test.sh"), Permissions::from_mode(0o755)).unwrap();
    symlink("test.sh", path("link")).unwrap();
    fs::create_dir(path("target")).unwrap();
    fs::write(path("target/junk"), "junk").unwrap();

    let component = sandplug_test_guests::rust("repo-check");
    let folder = Some(("repo", repo.path()));
    (Rig::start(component, policy_in("plugins/repo-check"), folder).await, repo)
}

#[tokio::test]
async fn passing_tests_run_on_a_copy_and_leave_nothing() {
    let (mut rig, repo) = start().await;

    let verdict = rig.ok("check", json!({ "command": "./link && rm -r ./* && touch new" })).await;

    let expected = json!({
        "passed": true,
        "exit_code": 0,
        "timed_out": false,
        "stdout": "2 passed\n",
        "stderr": "",
        "dropped_bytes": 0,
    });
    assert_eq!(verdict, expected);
    let reported = rig.reported();
    assert_eq!(reported.stdout, b"2 passed\n");
    assert!(matches!(reported.messages[..], [Report::Progress { .. }, ..]));
    assert_eq!(rig.sandboxes().await.len(), 0);
    assert!(repo.path().join("target/junk").exists() && !repo.path().join("new").exists());
    rig.close().await;
}

#[tokio::test]
async fn failing_tests_and_timeouts_are_results() {
    let (mut rig, _repo) = start().await;

    let failed = rig.ok("check", json!({ "command": "printf o; printf e >&2; exit 3" })).await;
    assert_eq!((&failed["passed"], &failed["exit_code"]), (&json!(false), &json!(3)));
    assert_eq!((&failed["stdout"], &failed["stderr"]), (&json!("o"), &json!("e")));

    let slow = rig.ok("check", json!({ "command": "echo a; sleep 600", "timeout_ms": 2000 })).await;
    assert_eq!((&slow["passed"], &slow["timed_out"]), (&json!(false), &json!(true)));
    assert_eq!(slow["stdout"], "a\n");
    rig.close().await;
}

#[tokio::test]
async fn excluded_paths_are_not_copied() {
    let (mut rig, _repo) = start().await;
    let verdict = rig.ok("check", json!({ "command": "ls", "exclude": ["target/", "l*"] })).await;
    assert_eq!(verdict["stdout"], "test.sh\n");
    rig.close().await;
}

#[tokio::test]
async fn a_flood_keeps_its_last_line() {
    let (mut rig, _repo) = start().await;
    let command = "head -c 20971520 /dev/zero | tr '\\0' .; echo OK";
    let verdict = rig.ok("check", json!({ "command": command })).await;
    let stdout = verdict["stdout"].as_str().unwrap();
    assert!((32_000..=32_768).contains(&verdict.to_string().len()) && stdout.ends_with("..OK\n"));
    assert_eq!(verdict["dropped_bytes"], (20 << 20) - stdout.matches('.').count());
    rig.close().await;
}

#[tokio::test]
async fn output_is_live_and_a_cancelled_check_does_not_block_the_next() {
    let (mut rig, _repo) = start().await;

    let check = rig.instance.call("check", json!({ "command": "printf early; sleep 600" }));
    let shown = async { while !matches!(rig.reports.recv().await, Some(Report::Stdout(_))) {} };
    tokio::select! {
        result = check => panic!("it ended first: {result:?}"),
        shown = timeout(MAX_WAIT, shown) => shown.unwrap(),
    }

    assert_eq!(rig.ok("check", json!({ "command": "./test.sh" })).await["passed"], true);
    assert_eq!(rig.sandboxes().await.len(), 0);
    rig.close().await;
}

#[tokio::test]
async fn a_missing_grant_is_a_denial_and_leaves_no_sandbox() {
    let repo = TempDir::new().unwrap();
    let policy =
        "version = 1\n[sandboxes]\ntemplates = ['base']\n[processes]\n[folders]\nread = ['repo']";
    let component = sandplug_test_guests::rust("repo-check");
    let mut rig = Rig::start(component, policy.parse().unwrap(), Some(("repo", repo.path()))).await;

    let error = rig.fails("check", json!({ "command": "echo ran" }), "policy.files.write").await;

    assert_eq!(error.kind(), FailureKind::Denied);
    assert_eq!(rig.reported().stdout, b"");
    assert_eq!(rig.sandboxes().await.len(), 0);
    rig.close().await;
}

#[tokio::test]
async fn ignored_files_and_credentials_stay_on_the_host_and_the_history_does_not() {
    if !machine_has("git --version") {
        return;
    }
    let (mut rig, repo) = start().await;
    let setup =
        "git init -q && printf '.env\\ntarget/' > .gitignore && echo hunter1 > .env && git add . &&
        git -c user.name=A -c user.email=a@a.invalid commit -qm first &&
        git remote add origin https://me:hunter2@a.invalid/r.git &&
        git config http.extraHeader 'Authorization: hunter3' &&
        git config url.https://hunter4@a.invalid.insteadOf https://a.invalid &&
        echo https://hunter5@a.invalid | tee .git/FETCH_HEAD .git/hooks/pre-push >> .git/logs/HEAD";
    assert!(Command::new("sh").args(["-c", setup]).current_dir(&repo).status().unwrap().success());
    let look = "grep -rho hunter. .; git log --format=%s; git remote get-url origin; git status -s";

    let verdict = rig.ok("check", json!({ "command": look })).await;
    assert_eq!(verdict["stdout"], "first\nhttps://a.invalid/r.git\n", "{verdict}");
    assert_eq!(verdict["ignored"], json!([".env", "target/"]));

    let verdict = rig.ok("check", json!({ "command": look, "include_ignored": true })).await;
    assert_eq!(verdict["stdout"], "hunter1\nfirst\nhttps://a.invalid/r.git\n");
    assert!(verdict["ignored"].is_null());
    rig.close().await;
}
