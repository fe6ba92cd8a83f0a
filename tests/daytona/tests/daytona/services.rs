//! Docker, volume pulls, exposed ports, MCP, and the desktop's further routes.

use sandplug_sandbox::{
    FailureKind, Processes, Sandbox, Service,
    desktop::{Point, launcher},
};
use sandplug_test_guests::{DESKTOP_PROBE, machine_has};
use serde_json::json;

use crate::rig::{Rig, assert_fails, body_of, eventually, path, sh};

#[tokio::test]
async fn docker_and_a_volume_say_how_they_are() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let ask = async |service| sandbox.service(&service).await.unwrap();
    assert_eq!(ask(Service::DockerStatus { wait_millis: 60_000 }).await["state"], "not_present");
    let pull =
        Service::PullVolume { volume: "vol_1".into(), request_id: "r".into(), wait_millis: 0 };
    assert_eq!(ask(pull).await["status"], "unchanged");
}

#[tokio::test]
async fn an_exposed_port_is_listed_until_it_is_withdrawn() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let ask = async |service| sandbox.service(&service).await.unwrap();
    sandbox.ports().unwrap().url(8000).await.unwrap();
    assert_eq!(ask(Service::ListExposedPorts).await[0]["port"], 8000);
    ask(Service::UnexposePort { port: 8000 }).await;
    assert_eq!(ask(Service::ListExposedPorts).await, json!([]));
}

#[tokio::test]
async fn the_mcp_endpoint_comes_with_a_token_of_its_own() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    assert_fails(sandbox.mcp(Some(&json!({}))).await, FailureKind::Unsupported, "services.mcp");

    let way = sandbox.mcp(None).await.unwrap();

    assert!(way.url.ends_with("/mcp") && way.headers[0].1.starts_with("Bearer "));
    let grant = body_of(&rig.sent("POST", "/access-token").pop().unwrap());
    assert_eq!(grant["operations"], json!(["toolbox:exec", "toolbox:fs"]));
}

#[tokio::test]
async fn the_desktop_has_helpers_nodes_and_recordings() {
    if !machine_has(DESKTOP_PROBE) {
        return;
    }
    let (rig, all) = (Rig::new(), || "all".to_owned());
    let sandbox = rig.sandbox().await;
    let ask = async |service| sandbox.service(&service).await.unwrap();
    sandbox.desktop().unwrap().start(Point { x: 1024, y: 768 }).await.unwrap();
    ask(Service::RestartDesktopHelper { name: "xvfb".into() }).await;
    assert!(ask(Service::ListDesktopHelpers).await.to_string().contains("\"Running\":true"));
    for (stderr, key) in [(false, "logs"), (true, "errors")] {
        assert!(
            ask(Service::ReadDesktopHelperLog { name: "xvfb".into(), stderr }).await[key]
                .is_string()
        );
    }

    let recording = ask(Service::StartRecording { label: None }).await;
    let pad = launcher(["xterm", "-T", "pad", "-e", "sh", "-c", "head -n 1 > typed"]);
    sandbox.commands().run(&pad).await.unwrap();
    let find =
        || Service::FindNodes { scope: all(), pid: None, role: None, name: Some("pa".into()) };
    eventually(async || ask(find()).await["matches"][0].is_object()).await;
    let id = ask(find()).await["matches"][0]["id"].as_str().unwrap().to_owned();
    let tree = ask(Service::ReadNodeTree { scope: all(), pid: None, max_depth: Some(3) }).await;
    assert!(tree.to_string().contains(&id));
    ask(Service::FocusNode { id: id.clone() }).await;
    ask(Service::InvokeNode { id: id.clone(), action: None }).await;
    ask(Service::SetNodeValue { id, value: "a\n".into() }).await;
    assert_eq!(sh(&sandbox, "until [ -s typed ]; do sleep 0.05; done; cat typed").await, "a\n");

    let id = || recording["id"].as_str().unwrap().to_owned();
    ask(Service::StopRecording { id: id() }).await;
    let file = path(ask(Service::GetRecording { id: id() }).await["filePath"].as_str().unwrap());
    assert!(!sandbox.files(None).unwrap().read(&file, 1 << 20).await.unwrap().is_empty());
    ask(Service::DeleteRecording { id: id() }).await;
    assert_eq!(ask(Service::ListRecordings).await["recordings"], json!([]));
}
