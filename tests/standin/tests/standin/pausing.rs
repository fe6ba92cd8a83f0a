use std::{thread, time::Duration};

use sandplug_standin::e2b::StandIn;
use serde_json::{Value, json};

use crate::wire::{Rig, data, eventually, shell};

const HOUR: Duration = Duration::from_hours(1);

/// The statuses of a timeout, a network update, a snapshot, a fork and a pause.
fn changes(rig: &Rig) -> [u16; 5] {
    ["POST timeout", "PUT network", "POST snapshots", "POST fork", "POST pause"].map(|action| {
        rig.api(&action.replace(' ', " /sandboxes/{id}/"), &json!({ "timeout": 60 })).status
    })
}

#[test]
fn a_paused_sandbox_looks_dead_to_the_proxy_and_to_some_of_the_api() {
    let rig = Rig::new();
    assert_eq!(rig.pause(&json!({})), 204);
    assert_eq!(rig.process("List", &json!({}))["message"], "The sandbox was not found");
    assert_eq!((rig.health(), changes(&rig)), (502, [404, 404, 404, 409, 409]));

    let list = |query: &str| rig.api(&format!("GET /v2/sandboxes?{query}"), &Value::Null);
    let first_state = |query| list(query).json()[0]["state"].clone();
    let states = ["", "state=paused", "state=running"].map(first_state);
    assert_eq!(json!(states), json!(["paused", "paused", null]));
    assert_eq!(list("").header("x-total-running"), Some("0"));

    assert_eq!(rig.api("DELETE /sandboxes/{id}", &Value::Null).status, 204);
    assert_eq!((rig.pause(&json!({})), rig.resume(&json!({}))), (404, 404));
}

#[test]
fn a_pause_cuts_the_streams_and_keeps_the_processes() {
    let rig = Rig::new();
    let mut left_open = rig.start(&shell("cat"));
    let cat = left_open.started();
    assert_eq!(rig.pause(&json!({})), 204);
    assert!(left_open.rest().is_err());
    assert_eq!(rig.detail()["pauseMode"], "full");
    assert_eq!([rig.resume(&json!({ "timeout": 900 })), rig.resume(&json!({}))], [201, 200]);
    assert_eq!(rig.seconds_to_live(), 900);

    let mut closed = rig.connect(&cat);
    closed.started();
    rig.process("SendInput", &json!({ "process": cat, "input": { "stdin": "aGk=" } }));
    assert_eq!(data(&closed.frame()), "hi");
    drop(closed);
    assert_eq!(rig.pause(&json!({})), 204);
    let seen: Vec<_> = rig.standin.interruptions().iter().map(|it| it.open_streams).collect();
    assert_eq!(seen, [1, 0]);
}

#[test]
fn a_pause_or_a_resume_without_memory_is_a_reboot() {
    let rig = Rig::new();
    let without_memory = || json!({ "memory": false });
    for (pause, mode, resume) in
        [(without_memory(), "filesystem", json!({})), (json!({}), "full", without_memory())]
    {
        rig.run(&format!("echo {mode} >> log"));
        rig.start(&shell("sleep 600")).started();
        assert_eq!((rig.pause(&pause), &rig.detail()["pauseMode"]), (204, &json!(mode)));
        assert_eq!(rig.resume(&resume), 201);
        assert_eq!(rig.process("List", &json!({})), json!({}));
        assert_eq!(rig.run("grep -lx sleep /proc/[0-9]*/comm 2>/dev/null"), "");
    }
    assert_eq!(rig.run("cat log"), "filesystem\nfull\n");
}

#[test]
fn in_the_middle_of_a_change_others_are_refused() {
    let rig = Rig::new().create(&json!({ "autoPause": true, "autoResume": { "enabled": true } }));
    let during = |line: &str, check: &dyn Fn()| {
        let earlier = rig.standin.interruptions().len();
        rig.standin.hold_transitions(true);
        let change = thread::spawn({
            let (rig, line) = (rig.clone(), line.to_owned());
            move || rig.api(&line, &json!({})).status
        });
        eventually(|| rig.standin.interruptions().len() > earlier);
        check();
        rig.standin.hold_transitions(false);
        change.join().unwrap()
    };
    let busy = || assert_eq!(rig.pause(&json!({})), 503);
    assert_eq!(during("POST /sandboxes/{id}/snapshots", &busy), 201);
    let pausing = || {
        assert_eq!((rig.health(), changes(&rig)), (409, [409; 5]));
        let detail = rig.detail();
        assert_eq!((&detail["state"], detail.get("pauseMode")), (&json!("paused"), None));
    };
    assert_eq!(during("POST /sandboxes/{id}/pause", &pausing), 204);
}

