use serde_json::{Value, json};

use super::super::rig::{Rig, assert_says};
use super::{policy_with, start, start_with};

impl Rig {
    /// Takes a checkpoint, and returns the input that goes back to it.
    pub(super) async fn checkpoint(&mut self, mut workspace: Value) -> Value {
        workspace["checkpoint"] =
            self.ok("checkpoint", workspace.clone()).await["checkpoint"].take();
        workspace
    }
}

#[tokio::test]
async fn a_rollback_can_be_repeated_and_goes_both_ways() {
    let mut rig = start().await;
    rig.sh("echo 1 > f; echo old > /tmp/gone; sleep 600 &>/dev/null & echo $! > pid").await;
    let first = rig.checkpoint(json!({})).await;
    rig.sh("echo 2 > f; rm /tmp/gone").await;
    let second = rig.checkpoint(json!({})).await;

    for (checkpoint, files) in [(&first, "1\nold\n"), (&first, "1\nold\n"), (&second, "2\n")] {
        let terminal = rig.ok("terminal_open", json!({ "rows": 24, "cols": 80 })).await;
        rig.sh("echo scribble > f; echo new > /tmp/new").await;

        assert_eq!(rig.ok("rollback", checkpoint.clone()).await, Value::Null);

        assert_eq!(rig.sh("cat f /tmp/gone /tmp/new || true").await, files);
        rig.fails("terminal_send", terminal, "terminal.not-found").await;
        assert_eq!(rig.sandboxes().await.len(), 1);
    }
    assert_eq!(
        rig.sh("grep -lsx sleep /proc/[0-9]*/comm || true").await,
        "",
        "only files are saved"
    );
    rig.close().await;
}

#[tokio::test]
async fn a_rollback_that_fails_loses_nothing() {
    let mut rig = start_with(policy_with(&[("max-live = 10", "max-live = 1")])).await;
    let checkpoint = rig.checkpoint(json!({})).await;
    rig.write("work", "precious").await;
    let terminal = rig.ok("terminal_open", json!({ "rows": 24, "cols": 80 })).await;

    rig.fails("rollback", checkpoint, "policy.sandboxes.max-live").await;
    let error = rig.fails("rollback", json!({ "checkpoint": "c1" }), "checkpoint.not-found").await;

    assert_says(&error, "`list_checkpoints`");
    assert_eq!(rig.read("work").await, "precious");
    assert_eq!(rig.ok("terminal_send", terminal).await["exited"], false);
    rig.close().await;
}

#[tokio::test]
async fn deleting_a_checkpoint_or_a_reset_makes_room() {
    let mut rig = start_with(policy_with(&[("max-live = 16", "max-live = 2")])).await;
    let (first, second) = (rig.checkpoint(json!({})).await, rig.checkpoint(json!({})).await);
    let error = rig.fails("checkpoint", json!({}), "policy.snapshots.max-live").await;
    assert_says(&error, "`delete_checkpoint`");

    rig.ok("delete_checkpoint", first.clone()).await;
    rig.fails("rollback", first, "checkpoint.not-found").await;
    let third = rig.checkpoint(json!({})).await;
    let listed = rig.ok("list_checkpoints", json!({})).await;
    assert_eq!(listed["checkpoints"], json!([second["checkpoint"], third["checkpoint"]]));

    rig.ok("rollback", third).await;
    rig.ok("reset", json!({})).await;
    assert_eq!(rig.ok("list_checkpoints", json!({})).await["checkpoints"], json!([]));
    rig.close().await;
}

#[tokio::test]
async fn a_checkpoint_brings_back_a_sandbox_that_has_gone() {
    let mut rig = start().await;
    rig.write("work", "precious").await;
    let checkpoint = rig.checkpoint(json!({})).await;
    rig.sandboxes().await[0].destroy().await.unwrap();

    let error = rig.fails("read_file", json!({ "path": "work" }), "sandbox.gone").await;
    assert_says(&error, "`rollback`");
    rig.ok("rollback", checkpoint).await;

    assert_eq!(rig.read("work").await, "precious");
    rig.close().await;
}
