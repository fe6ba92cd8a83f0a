use std::sync::Arc;

use sandplug::{
    Start,
    sandbox::{FailureKind, SandboxPath},
};
use serde_json::json;
use tokio::{task::yield_now, time::timeout};

use super::super::rig::{MAX_WAIT, assert_says};
use super::{policy, start, start_with};

#[tokio::test]
async fn every_tool_is_described_and_refuses_unknown_fields() {
    let mut rig = start().await;
    for tool in &rig.plugin.manifest().tools {
        assert!(!tool.description.is_empty());
        assert_eq!(tool.input_schema["additionalProperties"], false, "{}", tool.name);
        assert!(tool.input_schema["properties"]["workspace"].is_object(), "{}", tool.name);
        for (name, field) in tool.input_schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{}.{name}", tool.name);
        }
    }
    let error = rig.fails("exec", json!({ "command": "true", "timeout": 1 }), "tool.input").await;
    assert_says(&error, "timeout");
    assert_eq!(rig.sandboxes().await.len(), 0, "the sandbox is made at first use");
    rig.close().await;
}

#[tokio::test]
async fn a_sandbox_that_has_gone_is_an_error_until_a_reset() {
    let mut rig = start().await;
    rig.write("work", "precious").await;
    let id = rig.ok("terminal_open", json!({ "rows": 24, "cols": 80 })).await["id"].take();
    rig.sandboxes().await[0].destroy().await.unwrap();

    for (tool, input) in [
        ("exec", json!({ "command": "true" })),
        ("read_file", json!({ "path": "work" })),
        ("glob", json!({ "pattern": "*" })),
        ("terminal_send", json!({ "id": id, "text": "ls\n", "wait_ms": 60_000 })),
        ("terminal_open", json!({ "rows": 24, "cols": 80 })),
    ] {
        let error = rig.fails(tool, input, "sandbox.gone").await;
        assert_eq!(error.kind(), FailureKind::Gone);
        assert_says(&error, "`reset`");
    }
    assert_eq!(rig.sandboxes().await.len(), 0);

    rig.ok("reset", json!({})).await;
    rig.fails("read_file", json!({ "path": "work" }), "file.not-found").await;
    rig.close().await;
}

#[tokio::test]
async fn a_reset_destroys_a_live_sandbox_and_its_terminals() {
    let mut rig = start().await;
    let terminal = rig.ok("terminal_open", json!({ "rows": 24, "cols": 80 })).await;

    rig.ok("reset", json!({})).await;

    assert_eq!(rig.sandboxes().await.len(), 0);
    assert_ne!(rig.ok("terminal_open", json!({ "rows": 24, "cols": 80 })).await, terminal);
    rig.fails("terminal_send", terminal, "terminal.not-found").await;
    rig.close().await;
}

#[tokio::test]
async fn cancelling_a_command_keeps_the_workspace() {
    let mut rig = start().await;
    rig.write("work", "precious").await;
    let files = rig.sandboxes().await[0].files(None).unwrap();

    let call = rig.instance.call("exec", json!({ "command": "touch started; sleep 600" }));
    let started = async {
        while !files.exists(&SandboxPath::parse("started").unwrap()).await.unwrap() {
            yield_now().await;
        }
    };
    tokio::select! {
        result = call => panic!("it ended first: {result:?}"),
        started = timeout(MAX_WAIT, started) => started.unwrap(),
    }

    assert_eq!(rig.read("work").await, "precious");
    rig.close().await;
}

#[tokio::test]
async fn with_only_file_reads_granted_nothing_runs_or_changes() {
    let policy = "version = 1\n[sandboxes]\ntemplates = ['base']\n[files]\nread = ['/']";
    let mut rig = start_with(policy.parse().unwrap()).await;

    assert!(rig.read("/etc/passwd").await.contains("user:"));
    for (tool, input, code) in [
        ("exec", json!({ "command": "touch x" }), "policy.processes"),
        ("write_file", json!({ "path": "x", "text": "" }), "policy.files.write"),
        ("grep", json!({ "pattern": "x" }), "policy.processes"),
        ("terminal_open", json!({ "rows": 1, "cols": 1, "command": ">x" }), "policy.terminals"),
    ] {
        assert_eq!(rig.fails(tool, input, code).await.kind(), FailureKind::Denied);
    }
    rig.fails("read_file", json!({ "path": "x" }), "file.not-found").await;
    rig.close().await;
}

#[tokio::test]
async fn commands_need_no_grant_of_snapshots_ports_or_keys() {
    let mut rig = start_with("version = 1\n[sandboxes]\n[processes]".parse().unwrap()).await;
    rig.fails("exec", json!({ "workspace": "a", "command": "true" }), "policy.kept").await;
    assert_eq!(rig.sandboxes().await.len(), 0);

    assert_eq!(rig.sh("echo hi").await, "hi\n");
    rig.fails("checkpoint", json!({}), "policy.snapshots").await;
    rig.fails("preview", json!({ "port": 8000 }), "policy.ports").await;
    rig.ok("reset", json!({})).await;
    assert_eq!(rig.sh("echo again").await, "again\n");
    rig.close().await;
}

#[tokio::test]
async fn a_lent_workspace_is_used_and_never_reset_or_rolled_back() {
    let rig = start().await;
    let desk = rig.tenant.desk("the lender's").await;
    let lend = |start: Start| start.lend("workspace", Arc::clone(&desk));
    let mut borrower = rig.tenant.start(rig.plugin.clone(), policy(), lend).await;

    assert_eq!(borrower.sh("cat note; printf ' and ours' >> note").await, "the lender's");
    for tool in ["reset", "checkpoint", "pause", "resume"] {
        borrower.fails(tool, json!({}), "sandbox.lent").await;
    }
    borrower.fails("rollback", json!({ "checkpoint": "c1" }), "sandbox.lent").await;
    assert_eq!(borrower.sandboxes().await.len(), 0);
    borrower.sh_in("a", "! test -e note").await;
    borrower.ok("reset", json!({ "workspace": "a" })).await;
    borrower.close().await;

    let note = desk.files(None).unwrap().read(&SandboxPath::parse("note").unwrap(), 100).await;
    assert_eq!(note.unwrap(), b"the lender's and ours");
    desk.destroy().await.unwrap();
    rig.close().await;
}
