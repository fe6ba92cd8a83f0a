//! The API key, the JWT and the sandbox's tokens: where each goes, and how it is renewed.

use std::time::Duration;

use sandplug_daytona::{Daytona, SavedHandle};
use sandplug_sandbox::{
    Command,
    FailureKind::{Failed, Invalid, Unauthenticated},
    Files, Processes, Sandbox, SandboxSpec, Sharing, TokenSpec,
};
use sandplug_standin::daytona::{Fault, Rule};
use serde_json::json;

use crate::rig::{Rig, assert_fails, path, refusal, sh};

#[tokio::test]
async fn the_key_never_goes_to_the_toolbox_even_when_a_token_is_refused() {
    let rig = Rig::new();
    let (sandbox, key) = (rig.sandbox().await, rig.standin.env()["DAYTONA_API_KEY"].clone());
    sandbox.filesystem().write(&path("f"), "text".into()).await.unwrap();
    assert!(!sh(&rig.daytona.get(sandbox.id()).await.unwrap(), "env").await.contains(&key));
    let before = rig.sent("POST", "/processes").len();
    rig.standin.inject(Rule::on("POST", "/toolbox").always(), refusal(401, "UNAUTHORIZED", "no"));

    let refused = sandbox.commands().run(&Command::shell("true")).await;

    assert_fails(refused, Unauthenticated, "sandbox.token");
    assert_eq!(rig.sent("POST", "/processes").len(), before + 2, "one more try, with a new token");
    for request in rig.standin.requests() {
        assert_eq!(format!("{request:?}").contains(&key), !request.path.starts_with("/toolbox/"));
    }
}

#[tokio::test]
async fn a_refusal_of_gits_password_is_not_taken_for_a_stale_token() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    rig.standin.inject(Rule::on("POST", "/toolbox"), refusal(401, "GIT_AUTH_FAILED", "no"));

    assert!(sandbox.commands().run(&Command::shell("true")).await.is_err());
    assert_eq!(
        (rig.sent("POST", "/processes").len(), rig.sent("POST", "/access-token").len()),
        (1, 0)
    );
}

#[tokio::test]
async fn a_token_that_has_expired_is_renewed_once_for_all_who_wait() {
    let rig = Rig::new();
    let spec = SandboxSpec::default().lifetime(Duration::from_hours(9));
    let sandbox = rig.daytona.create_sandbox(&spec).await.unwrap();
    rig.standin.pass_time(Duration::from_hours(2));

    futures::future::join_all([0; 4].map(|_| sh(&sandbox, "echo x >> ran"))).await;

    assert_eq!(sh(&sandbox, "cat ran").await, "x\n".repeat(4));
    assert_eq!(rig.sent("POST", "/access-token").len(), 1);
    rig.standin.pass_time(Duration::from_hours(2));
    sandbox.filesystem().write(&path("f"), "text".into()).await.unwrap();
}

#[tokio::test]
async fn a_scoped_token_opens_only_its_scope_and_is_never_widened() {
    let rig = Rig::new();
    let (sandbox, mut spec) = (rig.sandbox().await, TokenSpec::default());
    (spec.files, spec.lifetime) = (true, Duration::from_mins(2));
    let narrow = sandbox.with_access_token(sandbox.access_token(&spec).await.unwrap().token);

    narrow.filesystem().write(&path("f"), "text".into()).await.unwrap();
    let run = narrow.commands().run(&Command::shell("rm f")).await;
    assert_fails(run, Unauthenticated, "sandbox.token");
    assert_eq!(narrow.filesystem().read(&path("f"), 9).await.unwrap(), b"text");

    rig.standin.pass_time(Duration::from_mins(3));
    assert_fails(narrow.filesystem().read(&path("f"), 9).await, Unauthenticated, "sandbox.token");
    assert_eq!(rig.sent("POST", "/access-token").len(), 1);
}

