//! The control plane: settings, keys, retries and paging.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant, SystemTime},
};

use futures::TryStreamExt;
use sandplug_e2b::{E2b, Filter};
use sandplug_e2b_tests::{Rig, assert_fails};
use sandplug_sandbox::{
    Command,
    FailureKind::{
        Failed, Invalid, Limit, NotFound, Timeout, Unauthenticated, Unavailable, Unsupported,
    },
    Labels, Processes, Provider, Sandbox, SandboxSpec, SandboxState,
};
use sandplug_standin::e2b::{Fault, Request, Rule, StandIn};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpListener};

fn on_create() -> Rule {
    Rule::on("POST", "/v2/sandboxes")
}

fn answer(status: u16, body: &Value) -> Fault {
    Fault::status(status).header("content-type", "application/json").body(body.to_string())
}

fn error(status: u16, message: &str) -> Fault {
    answer(status, &json!({ "code": status, "message": message }))
}

fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

async fn listed(rig: &Rig, filter: Filter) -> Vec<String> {
    rig.e2b.sandboxes(&filter).map_ok(|info| info.id).try_collect().await.unwrap()
}

#[test]
fn a_missing_key_or_an_unfit_setting_is_named() {
    let build = |vars: &[(&str, &str)]| E2b::builder().vars(vars.iter().copied()).build();
    let missing = assert_fails(build(&[("E2B_API_KEY", " ")]), Unauthenticated, "provider.no-key");
    assert!(missing.message().contains("E2B_API_KEY"));

    for (name, value) in [
        ("E2B_API_KEY", "hunter2\nx"),
        ("E2B_DOMAIN", "https://hunter2.invalid/"),
        ("E2B_API_URL", "http://me:hunter2@127.0.0.1"),
        ("E2B_SANDBOX_URL", "hunter2"),
        ("E2B_HTTP_VERSION", "3"),
        ("E2B_CONNECTION_RETRIES", "-1"),
        ("E2B_DEBUG", "True"),
    ] {
        let refused = build(&[("E2B_API_KEY", "k"), (name, value)]);
        let failure = assert_fails(refused, Invalid, "provider.setting");
        assert!(failure.message().contains(name) && !failure.message().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_wrong_key_is_refused_and_never_repeated() {
    let rig = Rig::with(StandIn::builder(), |client| client.api_key("e2b_hunter2"));
    let spec = SandboxSpec::default();
    let wrong = assert_fails(rig.e2b.create(&spec).await, Unauthenticated, "provider.key");
    assert_eq!(rig.standin.requests().len(), 1);

    rig.standin.inject(on_create(), error(500, "what is e2b_hunter2?"));
    let echoed = assert_fails(rig.e2b.create(&spec).await, Failed, "provider.failed");
    assert!(echoed.message().ends_with("what is [redacted]?"));
    assert!(!format!("{wrong:?} {echoed:?} {:?}", rig.e2b).contains("hunter2"));
}

#[tokio::test]
async fn the_key_never_goes_to_a_sandbox() {
    let rig = Rig::new();
    let key = &rig.standin.env()["E2B_API_KEY"];
    let sandbox = rig.sandbox().await;
    rig.standin.take_requests();

    let output = sandbox.commands().run(&Command::new(["env"])).await.unwrap();
    sandbox.files(None).unwrap().write(&"a".parse().unwrap(), "x".into()).await.unwrap();
    assert!(sandbox.is_running().await.unwrap());
    assert!(!String::from_utf8(output.stdout).unwrap().contains(key));
    let requests = rig.standin.requests();
    assert!(requests.len() >= 3);
    for Request { path, query, headers, body, .. } in requests {
        assert!(
            !format!("{query} {headers:?} {}", String::from_utf8_lossy(&body)).contains(key),
            "{path}"
        );
    }
}

#[tokio::test]
async fn two_clients_in_one_process_keep_to_their_own_accounts() {
    let (first, second) = (Rig::new(), Rig::new());
    let sandbox = first.sandbox().await;

    assert_fails(second.e2b.open(sandbox.id()).await, NotFound, "sandbox.not-found");
    assert!(!second.e2b.kill(sandbox.id()).await.unwrap());
    assert!(first.e2b.kill(sandbox.id()).await.unwrap());
    assert!(!sandbox.is_running().await.unwrap());
}

#[tokio::test]
async fn a_sandbox_is_closed_both_ways_but_for_what_is_listed() {
    let rig = Rig::new();
    let mut spec = SandboxSpec::default().lifetime(Duration::from_millis(1500));
    rig.e2b.create(&spec).await.unwrap();
    spec.network.allow = vec!["host.invalid".parse().unwrap()];
    rig.e2b.create(&spec).await.unwrap();

    let [closed, listed] = &rig.standin.requests().iter().map(body).collect::<Vec<_>>()[..] else {
        panic!("expected two requests");
    };
    assert_eq!((&closed["allow_internet_access"], &closed["timeout"]), (&json!(false), &json!(2)));
    assert_eq!(closed["network"], json!({ "allowPublicTraffic": false }));
    let rules = json!({ "allowPublicTraffic": false, "allowOut": ["host.invalid"], "denyOut": ["0.0.0.0/0"] });
    assert_eq!(listed["network"], rules);
}

#[tokio::test]
async fn a_rate_limited_create_waits_as_told_and_makes_one_sandbox() {
    let rig = Rig::new();
    rig.standin.inject(on_create().times(2), error(429, "slow down").header("retry-after", "1"));

    let started = Instant::now();
    rig.sandbox().await;
    assert!(started.elapsed() >= Duration::from_secs(2));
    let keys: Vec<_> =
        rig.standin.requests().iter().map(|r| r.headers["idempotency-key"].clone()).collect();
    assert_eq!((keys.len(), BTreeSet::from_iter(keys).len()), (3, 1));
    assert_eq!(rig.standin.sandbox_ids().len(), 1);
}

#[tokio::test]
async fn a_limit_that_lasts_is_typed_and_has_the_servers_message() {
    for (wait, requests) in [("0", 4), ("3600", 1), ("18446744073709551615", 1)] {
        let rig = Rig::new();
        rig.standin
            .inject(on_create().always(), error(429, "20 at most").header("retry-after", wait));

        let refused = rig.e2b.create(&SandboxSpec::default()).await;
        assert!(
            assert_fails(refused, Limit, "provider.rate-limited").message().contains("20 at most")
        );
        assert_eq!(rig.standin.requests().len(), requests);
    }
}

#[tokio::test]
async fn the_server_has_the_last_word_on_retries() {
    for (status, verdict, succeeds) in [(503, "false", false), (500, "true", true)] {
        let rig = Rig::new();
        rig.standin.inject(on_create(), error(status, "no").header("should-retry", verdict));
        assert_eq!(rig.e2b.create(&SandboxSpec::default()).await.is_ok(), succeeds);
    }
}

#[tokio::test]
async fn a_create_whose_answer_is_lost_makes_no_second_sandbox() {
    let rig = Rig::new();
    rig.standin.inject(on_create(), Fault::DropAnswer);

    let sandbox = rig.sandbox().await;
    assert_eq!(rig.standin.sandbox_ids(), [sandbox.id()]);
    assert_ne!(rig.sandbox().await.id(), sandbox.id());
}

#[tokio::test]
async fn a_request_timeout_holds_for_one_call() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    rig.standin
        .inject(Rule::on("GET", "/sandboxes/").times(2), Fault::Delay(Duration::from_secs(2)));

    let hurried = sandbox.with_request_timeout(Duration::from_millis(500));
    assert_fails(hurried.info().await, Timeout, "provider.timeout");
    sandbox.info().await.unwrap();
}

#[tokio::test]
async fn a_page_that_is_not_json_is_a_typed_error_and_is_not_shown() {
    let rig = Rig::with(StandIn::builder(), |client| client.retries(0));
    let sandbox = rig.sandbox().await;
    for (method, status, kind, code) in [
        ("GET", 502, Unavailable, "provider.unreachable"),
        ("GET", 200, Failed, "provider.bad-answer"),
        ("GET", 302, Failed, "provider.failed"),
        ("DELETE", 404, Failed, "provider.bad-answer"),
    ] {
        let page = Fault::status(status).header("location", "/elsewhere").body("<html>private");
        rig.standin.inject(Rule::on(method, "/sandboxes/"), page);
        let result =
            if method == "GET" { sandbox.info().await.map(drop) } else { sandbox.destroy().await };
        assert!(!assert_fails(result, kind, code).message().contains("private"));
    }
    assert_eq!(rig.standin.requests().len(), 5);
}

#[tokio::test]
async fn unknown_fields_and_states_are_kept_or_ignored() {
    let rig = Rig::new();
    let record = json!({
        "sandboxID": "a", "templateID": "t", "state": "dreaming", "new": { "x": 1 }, "metadata": null,
        "startedAt": "0001-01-01T00:00:00Z", "endAt": "1970-01-01T02:00:01.5+02:00",
    });
    rig.standin.inject(Rule::on("GET", "/sandboxes/a"), answer(200, &record));

    let info = rig.e2b.info("a").await.unwrap();
    assert_eq!(info.state, SandboxState::Other("dreaming".into()));
    assert_eq!(info.expires_at, Some(SystemTime::UNIX_EPOCH + Duration::from_millis(1500)));
}

#[tokio::test]
async fn a_listing_is_filtered_ordered_and_paged() {
    let rig = Rig::new();
    let mut ids = Vec::new();
    for parity in ["a b&c=d", "odd", "a b&c=d"] {
        let sandbox = rig.e2b.create(&SandboxSpec::default().label("k", parity)).await.unwrap();
        ids.push(sandbox.id().to_owned());
    }
    let oldest_first = || Filter::default().oldest_first();
    rig.standin.take_requests();

    assert_eq!(listed(&rig, oldest_first().label("k", "a b&c=d")).await, [&*ids[0], &*ids[2]]);
    assert!(
        rig.standin.take_requests()[0].query.contains("metadata=k%3Da%252520b%252526c%25253Dd")
    );
    assert_eq!(listed(&rig, oldest_first().page_size(2).template("base")).await, ids);
    assert_eq!(rig.standin.take_requests().len(), 2);

    let tomorrow = SystemTime::now() + Duration::from_hours(24);
    assert!(listed(&rig, oldest_first().started_after(tomorrow)).await.is_empty());
    assert!(listed(&rig, oldest_first().state(SandboxState::Paused)).await.is_empty());
}

#[tokio::test]
async fn a_repeated_cursor_ends_a_listing_with_an_error() {
    let rig = Rig::new();
    let page = answer(200, &json!([])).header("x-next-token", "again");
    rig.standin.inject(Rule::on("GET", "/v2/sandboxes").always(), page);

    assert_fails(rig.e2b.list(&Labels::new()).await, Failed, "provider.bad-answer");
    assert_eq!(rig.standin.requests().len(), 2);
}

#[tokio::test]
async fn connect_carries_its_lifetime_and_reaches_the_sandbox() {
    let rig = Rig::new();
    let id = rig.sandbox().await.id().to_owned();

    let sandbox = rig.e2b.connect(&id, Some(Duration::from_mins(20))).await.unwrap();
    assert_eq!(body(&rig.standin.requests()[1]), json!({ "timeout": 1200 }));
    assert!(sandbox.commands().run(&Command::new(["true"])).await.unwrap().status.success());
    assert_eq!(sandbox.host(3000), format!("3000-{id}.sbx.invalid"));
    assert_fails(rig.e2b.connect("nosuch", None).await, NotFound, "sandbox.not-found");
}

#[tokio::test]
async fn a_lifetime_that_the_server_shortens_is_a_failure() {
    let rig = Rig::new();
    let too_long = rig.sandbox().await.set_lifetime(Duration::from_hours(1000)).await;
    assert_fails(too_long, Limit, "sandbox.lifetime");
}

#[tokio::test]
async fn a_sandbox_that_is_too_old_or_too_large_is_destroyed_again() {
    let rig = Rig::with(StandIn::builder().envd_version("0.0.9"), |client| client);
    assert_fails(rig.e2b.create(&SandboxSpec::default()).await, Unsupported, "envd.too-old");
    assert!(rig.standin.sandbox_ids().is_empty());

    let (rig, mut spec) = (Rig::new(), SandboxSpec::default());
    spec.max_size.memory_mib = Some(1);
    assert_fails(rig.e2b.create(&spec).await, Limit, "sandbox.size");
    assert!(rig.standin.sandbox_ids().is_empty());
}

/// The proxy is the test's own and forwards nothing, so it shows which host the client chose.
#[tokio::test]
async fn the_domain_names_the_hosts_and_a_proxy_carries_the_requests() {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let vars =
        [("E2B_API_KEY", "k"), ("E2B_DOMAIN", "region.invalid"), ("E2B_CONNECTION_RETRIES", "0")];
    let client = E2b::builder().vars(vars).proxy(format!("http://{}", proxy.local_addr().unwrap()));
    let client = client.build().unwrap();
    let first_line = async {
        let mut head = [0; 35];
        proxy.accept().await.unwrap().0.read_exact(&mut head).await.unwrap();
        head
    };

    let (head, answer) = tokio::join!(first_line, client.info("a"));
    assert_eq!(String::from_utf8_lossy(&head), "CONNECT api.region.invalid:443 HTTP");
    assert_fails(answer, Unavailable, "provider.unreachable");
}
