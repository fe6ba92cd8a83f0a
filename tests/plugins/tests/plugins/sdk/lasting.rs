//! The parts of the scenario for sandboxes that last: pausing, snapshots, volumes, ports and state.

use std::sync::Arc;

use sandplug::{
    Start,
    sandbox::{SandboxState, feature},
};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use super::{
    super::rig::{Rig, fetch},
    Guest, policy,
};

pub(super) async fn a_sandbox_rests_and_changes(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "paused": "paused",
        "refused": "sandbox.not-running",
        "listed": true,
        "woke": true,
        "stopped": "stopped",
        "log": "1",
    });
    assert_eq!(rig.twice("rest", json!({})).await, expected);

    rig.ok("amend", json!({})).await;
    let amended = rig.ok("amend", json!({})).await;
    let expected = json!({
        "labels": rig.provider.supports(feature::SANDBOX_RELABEL).then(|| json!({ "k": "v" })),
        "env": rig.provider.supports(feature::SANDBOX_UPDATE_ENV).then_some("3\n"),
        "idle": rig.provider.supports(feature::LIFECYCLE_IDLE).then_some(true),
        // What a provider has observed of so young a sandbox is its own affair.
        "metrics": amended["metrics"].as_bool().unwrap(),
        "logs": amended["logs"].as_u64().unwrap(),
    });
    assert_eq!(amended, expected);
}

pub(super) async fn snapshots_and_forks_hold_the_files_of_their_moment(rig: &mut Rig, _: &Guest) {
    let expected = json!({ "forks": ["b", "b"], "restored": "a", "before": ["one"], "after": [] });
    assert_eq!(rig.twice("copy", json!({})).await, expected);
}

pub(super) async fn a_volume_carries_files_both_ways(rig: &mut Rig, _: &Guest) {
    let has_files = rig.provider.supports(feature::VOLUMES_FILES);
    let (seen, written) = if has_files { ("in", Some("out")) } else { ("", None) };
    let expected = json!({ "seen": seen, "written": written, "before": ["data"], "after": [] });
    assert_eq!(rig.twice("volume", json!({})).await, expected);
}

pub(super) async fn a_server_answers_after_the_call_has_returned(rig: &mut Rig, _: &Guest) {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    rig.ok("serve", json!({})).await;
    let served = rig.ok("serve", json!({})).await;
    // The E2B stand-in cannot hide the carrier's port in the local sandbox that it runs.
    let ports = if rig.provider.name() == "e2b" { json!([8000, 61080]) } else { json!([8000]) };
    assert_eq!(served["ports"], ports);
    assert_eq!(served["narrowed"], json!(["a.example.invalid"]));
    let refusal = ["b.example.invalid", "the sandbox's own network rules need `b.example.invalid`"];
    let refusals = Vec::from_iter(rig.provider.supports(feature::NETWORK_LOG).then_some(refusal));
    assert_eq!(served["refused"], json!(refusals));
    assert_eq!(served["reset"], json!(["*.example.invalid"]));

    let (status, page) = fetch(&served, "/").await;
    assert!(status == 200 && page.contains("Directory listing for /"), "{status}: {page}");
}

pub(super) async fn a_session_keeps_its_state_and_output_is_replayed(rig: &mut Rig, _: &Guest) {
    let can_replay = rig.provider.supports(feature::PROCESSES_REPLAY);
    let expected = json!({
        "seen": "12 /usr/bin\n",
        "closed": "session.not-found",
        "replayed": can_replay.then_some(["again\n", "process.not-found"]),
    });
    assert_eq!(rig.twice("session", json!({})).await, expected);
}

pub(super) async fn text_is_found_and_replaced(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "lines": [["/home/user/d/a.txt", 2, "two é"]],
        "names": ["/home/user/d/a.txt"],
        "missing": "file.not-found",
        "text": "one\n2 é\n2\n",
    });
    assert_eq!(rig.twice("find", json!({})).await, expected);
}

