use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use super::super::rig::{assert_says, fetch};
use super::start;

#[tokio::test]
async fn a_server_in_a_kept_workspace_answers_after_its_instance_has_closed() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let mut rig = start().await;
    let mut builder = rig.sibling(super::policy()).await;
    builder
        .sh_in("app", "printf héllo > page; python3 -m http.server 8000 >server.log 2>&1 &")
        .await;

    let way = builder.ok("preview", json!({ "workspace": "app", "port": 8000 })).await;
    // On Docker a URL answers only while some program has the sandbox open.
    let _open = if rig.provider.name() == "docker" { rig.sandboxes().await } else { Vec::new() };
    builder.leave().await;

    assert_eq!(fetch(&way, "/page").await, (200, "héllo".into()));
    let silent = json!({ "workspace": "app", "port": 8001, "wait_ms": 0 });
    assert_says(&rig.fails("preview", silent, "port.not-listening").await, "[8000]");
    rig.ok("reset", json!({ "workspace": "app" })).await;
    rig.close().await;
}
