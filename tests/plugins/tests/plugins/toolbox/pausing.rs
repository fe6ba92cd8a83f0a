use sandplug::sandbox::SandboxState;
use serde_json::json;

use super::super::rig::Rig;
use super::start;

impl Rig {
    async fn state(&self) -> SandboxState {
        self.sandboxes().await[0].info().await.unwrap().state
    }
}

#[tokio::test]
async fn three_rounds_of_pause_and_resume_lose_nothing() {
    let mut rig = start().await;
    for round in 1..=3 {
        rig.sh(&format!("printf {round} >> log")).await;
        rig.ok("pause", json!({})).await;
        assert_eq!(rig.state().await, SandboxState::Paused);
        rig.ok("resume", json!({})).await;
        assert_eq!(rig.state().await, SandboxState::Running);
    }
    assert_eq!(rig.read("log").await, "123");

    rig.ok("pause", json!({})).await;
    rig.close().await;
}

#[tokio::test]
async fn any_tool_resumes_a_paused_workspace_whose_terminals_go_on() {
    let mut rig = start().await;
    let program = json!({ "rows": 24, "cols": 80, "command": "read a; read b; exit $((a + b))" });
    let id = rig.ok("terminal_open", program).await["id"].take();
    rig.ok("terminal_send", json!({ "id": id, "text": "3\n", "wait_ms": 0 })).await;

    for (tool, input) in [("list_dir", json!({ "path": "." })), ("checkpoint", json!({}))] {
        rig.ok("pause", json!({})).await;
        rig.ok("pause", json!({})).await;
        rig.ok(tool, input).await;
        assert_eq!(rig.state().await, SandboxState::Running);
    }

    rig.ok("pause", json!({})).await;
    let end = rig.ok("terminal_send", json!({ "id": id, "text": "4\n", "wait_ms": 60_000 })).await;
    assert_eq!(end["exit_code"], 7, "{end}");
    rig.close().await;
}