pub(super) async fn signed_urls_and_tokens_let_others_in(rig: &mut Rig, _: &Guest) {
    rig.ok("share", json!({})).await;
    let shared = rig.ok("share", json!({})).await;
    let get = async |url: &Value| fetch(&json!({ "url": url, "headers": {} }), "").await;
    let features = [feature::SHARING, feature::SHARING_PORTS, feature::SHARING_TOKENS];
    let given = ["files", "port", "token"].map(|name| !shared[name].is_null());
    assert_eq!(given, features.map(|feature| rig.provider.supports(feature)));
    assert_eq!(shared["too_wide"], "policy.files.write");

    if let Some(files) = shared["files"].as_object() {
        assert_eq!(
            (get(&files["down"]).await, &files["lasts"]),
            ((200, "shared".into()), &json!(true))
        );
        let (status, body) = get(&files["up"]).await;
        assert!((400..500).contains(&status) && body != "shared", "an upload URL reads nothing");
    }
    if shared["port"].is_string() {
        assert_eq!(get(&shared["port"]).await.0, 502, "it is let in, and finds no server");
    }
    if let Some(token) = shared["token"][1].as_str() {
        let way = json!({ "url": shared["token"][0], "headers": { "authorization": format!("Bearer {token}") } });
        assert_eq!(fetch(&way, "/processes").await.0, 200);
        assert_eq!(fetch(&way, "/files/download?path=/home/user/f").await.0, 403);
    }
}

pub(super) async fn a_placement_is_honoured_or_refused(rig: &mut Rig, _: &Guest) {
    let placed = json!({
        "info": ["earth", true, true, 0, "linux"],
        "build": ["built\n", "ready"],
        "entrypoint": "is up\n",
    });
    let expected = json!({
        "refused": ["policy.sandboxes.regions", "policy.sandboxes.max-gpus", "policy.sandboxes.macos"],
        "placed": rig.provider.supports(feature::SANDBOX_SPOT).then_some(placed),
    });
    assert_eq!(rig.twice("place", json!({})).await, expected);
}

pub(super) async fn a_kept_sandbox_is_found_by_the_next_instance(rig: &mut Rig, _: &Guest) {
    let key = json!({ "key": "chat é" });
    let mut earlier = rig.sibling(policy()).await;
    let first = earlier.ok("workspace", key.clone()).await;
    assert_eq!(first, json!({ "id": first["id"], "log": "su", "keys": ["chat é"] }));
    earlier.leave().await;

    let kept = rig.sandboxes().await.remove(0);
    assert_eq!(first["id"], kept.id());
    kept.lifecycle().unwrap().pause().await.unwrap();
    let second = rig.ok("workspace", key.clone()).await;
    assert_eq!(second, json!({ "id": kept.id(), "log": "suu", "keys": ["chat é"] }));

    kept.destroy().await.unwrap();
    rig.fails("workspace", key.clone(), "sandbox.lost").await;
    assert_eq!(rig.ok("forget", key.clone()).await, json!({ "keys": [] }));
    assert_eq!(rig.ok("workspace", key.clone()).await["log"], "su");
    assert_eq!(rig.twice("forget", key).await, json!({ "keys": [] }));
}

pub(super) async fn state_changes_only_as_expected(rig: &mut Rig, _: &Guest) {
    let expected = json!({
        "swaps": [false, true, true],
        "keys": ["a/1", "a/2"],
        "value": "z",
        "removed": true,
    });
    assert_eq!(rig.twice("remember", json!({})).await, expected);
}

pub(super) async fn a_lent_sandbox_can_be_used_but_not_ended(rig: &mut Rig, _: &Guest) {
    let desk = rig.tenant.desk("héllo").await;
    let lend = |start: Start| start.lend("desk", Arc::clone(&desk));
    let mut borrower = rig.tenant.start(rig.plugin.clone(), policy(), lend).await;

    let expected = json!({ "note": "héllo", "refused": "sandbox.lent", "other": false });
    assert_eq!(borrower.twice("borrow", json!({})).await, expected);

    borrower.close().await;
    assert_eq!(desk.info().await.unwrap().state, SandboxState::Running);
    desk.destroy().await.unwrap();
}
