//! Workspaces that are kept under a key.

use std::{collections::HashSet, time::Duration};

use futures::future::join_all;
use sandplug::sandbox::{FailureKind, SandboxState};
use serde_json::{Value, json};

use super::super::rig::{MAX_WAIT, Rig, assert_says};
use super::{policy, policy_with, start, start_with};

fn chat() -> Value {
    json!({ "workspace": "chat-1" })
}

/// An instance of the same plugin and tenant, as another process would have it.
async fn elsewhere(rig: &Rig) -> Rig {
    let plugin = rig.tenant.load(sandplug_test_guests::rust("toolbox")).await;
    rig.tenant.start(plugin, policy(), |start| start).await
}

#[tokio::test]
async fn a_workspace_and_its_checkpoints_are_found_by_a_new_host() {
    let mut first = start().await;
    let mut second = elsewhere(&first).await;
    first.sh_in("chat-1", "printf 1 > f").await;
    let checkpoint = first.checkpoint(chat()).await;
    first.sh_in("chat-1", "printf 2 > f").await;
    first.ok("pause", chat()).await;
    first.leave().await;

    assert_eq!(second.sh_in("chat-1", "cat f").await, "2");
    second.ok("rollback", checkpoint).await;
    assert_eq!(second.sh_in("chat-1", "cat f").await, "1");

    second.ok("reset", chat()).await;
    assert_eq!(second.ok("list_checkpoints", chat()).await["checkpoints"], json!([]));
    second.close().await;
}

#[tokio::test]
async fn a_rollback_is_seen_by_a_host_that_has_the_workspace_open() {
    let tight =
        policy_with(&[("max-live = 10", "max-live = 2"), ("sandboxes = 8", "sandboxes = 1")]);
    let mut rig = start_with(tight).await;
    let mut other = elsewhere(&rig).await;
    let checkpoint = rig.checkpoint(chat()).await;

    for _ in 0..2 {
        rig.sh_in("chat-1", "touch scribble").await;
        let open = json!({ "workspace": "chat-1", "rows": 24, "cols": 80 });
        let terminal =
            json!({ "workspace": "chat-1", "id": rig.ok("terminal_open", open).await["id"] });

        other.ok("rollback", checkpoint.clone()).await;

        rig.sh_in("chat-1", "! test -e scribble").await;
        rig.fails("terminal_send", terminal, "terminal.not-found").await;
    }
    rig.ok("rollback", checkpoint).await;
    assert_eq!(rig.sandboxes().await.len(), 1);
    other.ok("reset", chat()).await;
    other.close().await;
    rig.close().await;
}

#[tokio::test]
async fn workspaces_share_no_files_checkpoints_or_terminals() {
    let mut rig = start().await;
    rig.sh_in("a b", "touch mine").await;
    let id = rig.checkpoint(json!({ "workspace": "a b" })).await["checkpoint"].take();
    let open = json!({ "workspace": "a b", "rows": 24, "cols": 80 });
    let terminal = rig.ok("terminal_open", open).await["id"].take();

    for key in [json!("b"), Value::Null] {
        rig.fails("read_file", json!({ "workspace": key, "path": "mine" }), "file.not-found").await;
        let send = json!({ "workspace": key, "id": terminal });
        rig.fails("terminal_send", send, "terminal.not-found").await;
        for id in [id.clone(), format!("{} a", id.as_str().unwrap()).into()] {
            let input = json!({ "workspace": key, "checkpoint": id });
            rig.fails("rollback", input.clone(), "checkpoint.not-found").await;
            rig.fails("delete_checkpoint", input, "checkpoint.not-found").await;
        }
        rig.ok("reset", json!({ "workspace": key })).await;
    }

    rig.ok("rollback", json!({ "workspace": "a b", "checkpoint": id })).await;
    rig.sh_in("a b", "test -e mine").await;
    rig.ok("reset", json!({ "workspace": "a b" })).await;
    rig.close().await;
}

#[tokio::test]
async fn a_lost_workspace_is_an_error_until_a_rollback_or_a_reset() {
    let mut rig = start().await;
    rig.sh_in("chat-1", "printf precious > work").await;
    let checkpoint = rig.checkpoint(chat()).await;

    for (remedy, input, files) in [("rollback", checkpoint, "precious"), ("reset", chat(), "")] {
        rig.sandboxes().await[0].destroy().await.unwrap();
        for tool in ["resume", "pause", "checkpoint"] {
            assert_eq!(rig.fails(tool, chat(), "sandbox.lost").await.kind(), FailureKind::Gone);
        }
        let exec = json!({ "workspace": "chat-1", "command": "true" });
        assert_says(&rig.fails("exec", exec, "sandbox.lost").await, &format!("`{remedy}`"));
        assert_eq!(rig.sandboxes().await.len(), 0);

        rig.ok(remedy, input).await;
        assert_eq!(rig.sh_in("chat-1", "cat work || true").await, files);
    }
    rig.ok("reset", chat()).await;
    rig.close().await;
}

