use sandplug::sandbox::FailureKind;
use sandplug_standin::GitServer;
use sandplug_test_guests::machine_has;
use serde_json::json;

use super::{
    super::rig::{Rig, Tenant},
    policy_with,
};

/// Notes the arguments of every process, each time that a push runs its hook.
const SPY: &str = r"printf '#!/bin/sh\ncat /proc/[0-9]*/cmdline >> ~/spied; true' > r/.git/hooks/pre-push
chmod +x r/.git/hooks/pre-push";

async fn start(server: &GitServer) -> Rig {
    let (tenant, network) = Tenant::near(server.address());
    let git = format!("git = {{ host = 'http://{}', username = 'bot' }}", server.address());
    let grants = format!("{network}\n[secrets.right]\n{git}\n[secrets.wrong]\n{git}\n[processes]");
    let plugin = tenant.load(sandplug_test_guests::rust("toolbox")).await;
    let secrets =
        |it: sandplug::Start| it.secret("right", GitServer::PASSWORD).secret("wrong", "k/9");
    tenant.start(plugin, policy_with(&[("[processes]", &grants)]), secrets).await
}

#[tokio::test]
async fn clone_pull_and_push_log_in_and_leave_the_password_nowhere() {
    if !machine_has("git --version") {
        return;
    }
    let server = GitServer::start().unwrap();
    let mut rig = start(&server).await;
    let here = json!({ "path": "r" });
    let logged_in = json!({ "path": "r", "secret": "right" });
    rig.ok("git_clone", json!({ "url": server.url(), "path": "r", "secret": "right" })).await;
    assert_eq!(Vec::from_iter(server.logins()), ["bot:k/9#z@"]);

    server.sh("echo two > f && git commit -qam second && git push -q").unwrap();
    rig.ok("git_pull", logged_in.clone()).await;
    assert_eq!(rig.read("r/f").await, "two\n");

    rig.ok("git_checkout", json!({ "path": "r", "branch": "topic", "create": true })).await;
    rig.sh(&format!("echo three > r/f; touch 'r/a -> b'; {SPY}")).await;
    let status = rig.ok("git_status", here.clone()).await;
    assert_eq!([&status["branch"], &status["files"][1]["path"]], ["topic", "a -> b"]);
    let diff = rig.ok("git_diff", here.clone()).await;
    assert!(diff["patch"].as_str().unwrap().ends_with("-two\n+three\n"), "{diff}");
    rig.ok("git_add", json!({ "path": "r", "files": ["."] })).await;
    rig.fails("git_commit", json!({ "path": "r", "message": "m" }), "git.no-identity").await;
    let author = json!({ "name": "A", "email": "a@a.invalid" });
    let made = rig.ok("git_commit", json!({ "path": "r", "message": "m", "author": author })).await;
    assert_eq!(rig.ok("git_log", here.clone()).await["commits"][0]["id"], made["id"]);
    assert_eq!(rig.ok("git_branches", here).await["branches"], json!(["main", "topic"]));

    rig.fails("git_push", logged_in.clone(), "git.no-upstream").await;
    rig.ok("git_push", json!({ "path": "r", "branch": "topic", "secret": "right" })).await;
    rig.ok("git_push", logged_in).await;
    assert_eq!(server.sh("git fetch -q && git rev-parse origin/topic").unwrap().trim(), made["id"]);

    for secret in [None, Some("wrong")] {
        let input = json!({ "path": "r", "secret": secret });
        let error = rig.fails("git_pull", input, "git.authentication").await;
        assert!(error.kind() == FailureKind::Unauthenticated && !error.to_string().contains("k/9"));
    }
    let scan = r"grep -q remote-http spied && ! grep -rsE 'k(/|%2[fF])9(#|%23)z' /home /tmp";
    assert_eq!(rig.sh(scan).await, "");
    assert!(!format!("{:?}", rig.tenant.trail).contains("9#z@"));
    rig.close().await;
}

#[tokio::test]
async fn a_diff_names_binary_files_and_no_pager_opens() {
    if !machine_has("git --version") {
        return;
    }
    let mut rig = super::start().await;
    rig.sh("git init -q r; cd r; git config user.name a; git config user.email a@a.invalid
        head -c 99999 /dev/urandom > a.bin; echo 1 > z; git add .; git commit -qm \"$(seq 200)\"
        head -c 99999 /dev/urandom > a.bin; echo GIT binary patch > z")
        .await;
    let diff = rig.ok("git_diff", json!({ "path": "r" })).await;
    let patch = diff["patch"].as_str().unwrap();
    assert!(patch.contains("\nBinary files a/a.bin and b/a.bin differ\ndiff --git a/z"), "{patch}");
    assert!(patch.ends_with("-1\n+GIT binary patch\n") && diff["truncated"] == false);
    assert_eq!(rig.ok("git_diff", json!({ "path": "r", "binary": true })).await["truncated"], true);

    rig.sh("head -c 14M /dev/urandom > r/a.bin").await;
    let large = rig.ok("git_diff", json!({ "path": "r" })).await;
    assert!(large["patch"].as_str().unwrap().ends_with(patch.split_once("Binary").unwrap().1));
    rig.sh("git -C r checkout -q a.bin").await;

    let id = rig.ok("terminal_open", json!({ "rows": 9, "cols": 80 })).await["id"].take();
    let text = "cd r; git config core.pager 'sleep 600'; git log --color\ngit commit -a; printf 'a\\rb%s\\n' 7; exit\n";
    let screen = rig
        .ok("terminal_send", json!({ "id": id, "text": text, "wait_ms": 60_000, "plain": true }))
        .await;
    let output = screen["output"].as_str().unwrap();
    assert!(output.contains("    200\n") && output.contains("\nb7\n"), "{output}");
    assert!(screen["exited"] == true && !output.contains(['\x1b', '\r']), "{screen}");
    rig.close().await;
}
