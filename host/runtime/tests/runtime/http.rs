use anyhow::Result;
use sandplug_standin::web::{Reply, Web};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

pub(crate) fn get(web: &Web) -> Value {
    json!({ "do": "http", "url": web.url() })
}

pub(crate) fn with(mut step: Value, key: &str, value: impl Into<Value>) -> Value {
    step[key] = value.into();
    step
}

pub(crate) fn allowing(web: &Web) -> String {
    format!("[http]\nallow = ['{}']\n", web.address())
}

fn hello() -> Result<Web> {
    Ok(Web::start(|_| Reply::new(200, "hello"))?)
}

#[tokio::test]
async fn only_an_allowed_server_is_reached_and_the_trail_has_no_query() -> Result<()> {
    let (rig, web, other) = (Rig::new().await?, hello()?, hello()?);
    let mut instance = rig.start(&allowing(&web)).await?;
    assert_eq!(instance.step(with(get(&web), "path", "a%20b?key=hunter2")).await?["body"], "hello");
    assert_eq!(web.visits()[0].target, "/a%20b?key=hunter2");
    let told = rig.all_that_was_told();
    assert!(told.contains(&format!("GET {}/a%20b", web.url())) && !told.contains("hunter2"));

    let line = format!("allow = [\"{}\", \"{}\"]", web.address(), other.address());
    assert_says(&instance.refused(get(&other)).await, "policy.http.allow", &line);
    assert!(other.visits().is_empty());
    Ok(())
}

#[tokio::test]
async fn loopback_needs_its_own_address_and_port_and_a_denial_wins() -> Result<()> {
    let (rig, web) = (Rig::new().await?, hello()?);
    let denying = format!("{}deny = ['127.0.0.0/8']", allowing(&web));
    for (policy, code) in [
        ("", "policy.http.allow"),
        ("[http]", "policy.http.allow"),
        ("[http]\nallow = ['*']", "policy.http.allow"),
        (&denying, "policy.http.deny"),
    ] {
        rig.start(policy).await?.assert_fails(get(&web), code).await;
    }
    assert!(web.visits().is_empty());
    Ok(())
}

#[tokio::test]
async fn an_allowed_name_that_resolves_to_loopback_is_refused() -> Result<()> {
    let (rig, listener) = (Rig::new().await?, std::net::TcpListener::bind("127.0.0.1:0")?);
    listener.set_nonblocking(true)?;
    let url = format!("http://app.localhost:{}", listener.local_addr()?.port());
    let mut instance = rig.start("[http]\nallow = ['app.localhost']").await?;
    let error = instance.refused(json!({ "do": "http", "url": url })).await;
    assert_says(&error, "policy.http.allow", &listener.local_addr()?.to_string());
    assert!(listener.accept().is_err());
    Ok(())
}

#[tokio::test]
async fn a_redirect_is_an_answer_and_is_not_followed() -> Result<()> {
    let (rig, other) = (Rig::new().await?, hello()?);
    let location = other.url();
    let web = Web::start(move |_| Reply::new(307, "").header("location", &location))?;
    let answer = rig.start(&allowing(&web)).await?.step(get(&web)).await?;
    assert_eq!(
        (&answer["status"], &answer["headers"]["location"]),
        (&json!(307), &json!(other.url()))
    );
    assert!(other.visits().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_body_streams_and_silence_ends_at_the_timeout_or_the_cancel() -> Result<()> {
    let web = Web::start(|visit| match &*visit.target {
        "/silent" => Reply::silence(),
        _ => Reply::new(200, "early").then_stall(),
    })?;
    let mut instance = Rig::new().await?.start(&allowing(&web)).await?;
    for step in [with(get(&web), "path", "silent"), get(&web)] {
        instance.assert_fails(with(step.clone(), "millis", 200), "http.timeout").await;
        let cancel = tokio::time::sleep(std::time::Duration::from_millis(300));
        let error = instance.call_until("steps", json!([step]), cancel).await.unwrap_err();
        assert_eq!(error.code(), "call.cancelled");
    }
    assert_eq!(instance.step(with(get(&web), "first", true)).await?["body"], "early");
    Ok(())
}

#[tokio::test]
async fn what_could_lead_elsewhere_or_grow_the_host_is_refused() -> Result<()> {
    let (rig, web) = (Rig::new().await?, hello()?);
    let mut instance = rig.start(&allowing(&web)).await?;
    for (step, code) in [
        (with(get(&web), "method", "TRACE"), "http.method"),
        (with(get(&web), "url", format!("http://user@{}", web.address())), "http.url"),
        (with(get(&web), "headers", json!([["host", "other.invalid"]])), "wasi"),
        (with(with(get(&web), "path", "x"), "times", 20_000), "wasi"),
    ] {
        instance.assert_fails(step, code).await;
    }
    assert!(web.visits().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_port_of_its_own_sandbox_is_reached_while_that_lives() -> Result<()> {
    if !machine_has(PYTHON_PROBE) {
        return Ok(());
    }
    let rig = Rig::new().await?;
    let serve = json!([
        { "do": "spawn", "script": "printf hello > page; exec python3 -m http.server 8000" },
        { "do": "wait-for-port", "port": 8000, "millis": 120_000 },
        { "do": "url", "port": 8000 },
    ]);
    let mut owner = rig.with_sandbox("[processes]\n[ports]\n[http]").await?;
    let fetch = with(with(owner.step(serve.clone()).await?, "do", "http"), "path", "page");
    assert_eq!(owner.step(fetch.clone()).await?["body"], "hello");

    rig.start("[ports]\n[http]").await?.assert_fails(fetch.clone(), "policy.http.allow").await;
    let mut mute = rig.with_sandbox("[processes]\n[ports]").await?;
    let own = with(mute.step(serve).await?, "do", "http");
    mute.assert_fails(own, "policy.http").await;

    owner.step(json!({ "do": "destroy" })).await?;
    owner.assert_fails(fetch, "sandbox.gone").await;
    Ok(mute.close().await?)
}
