use sandplug_standin::e2b::StandIn;
use serde_json::{Value, json};

use crate::wire::{Rig, shell};

const FORK: &str = "POST /sandboxes/{id}/fork";
const SNAPSHOT: &str = "POST /sandboxes/{id}/snapshots";

#[test]
fn a_snapshot_and_a_fork_cut_the_streams_of_a_source_that_runs_on() {
    let rig = Rig::new();
    let cat = rig.start(&shell("cat")).started();
    for line in [SNAPSHOT, FORK] {
        let mut stream = rig.connect(&cat);
        stream.started();
        assert_eq!(rig.api(line, &json!({})).status, 201);
        assert!(stream.rest().is_err());
    }
    assert_eq!(rig.process("List", &json!({}))["processes"][0]["pid"], cat["pid"]);
    assert_eq!(rig.seconds_to_live(), 300);
}

#[test]
fn a_fork_has_fifteen_seconds_and_its_sources_settings() {
    let settings = json!({ "autoPause": true, "metadata": { "k": "v" }, "envVars": { "A": "b" } });
    let source = Rig::new().create(&settings);
    source.run("echo kept > note");
    source.api("PUT /sandboxes/{id}/network", &json!({ "denyOut": ["203.0.113.7"] }));
    let fork = |request| source.adopt(&source.api(FORK, &request).json()[0]["sandbox"]);
    assert_eq!(fork(json!({})).seconds_to_live(), 15);

    let fork = fork(json!({ "timeout": 600 }));
    assert_eq!(fork.run("echo $A $E2B_SANDBOX_ID; cat note"), format!("b {}\nkept\n", fork.id));
    assert_ne!(fork.token, source.token);
    for field in ["metadata", "network", "lifecycle"] {
        assert_eq!(fork.detail()[field], source.detail()[field]);
    }
}

#[test]
fn a_fork_is_201_even_if_every_one_failed() {
    let rig = Rig::with(StandIn::builder().max_sandboxes(3));
    for request in [json!({ "count": 0 }), json!({ "count": 3 }), json!({ "timeout": 0 })] {
        assert_eq!(rig.api(FORK, &request).status, 400, "{request}");
    }
    assert!(rig.standin.interruptions().is_empty());

    rig.create(&json!({}));
    for failed in [1, 2] {
        let mut answer = rig.api(FORK, &json!({ "count": 2, "timeout": 600 }));
        let results = answer.json();
        let refused = results.as_array().unwrap().iter().filter(|it| it["error"]["code"] == 429);
        assert_eq!((answer.status, refused.count()), (201, failed), "{results}");
    }
}

#[test]
fn an_idempotency_key_forks_and_saves_once() {
    let rig = Rig::new();
    for (line, key) in [(FORK, "a"), (SNAPSHOT, "b")] {
        let body = json!({ "timeout": 600 });
        let send = || rig.try_api(line, &[("idempotency-key", key)], &body).unwrap().json();
        assert_eq!(send(), send());
    }
    assert_eq!((rig.standin.interruptions().len(), rig.standin.sandbox_ids().len()), (2, 2));
}

#[test]
fn a_snapshot_is_a_template_whose_name_moves_and_whose_tags_go_together() {
    let rig = Rig::new();
    let save = |name: &str| rig.api(SNAPSHOT, &json!({ "name": name })).json();
    let delete = |name: &str| rig.api(&format!("DELETE /templates/{name}"), &Value::Null).status;
    let list = |query: &str| rig.api(&format!("GET /snapshots?{query}"), &Value::Null).json();
    assert_eq!([&save("a b")["code"], &save("other/a")["code"]], [400, 400]);

    let tagged = save("Work:v1");
    assert_eq!(tagged, json!({ "snapshotID": "stand-in/work:v1", "names": ["stand-in/work"] }));
    save("work");
    rig.run("echo new > note");
    let latest = save("work");
    assert_eq!(list("name=work"), json!([latest, tagged]));
    assert_eq!([list("name=work:v1"), list("name=wor")], [json!([tagged]), json!([])]);

    let restored = rig.create(&json!({ "templateID": latest["snapshotID"] }));
    assert_eq!(restored.run("cat note"), "new\n");
    restored.pause(&json!({}));
    assert_eq!(["work", "base", "stand-in/work"].map(delete), [400, 403, 404]);
    restored.api("DELETE /sandboxes/{id}", &Value::Null);
    assert_eq!(["stand-in%2Fwork%3Av1", "work"].map(delete), [204, 404]);
    assert_eq!(rig.try_create(&json!({ "templateID": "work" })).status, 404);
}

#[test]
fn an_old_envd_has_no_snapshots_rules_or_volumes() {
    let rig = Rig::with(StandIn::builder().envd_version("0.4.9"));
    rig.api("POST /volumes", &json!({ "name": "data" }));
    let statuses = [
        rig.api(SNAPSHOT, &json!({})),
        rig.api(FORK, &json!({})),
        rig.try_create(&json!({ "network": { "rules": { "a.invalid": [] } } })),
        rig.try_create(&json!({ "volumeMounts": [{ "name": "data", "path": "/data" }] })),
    ];
    assert_eq!(statuses.map(|answer| answer.status), [400; 4]);
}
