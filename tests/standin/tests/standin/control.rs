use serde_json::{Value, json};

use crate::wire::{JSON, Rig, eventually, send, shell};

const CREATE: &str = "POST /v2/sandboxes";

#[test]
fn bad_requests_have_their_own_statuses_and_create_nothing() {
    let rig = Rig::new();
    for (body, status) in [
        (json!({}), 400),
        (json!({ "templateID": "other" }), 404),
        (json!({ "templateID": "base", "timeout": 0 }), 400),
        (json!({ "templateID": "base", "timeout": 86_401 }), 400),
        (json!({ "templateID": "base", "network": { "allowOut": ["a.invalid"] } }), 400),
        (json!({ "templateID": "base", "mcp": {} }), 501),
    ] {
        assert_eq!(rig.api(CREATE, &body).json()["code"], status, "{body}");
    }
    let wrong_key = rig.try_api(CREATE, &[("x-api-key", "no")], &json!({ "templateID": "base" }));
    assert_eq!(wrong_key.unwrap().status, 401);
    assert_eq!(rig.api("GET /sandboxes/Not-An-Id", &Value::Null).status, 400);
    assert_eq!(rig.api("GET /sandboxes/unknown", &Value::Null).status, 404);
    let unknown_route = rig.api("GET /nowhere", &Value::Null).json();
    assert!(unknown_route["message"].as_str().unwrap().starts_with("validation error:"));
    assert_eq!(rig.standin.sandbox_ids(), [&*rig.id]);
}

#[test]
fn an_idempotency_key_creates_once() {
    let rig = Rig::new();
    let create = |body| rig.try_api(CREATE, &[("idempotency-key", "k-1")], &body).unwrap().json();
    assert_eq!(create(json!({ "templateID": "base" })), create(json!({ "templateID": "base" })));
    let other = create(json!({ "templateID": "base", "timeout": 9 }));
    assert_eq!(other["error_code"], "idempotency_request_mismatch");
    assert_eq!(rig.standin.sandbox_ids().len(), 2);
}

#[test]
fn a_list_decodes_its_filter_three_times_and_has_pages() {
    let rig = Rig::new();
    let body = json!({ "templateID": "base", "memoryMB": 1024, "metadata": { "k": "a b&c=d" } });
    let id = rig.api(CREATE, &body).json()["sandboxID"].take();
    let list = |query: &str| rig.api(&format!("GET /v2/sandboxes?{query}"), &Value::Null);

    let found = list("metadata=k%3Da%252520b%252526c%25253Dd").json();
    assert_eq!((&found[0]["sandboxID"], &found[0]["memoryMB"]), (&id, &json!(1024)));
    assert_eq!(found.as_array().unwrap().len(), 1);
    assert_eq!(list("metadata=k%3Da%2520b%2526c%253Dd").json(), json!([]));
    assert_eq!(list("state=paused").json(), json!([]));

    let mut first = list("limit=1");
    let token = first.header("x-next-token").unwrap().replace('=', "%3D");
    let mut second = list(&format!("limit=1&nextToken={token}"));
    assert_eq!(second.header("x-next-token"), None);
    assert_eq!(
        [&first.json()[0]["sandboxID"], &second.json()[0]["sandboxID"]],
        [&id, &json!(rig.id)]
    );
}

#[test]
fn connect_only_extends_and_a_timeout_ends_the_sandbox_with_its_streams() {
    let rig = Rig::new();
    let end = || rig.api("GET /sandboxes/{id}", &Value::Null).json()["endAt"].take();
    let before = end();
    assert_eq!(rig.api("POST /v2/sandboxes/{id}/connect", &json!({ "timeout": 1 })).status, 200);
    assert_eq!(end(), before);
    assert_eq!(rig.api("POST /sandboxes/{id}/timeout", &json!({ "timeout": 999_999 })).status, 204);
    assert_ne!(end(), before);

    let mut stream = rig.start(&shell("sleep 600"));
    stream.started();
    rig.api("POST /sandboxes/{id}/timeout", &json!({ "timeout": 1 }));
    assert!(stream.rest().is_err());
    eventually(|| rig.standin.sandbox_ids().is_empty());
}

#[test]
fn a_dead_sandbox_is_502_at_the_proxy_and_404_at_the_api() {
    let rig = Rig::new();
    assert_eq!(rig.api("DELETE /sandboxes/{id}", &Value::Null).status, 204);
    assert_eq!(rig.api("DELETE /sandboxes/{id}", &Value::Null).status, 404);
    let expected =
        json!({ "code": 502, "message": "The sandbox was not found", "sandboxId": rig.id });
    assert_eq!(rig.process("List", &json!({})), expected);
    let page = rig.envd("GET /health", &[("user-agent", "Mozilla/5.0")], b"");
    assert_eq!(page.header("content-type"), Some("text/html; charset=utf-8"));
}

#[test]
fn envd_checks_the_token_and_the_user_but_not_for_health() {
    let rig = Rig::new();
    let (wrong, list) = (("x-access-token", "wrong"), "POST /process.Process/List");
    assert_eq!(rig.envd("GET /health", &[wrong], b"").status, 204);
    assert_eq!(rig.envd(list, &[JSON, wrong], b"{}").json()["code"], 401);
    assert_eq!(rig.envd("GET /files?path=/etc/hosts", &[wrong], b"").status, 401);
    assert_eq!(rig.envd("GET /files?path=/etc/hosts&username=eve", &[], b"").status, 401);
    let eve = ("authorization", "Basic ZXZlOg==");
    assert_eq!(rig.envd(list, &[JSON, eve], b"{}").json()["code"], "unauthenticated");
    assert_eq!(send(&rig.url, "GET /health", &[], b"").unwrap().status, 400);
}