#[test]
fn a_timeout_pauses_each_time_and_only_a_full_pause_wakes() {
    let settings = json!({ "timeout": 200, "autoPause": true, "autoResume": { "enabled": true } });
    let rig = Rig::new().create(&settings);
    rig.run("printf k > note");
    for _ in 0..2 {
        rig.standin.pass_time(HOUR);
        eventually(|| rig.detail()["pauseMode"] == "full");
        assert_eq!((rig.run("cat note"), rig.seconds_to_live()), ("k".into(), 300));
    }
    rig.pause(&json!({ "memory": false }));
    assert_eq!(rig.health(), 502);

    let mut settings = settings;
    settings["autoPauseMemory"] = json!(false);
    assert_eq!(rig.try_create(&settings).status, 400);
    settings["autoResume"]["enabled"] = json!(false);
    let rig = rig.create(&settings);
    rig.standin.pass_time(HOUR);
    eventually(|| rig.detail()["pauseMode"] == "filesystem");
}

#[test]
fn a_paused_sandbox_is_kept_for_its_retention_or_for_ever() {
    let rig = Rig::new();
    let retain = |body| rig.api("PUT /sandboxes/{id}/paused-retention", &body).status;
    let seconds = |seconds: Value| retain(json!({ "pausedRetentionSeconds": seconds }));
    assert_eq!([retain(json!({})), seconds(json!(3599)), seconds(json!(3600))], [400, 400, 204]);
    assert_eq!(rig.detail()["expiresAt"], Value::Null);
    rig.pause(&json!({}));
    assert!(rig.detail()["expiresAt"].is_string());

    seconds(Value::Null);
    rig.standin.pass_time(HOUR * 1000);
    assert_eq!(rig.detail().get("expiresAt"), Some(&Value::Null));
    assert_eq!(seconds(json!(3600)), 204);
    rig.standin.pass_time(HOUR);
    eventually(|| rig.standin.sandbox_ids().is_empty());
}

#[test]
fn a_dead_envd_is_paused_only_with_its_memory_and_resumed_only_without() {
    let rig = Rig::new();
    let mut stream = rig.start(&shell("read; kill -9 $PPID"));
    rig.process("CloseStdin", &json!({ "process": stream.started() }));
    eventually(|| rig.health() == 502);
    drop(stream);

    let requests = [json!({ "requireHealthyGuest": true }), json!({ "memory": false }), json!({})];
    assert_eq!(requests.map(|request| rig.pause(&request)), [503, 503, 204]);
    assert_eq!(rig.detail()["envdUnresponsiveAtPause"], true);
    let refusal = rig.api("POST /v2/sandboxes/{id}/connect", &json!({})).json();
    assert_eq!(refusal["error_code"], "sandbox_snapshot_guest_agent_unresponsive");
    assert_eq!((rig.resume(&json!({ "memory": false })), rig.health()), (201, 204));
}

#[test]
fn the_cap_counts_running_sandboxes_and_names_no_time_to_wait() {
    let rig = Rig::with(StandIn::builder().max_sandboxes(1));
    let refused = rig.try_create(&json!({}));
    assert_eq!((refused.status, refused.header("retry-after")), (429, None));
    rig.pause(&json!({}));
    let other = rig.create(&json!({}));
    assert_eq!(rig.resume(&json!({})), 429);
    other.api("DELETE /sandboxes/{id}", &Value::Null);
    assert_eq!(rig.resume(&json!({})), 201);
}

#[test]
fn only_a_timeout_is_clamped_to_the_plan_in_silence() {
    let rig = Rig::new();
    assert_eq!(rig.api("POST /sandboxes/{id}/timeout", &json!({ "timeout": 999_999 })).status, 204);
    assert!((86_340..86_460).contains(&rig.seconds_to_live()));
    rig.pause(&json!({}));
    let statuses = [0, 86_401].map(|timeout| rig.resume(&json!({ "timeout": timeout })));
    assert_eq!((statuses, &rig.detail()["state"]), ([400, 400], &json!("paused")));
}

#[test]
fn metrics_start_empty_and_logs_go_both_ways() {
    let rig = Rig::new();
    let get = |path: &str| rig.api(&format!("GET {path}"), &Value::Null).json();
    assert_eq!(get("/sandboxes/{id}/metrics"), json!([]));
    assert!(get("/sandboxes/{id}/metrics")[0]["memUsed"].as_u64() > Some(0));
    assert_eq!(get("/sandboxes/{id}/metrics?end=1"), json!([]));

    rig.pause(&json!({}));
    let logs = |query| get(&format!("/v2/sandboxes/{{id}}/logs?{query}"));
    let first = |query| logs(query)["logs"][0]["message"].clone();
    let found = ["", "direction=backward", "search=pau", "level=error"].map(first);
    assert_eq!(json!(found), json!(["created", "paused", "paused", null]));
    assert_eq!(logs("limit=1001")["code"], 400);
}
