//! Python with no line of ours in it: HTTP clients, time zones, files and `async`.

use sandplug_standin::web::{Reply, Web};
use sandplug_test_guests::project;
use serde_json::json;

use crate::local::rig::{Rig, Tenant, assert_says};

const CLIENTS: [&str; 5] = ["urllib", "http.client", "requests", "httpx", "async httpx"];

async fn start(policy: &str) -> Option<Rig> {
    let (component, tenant) = (project("tests/guests/ordinary-python")?, Tenant::new());
    let policy = format!("version = 1\n[limits]\ncpu-time = '5m'\n{policy}").parse().unwrap();
    Some(tenant.start(tenant.load(component).await, policy, |it| it.secret("key", "hunter2")).await)
}

#[tokio::test]
async fn each_client_fetches_fifty_times_under_the_policy_and_its_secrets() {
    let web = Web::start(|visit| match visit.target.as_str() {
        "/silent" => Reply::silence(),
        _ => Reply::new(200, format!("{} ", visit.headers["x-key"])).piece(visit.body.clone()),
    });
    let (web, closed) = (web.unwrap(), Web::start(|_| Reply::new(200, "")).unwrap());
    let secret = format!("http = {{ host = '{}', header = 'X-Key' }}", web.url());
    let policy = format!("[http]\nallow = ['{}']\n[secrets.key]\n{secret}", web.address());
    let Some(mut rig) = start(&policy).await else { return };

    for client in CLIENTS {
        let page = json!({ "client": client, "url": format!("{}/page", web.url()), "times": 50 });
        assert_eq!(rig.ok("fetch", page).await, json!(["[redacted] "]), "{client}");
        let post = json!({ "client": client, "url": format!("{}/", web.url()), "body": "é\r\n0" });
        assert_eq!(rig.ok("fetch", post).await, json!(["[redacted] é\r\n0"]), "{client}");
        for (url, code) in [
            (format!("{}/", closed.url()), "policy.http.allow"),
            (format!("https://{}/", closed.address()), "policy.http.allow"),
            (format!("{}/silent", web.url()), "http.timeout"),
        ] {
            rig.fails("fetch", json!({ "client": client, "url": url }), code).await;
        }
    }
    assert!(web.visits().iter().all(|visit| visit.headers["x-key"] == "hunter2"));
    let other = rig
        .fails("other_protocol", json!({ "port": closed.address().port() }), "tool.failed")
        .await;
    assert_says(&other, "only HTTP");
    assert_eq!((web.visits().len(), closed.visits().len()), (5 * 52, 0));
    rig.close().await;
}

#[tokio::test]
async fn time_zones_data_files_late_imports_and_async_tools_work() {
    let Some(mut rig) = start("").await else { return };
    let times = json!({ "times": ["2024-01-01T00:00Z", "1950-07-01T00:00Z"] });
    let expected = json!(["2024-01-01T09:00:00+09:00", "1950-07-01T10:00:00+10:00"]);
    assert_eq!(rig.twice("in_tokyo", times).await, expected);
    let expected = json!(["héllo\n", "named\n", ["prompt.txt"], 42, "938c", "requests"]);
    assert_eq!(rig.twice("files", json!({})).await, expected);
    rig.close().await;
}