#[tokio::test]
async fn a_jwt_is_exchanged_once_and_goes_nowhere_else() {
    let rig = Rig::new();
    let mut env = rig.standin.env();
    let jwt = env["SANDPLUG_STANDIN_JWT"].clone();
    env.remove("DAYTONA_API_KEY");
    env.insert("DAYTONA_JWT_TOKEN".into(), jwt.clone());
    env.insert("DAYTONA_PROJECT_ID".into(), env["SANDPLUG_STANDIN_PROJECT_ID"].clone());
    let daytona = Daytona::builder().vars(env).build().unwrap();

    daytona.create_sandbox(&SandboxSpec::default()).await.unwrap().destroy().await.unwrap();

    let mut carriers = rig.standin.requests();
    carriers.retain(|request| format!("{request:?}").contains(&jwt));
    assert_eq!(carriers.iter().map(|it| &it.path).collect::<Vec<_>>(), ["/auth/token"]);
}

#[tokio::test]
async fn no_failure_or_debug_output_quotes_the_key() {
    let rig = Rig::new();
    let (sandbox, key) = (rig.sandbox().await, rig.standin.env()["DAYTONA_API_KEY"].clone());
    for status in [400, 401, 403, 500] {
        rig.standin
            .inject(Rule::on("GET", "/sandboxes"), refusal(status, "NO", &format!("bad {key}")));
        let failure = sandbox.info().await.unwrap_err();
        assert!(!format!("{failure:?} {sandbox:?} {:?}", rig.daytona).contains(&key), "{failure}");
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (rig, other) = (Rig::new(), Rig::new());
    let elsewhere = format!("{}/sandboxes/x", other.standin.env()["DAYTONA_V2_API_URL"]);
    rig.standin
        .inject(Rule::on("GET", "/sandboxes"), Fault::status(307).header("location", elsewhere));

    assert_fails(rig.daytona.get("x").await, Failed, "provider.failed");
    assert!(other.standin.requests().is_empty());
}

#[tokio::test]
async fn a_saved_handle_holds_no_credential_and_works_in_another_client() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let mut saved = serde_json::to_value(sandbox.save()).unwrap();
    let url = format!("{}/toolbox", rig.standin.env()["DAYTONA_V2_API_URL"]);
    assert_eq!(saved, json!({ "version": 1, "id": sandbox.id(), "toolbox_proxy_url": url }));
    let other = Daytona::builder().vars(rig.standin.env()).build().unwrap();
    let restore = |saved| other.restore(&serde_json::from_value::<SavedHandle>(saved).unwrap());

    assert_eq!(sh(&restore(saved.clone()).unwrap(), "echo hi").await, "hi\n");
    saved["version"] = 2.into();
    assert_fails(restore(saved), Invalid, "sandbox.handle");
}

#[test]
fn settings_that_could_mislead_are_refused_by_name() {
    const URL: (&str, &str) = ("DAYTONA_V2_API_URL", "http://127.0.0.1:1");
    const KEY: (&str, &str) = ("DAYTONA_API_KEY", "key");
    let build = |vars: &[(&str, &str)]| Daytona::builder().vars(vars.iter().copied()).build();

    assert!(build(&[URL, (KEY.0, " key\r\n")]).is_ok());
    for (vars, named) in [
        (&[URL][..], "DAYTONA_API_KEY"),
        (&[URL, (KEY.0, "two words")], "DAYTONA_API_KEY"),
        (&[KEY, ("DAYTONA_API_URL", URL.1)], "DAYTONA_V2_API_URL"),
        (&[KEY, (URL.0, "127.0.0.1")], "DAYTONA_V2_API_URL"),
        (&[URL, ("DAYTONA_JWT_TOKEN", "jwt")], "DAYTONA_PROJECT_ID"),
        (&[URL, KEY, ("DAYTONA_JWT_TOKEN", "jwt")], "not both"),
        (&[URL, KEY, ("DAYTONA_SANDBOX_EVENTS", "maybe")], "DAYTONA_SANDBOX_EVENTS"),
    ] {
        let failure = build(vars).unwrap_err();
        assert!(failure.message().contains(named), "{failure}");
    }
}