#[tokio::test]
async fn a_workspace_pauses_at_its_timeout_also_after_a_rollback() {
    let mut rig = start().await;
    rig.sh_in("chat-1", "printf k > f").await;
    let checkpoint = rig.checkpoint(chat()).await;

    for _ in 0..2 {
        let sandbox = rig.sandboxes().await.remove(0);
        sandbox.set_lifetime(Duration::from_secs(1)).await.unwrap();
        assert!(sandbox.wait_for(&SandboxState::Paused, MAX_WAIT).await.unwrap());

        assert_eq!(rig.sh_in("chat-1", "cat f").await, "k");
        rig.ok("rollback", checkpoint.clone()).await;
    }
    rig.ok("reset", chat()).await;
    rig.close().await;
}

#[tokio::test]
async fn a_key_is_text_of_up_to_a_hundred_bytes() {
    let mut rig = start().await;
    for bad in ["a\nb".into(), "x".repeat(101)] {
        let error = rig.fails("pause", json!({ "workspace": bad }), "tool.input").await;
        assert_says(&error, "1 to 100 bytes");
    }
    assert_eq!(rig.sandboxes().await.len(), 0);

    let longest = json!({ "workspace": format!("../$(é) {}", "x".repeat(91)) });
    let checkpoint = rig.checkpoint(longest.clone()).await;
    rig.ok("rollback", checkpoint).await;
    rig.ok("reset", longest).await;
    rig.close().await;
}

#[tokio::test]
async fn eight_first_uses_at_once_share_one_sandbox() {
    let mut rig = start().await;
    let mut racers = join_all((0..8).map(|_| rig.sibling(policy()))).await;

    let uses = racers.iter_mut().map(|racer| racer.sh_in("chat-1", "mktemp -p ."));
    let made: HashSet<_> = join_all(uses).await.into_iter().collect();

    let found = rig.sh_in("chat-1", "ls -d ./tmp.*").await;
    assert_eq!(found.split_inclusive('\n').map(String::from).collect::<HashSet<_>>(), made);
    assert_eq!((made.len(), rig.sandboxes().await.len()), (8, 1));
    join_all(racers.into_iter().map(Rig::leave)).await;
    rig.ok("reset", chat()).await;
    rig.close().await;
}

#[tokio::test]
async fn with_every_workspace_in_use_a_rollback_works_and_a_new_key_leaves_nothing() {
    let mut rig = start().await;
    let mut workspaces: Vec<_> =
        (1..=8).map(|key| json!({ "workspace": key.to_string() })).collect();
    workspaces.push(json!({}));
    for workspace in &workspaces {
        rig.ok("resume", workspace.clone()).await;
    }

    let error = rig.fails("resume", chat(), "policy.kept.sandboxes").await;
    assert_says(&error, "`reset`");
    for workspace in &workspaces[7..] {
        let checkpoint = rig.checkpoint(workspace.clone()).await;
        rig.ok("rollback", checkpoint).await;
    }

    assert_eq!(rig.sandboxes().await.len(), 9);
    for workspace in workspaces {
        rig.ok("reset", workspace).await;
    }
    rig.close().await;
}

#[tokio::test]
async fn a_command_that_crosses_the_timeout_runs_once_and_returns() {
    let mut rig = start_with(policy_with(&[("lifetime = \"1h\"", "lifetime = '6s'")])).await;
    let mut other = rig.sibling(policy_with(&[("lifetime = \"1h\"", "lifetime = '6s'")])).await;
    let command = "printf a >> log; sleep 8; cat log";

    let printed = tokio::join!(rig.sh_in(None, command), other.sh_in("chat-1", command));

    assert_eq!(printed, ("a".into(), "a".into()));
    other.ok("reset", chat()).await;
    other.leave().await;
    rig.close().await;
}

#[tokio::test]
async fn edits_from_several_hosts_are_all_kept() {
    let mut rig = start().await;
    rig.sh_in("chat-1", "seq -f '<%g 0>' 4 > f; seq 20000 >> f").await;

    join_all((1..=4).map(async |line| {
        let mut editor = elsewhere(&rig).await;
        for count in 0..5 {
            let [old, new] = [count, count + 1].map(|count| format!("<{line} {count}>"));
            let edit =
                json!({ "workspace": "chat-1", "path": "f", "old_text": old, "new_text": new });
            editor.ok("edit", edit).await;
        }
        editor.leave().await;
    }))
    .await;

    assert_eq!(
        rig.sh_in("chat-1", "head -4 f | xargs; wc -l < f").await,
        "<1 5> <2 5> <3 5> <4 5>\n20004\n"
    );
    rig.ok("reset", chat()).await;
    rig.close().await;
}
