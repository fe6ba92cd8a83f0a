//! The first-party plugins on E2B's free plan, with the policies that they ship with.

use std::time::{Duration, SystemTime};

use sandplug::sandbox::SandboxState;
use sandplug_standin::{
    e2b,
    web::{Reply, Web},
};
use sandplug_test_guests::{machine_has, rust};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::rig::{MAX_WAIT, Rig, Tenant, assert_says, edited_policy, policy_in};
use crate::providers::StandIn;

async fn toolbox(edits: &[(&str, &str)]) -> Rig {
    Rig::start(rust("toolbox"), edited_policy("plugins/toolbox", edits), None).await
}

fn service(rig: &Rig) -> &e2b::StandIn {
    let Some(StandIn::E2b(standin)) = rig.tenant.standin.as_deref() else { unreachable!() };
    standin
}

async fn sh(rig: &mut Rig, key: Option<&str>, command: &str) -> Value {
    rig.ok("exec", json!({ "workspace": key, "command": command })).await["stdout"].clone()
}

/// Waits until its one sandbox runs, with its end further off than `time`.
async fn await_more_than(rig: &Rig, time: Duration) {
    let waiting = async {
        loop {
            let info = rig.sandboxes().await[0].info().await.unwrap();
            if info.state == SandboxState::Running
                && info.expires_at > Some(SystemTime::now() + time)
            {
                return;
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(MAX_WAIT, waiting).await.unwrap();
}

#[tokio::test]
async fn checkpoints_hold_memory_and_a_rollback_reboots_to_end_the_processes() {
    let mut rig = toolbox(&[]).await;
    for key in [None, Some("desk")] {
        sh(&mut rig, key, "echo old > note").await;
        let saved = rig.ok("checkpoint", json!({ "workspace": key })).await["checkpoint"].clone();
        sh(&mut rig, key, "echo new > note").await;
        service(&rig).take_requests();

        rig.ok("rollback", json!({ "workspace": key, "checkpoint": saved })).await;

        assert_eq!(sh(&mut rig, key, "cat note").await, "old\n");
        let pause =
            service(&rig).requests().into_iter().find(|it| it.path.ends_with("/pause")).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&pause.body).unwrap()["memory"], false);
        rig.ok("reset", json!({ "workspace": key })).await;
    }
    rig.close().await;
}

#[tokio::test]
async fn twelve_candidates_wait_for_the_rate_and_all_pass() {
    let mut rig = Rig::start(rust("best-of-n"), policy_in("plugins/best-of-n"), None).await;
    let candidates = vec![json!({ "command": "test -e prepared" }); 12];
    let output =
        rig.ok("run", json!({ "setup": "touch prepared", "candidates": candidates })).await;
    let results = output["results"].as_array().unwrap();
    assert!(results.len() == 12 && results.iter().all(|it| it["status"] == "passed"), "{output}");
    rig.close().await;
}

#[tokio::test]
async fn coder_finishes_though_its_policy_allows_65_minutes() {
    if !machine_has("git --version") {
        return;
    }
    let repo = tempfile::tempdir().unwrap();
    let commit =
        "git init -q && git -c user.name=A -c user.email=a@a.invalid commit -qm a --allow-empty";
    assert!(
        std::process::Command::new("sh")
            .args(["-c", commit])
            .current_dir(&repo)
            .status()
            .unwrap()
            .success()
    );
    let reply = json!({ "choices": [{ "message": { "role": "assistant", "content": "Done" } }] });
    let model = Web::start(move |_: &_| Reply::new(200, reply.to_string())).unwrap();
    let (tenant, url) = (Tenant::new(), model.url());
    let policy = edited_policy(
        "plugins/coder",
        &[("api.openai.com", &url), ("from-env = \"OPENAI_API_KEY\"", "")],
    );
    let options = |start: sandplug::Start| {
        start.secret("model", "sk-made-up-key").folder("repo", repo.path())
    };
    let mut rig = tenant.start(tenant.load(rust("coder")).await, policy, options).await;

    let task = json!({ "task": "Nothing", "endpoint": url + "/v1/", "model": "scripted" });
    assert_eq!(rig.ok("solve", task).await["finished"], true);
    rig.close().await;
}

#[tokio::test]
async fn a_lifetime_that_the_user_chose_is_refused_by_its_key() {
    let mut rig = toolbox(&[("lifetime = \"1h\"", "lifetime = '2h'")]).await;
    let error = rig.fails("exec", json!({ "command": "true" }), "sandbox.lifetime").await;
    assert_says(&error, "`sandboxes.lifetime`");
    rig.close().await;
}

#[tokio::test]
async fn a_kept_workspace_in_use_outlasts_the_hour_with_its_processes() {
    let mut rig = toolbox(&[]).await;
    sh(&mut rig, Some("desk"), "sleep 9999 >/dev/null 2>&1 & echo $! > pid").await;
    for _ in 0..3 {
        service(&rig).pass_time(Duration::from_mins(59));
        // The host's own clock has not moved, so it takes a new instance to notice.
        let mut next = rig.sibling(policy_in("plugins/toolbox")).await;
        let check = json!({ "workspace": "desk", "command": "kill -0 $(cat pid)" });
        assert_eq!(next.ok("exec", check).await["exit_code"], 0);
        await_more_than(&next, Duration::from_mins(55)).await;
        next.leave().await;
    }
    assert_eq!(service(&rig).interruptions().len(), 3);
    rig.leave().await;
}

#[tokio::test]
async fn an_owned_one_is_not_destroyed_at_the_hour_while_its_lifetime_lasts() {
    let mut rig = toolbox(&[("lifetime = \"1h\"", "lifetime = '90s'")]).await;
    sh(&mut rig, None, "echo kept > note").await;
    rig.sandboxes().await[0].set_lifetime(Duration::from_mins(59)).await.unwrap();
    service(&rig).pass_time(Duration::from_mins(58));
    rig.sandboxes().await[0].set_lifetime(Duration::from_hours(1)).await.unwrap_err();
    service(&rig).pass_time(Duration::from_mins(1));
    // Long enough for a renewal, which then falls in the middle of a command.
    assert_eq!(sh(&mut rig, None, "sleep 10; cat note").await, "kept\n");
    assert_eq!(service(&rig).interruptions().len(), 1);
    await_more_than(&rig, Duration::from_mins(1)).await;
    rig.close().await;
}

#[tokio::test]
async fn a_restart_whose_resume_fails_is_finished_later() {
    let mut rig = toolbox(&[]).await;
    sh(&mut rig, Some("desk"), "true").await;
    service(&rig).pass_time(Duration::from_mins(59));
    service(&rig).inject(e2b::Rule::on("POST", "/v2/sandboxes"), e2b::Fault::status(500));

    let mut next = rig.sibling(policy_in("plugins/toolbox")).await;
    next.ok("resume", json!({ "workspace": "desk" })).await;

    await_more_than(&next, Duration::from_mins(55)).await;
    next.leave().await;
    rig.leave().await;
}
