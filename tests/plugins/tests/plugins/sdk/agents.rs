//! The parts of the scenario that a whole agent needs: git, cells, HTTP, secrets and functions.

use std::future::ready;

use sandplug::Start;
use sandplug_standin::web::{Reply, Web};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use super::{
    super::rig::{Rig, edited_policy},
    Guest,
};

pub(super) async fn git_records_and_moves_commits(rig: &mut Rig, _: &Guest) {
    if !machine_has("git --version") {
        return;
    }
    let expected = json!({
        "new": ["main", "é f", "untracked"],
        "staged": true,
        "log": [["second", "B", 1], ["first", "A", 0]],
        "branches": [["main"], "main"],
        "remotes": [["origin", "/home/user/hub"]],
        "no_upstream": "git.no-upstream",
        "pulled": "two",
        "undone": "one",
        "config": ["A", null],
        "store": "policy.secrets.git.store",
    });
    assert_eq!(rig.twice("git", json!({})).await, expected);
}

pub(super) async fn cells_share_variables_and_stream(rig: &mut Rig, _: &Guest) {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let expected = json!({
        "first": ["é\n", "ZeroDivisionError"],
        "timed_out": true,
        "value": "21",
        "png": [255],
        "streamed": ["x", true],
        "isolated": "NameError",
        "own": ["'/tmp'", true, "NameError", "context.not-found"],
    });
    assert_eq!(rig.twice("cells", json!({})).await, expected);
}

pub(super) async fn requests_secrets_and_functions_reach_outside(rig: &mut Rig, _: &Guest) {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let web = Web::start(|visit| {
        let start = format!("{} {} {} ", visit.method, visit.target, visit.body.len());
        Reply::new(418, start).piece("é").header("x-seen", &visit.headers["x-own"])
    });
    let (web, other) = (web.unwrap(), Web::start(|_| Reply::silence()).unwrap());
    let grants = format!(
        "[secrets.token]\nenv = true\nhttp = {{ host = '{}', header = 'X-Key' }}
         [functions]\nallow = ['twice']\n[http]\n[state]",
        web.url()
    );
    let policy = edited_policy("tests/guests/sdk-rust", &[("[state]", &grants)]);
    let given = |start: Start| {
        start.secret("token", "hunter2").function("twice", |it| ready(Ok(json!([it, it]))))
    };
    let mut agent = rig.tenant.start(rig.plugin.clone(), policy, given).await;

    let expected = json!({
        "answer": [418, "own", "POST /a%20b?c=d 100000 é"],
        "elsewhere": "policy.http.allow",
        "port": "hunter2",
        "functions": [["twice"], ["é", "é"], "policy.functions.allow"],
    });
    assert_eq!(
        agent.twice("outside", json!({ "url": web.url(), "other": other.url() })).await,
        expected
    );
    assert_eq!((&*web.visits()[0].headers["x-key"], other.visits().len()), ("hunter2", 0));
    agent.close().await;
}
