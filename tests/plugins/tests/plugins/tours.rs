//! The tour, which gives the same result in every language.

use std::path::PathBuf;

use sandplug_test_guests::{project, rust, workspace};
use serde_json::{Value, json};

use super::rig::{Rig, policy_in};
use crate::recorded::{Recording, replayed};

async fn tour(language: &str, component: Option<PathBuf>) {
    let Some(component) = component else { return };
    let folder = format!("examples/tour-{language}");
    let cases = std::fs::read(workspace().join(&folder).join("tests.json")).unwrap();
    let own = serde_json::from_slice::<Value>(&cases).unwrap()["cases"][0]["calls"][0].take();
    let mut rig = Rig::start(component.clone(), policy_in(&folder), None).await;

    assert_eq!(rig.ok("tour", own["input"].clone()).await, own["result"]);
    for (text, bytes, sha256) in [
        ("", 0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        (
            "\"$(a)\"\\\0\r\n🦀",
            14,
            "c855fa26aab043b1afb428c4a8f4e47fe5e1927d5940e09829c8e5bdf65e80c5",
        ),
    ] {
        let expected = json!({ "bytes": bytes, "sha256": sha256, "terminal_size": "24 80" });
        assert_eq!(rig.ok("tour", json!({ "text": text })).await, expected);
    }

    let (recording, policy) = (Recording::new(), policy_in(&folder));
    let mut recorded = rig.tenant.start(rig.plugin.clone(), policy, |it| recording.of(it)).await;
    let results = [
        recorded.ok("tour", own["input"].clone()).await,
        recorded.ok("tour", json!({ "text": "again" })).await,
    ];
    assert_eq!(results[0], own["result"]);
    recorded.leave().await;
    rig.close().await;
    assert_eq!(replayed(&component, &recording.path()).await, results);
}

#[tokio::test]
async fn in_rust() {
    tour("rust", Some(rust("tour-rust"))).await;
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn in_python() {
    tour("python", project("examples/tour-python")).await;
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn in_js() {
    tour("js", project("examples/tour-js")).await;
}

#[tokio::test]
#[ignore = "`cargo xtask test --all` runs it"]
async fn in_go() {
    tour("go", project("examples/tour-go")).await;
}

#[tokio::test]
async fn in_c() {
    tour("c", project("examples/tour-c")).await;
}
