//! Secrets, events, webhooks and the team's metrics.

use std::time::Duration;

use sandplug_e2b::verify_webhook;
use sandplug_e2b_tests::Rig;
use sandplug_sandbox::{AccountRequest as Ask, FailureKind, Provider, Sandbox};
use sandplug_standin::{
    e2b::{Fault, Rule},
    web::{Reply, Web},
};
use serde_json::json;

const CREATED: &str = "sandbox.lifecycle.created";

#[test]
fn a_webhook_is_genuine_only_with_its_secret_body_and_signature() {
    const SIGNATURE: &str = "e9B8ejqc2/sG6v6Lh2cAHsXgRKkAkGentpGLCOuoSYs";
    assert!(verify_webhook("secret", b"{}", SIGNATURE));
    for (secret, body, signature) in [
        ("other", "{}", SIGNATURE),
        ("secret", "{ }", SIGNATURE),
        ("secret", "{}", &SIGNATURE[1..]),
        ("secret", "{}", ""),
        // The same bytes are hashed.
        ("secre", "t{}", SIGNATURE),
    ] {
        assert!(!verify_webhook(secret, body.as_bytes(), signature), "{secret} {body}");
    }
}

#[tokio::test]
async fn a_secret_is_set_replaced_and_deleted_and_never_returned() {
    let (rig, name) = (Rig::new(), || "key".to_owned());
    let ask = async |request| rig.e2b.account(&request).await;
    let set = || Ask::SetSecret { name: name(), secret: "hunter2".into(), hosts: vec![] };
    for request in [set(), set(), Ask::ListSecrets] {
        let answer = ask(request).await.unwrap().to_string();
        assert!(answer.contains("\"key\"") && !answer.contains("hunter2"), "{answer}");
    }
    assert_eq!(ask(Ask::GetSecret { name: name() }).await.unwrap()["currentVersion"], 2);

    ask(Ask::DeleteSecret { name: name() }).await.unwrap();
    let missing = ask(Ask::GetSecret { name: name() }).await.unwrap_err();
    assert_eq!(missing.kind(), FailureKind::NotFound);

    let quoting = Fault::status(400).body(r#"{"code":400,"message":"hunter2 is unfit"}"#);
    rig.standin.inject(Rule::on("POST", "/secrets/key"), quoting);
    let refusal = ask(set()).await.unwrap_err().to_string();
    assert!(refusal.contains("is unfit") && !refusal.contains("hunter2"), "{refusal}");
}

#[tokio::test]
async fn a_webhook_gets_signed_events_while_it_is_enabled() {
    let (rig, web) = (Rig::new(), Web::start(|_| Reply::new(200, String::new())).unwrap());
    let ask = async |request| rig.e2b.account(&request).await.unwrap();
    let (name, events) = ("hook".into(), vec![CREATED.into()]);
    let hook = ask(Ask::CreateWebhook { name, url: web.url(), events, secret: "old".into() }).await;
    let id = || hook["id"].as_str().unwrap().to_owned();
    let secret = Some("new".into());
    ask(Ask::UpdateWebhook { id: id(), name: None, url: None, events: vec![], secret }).await;
    ask(Ask::EnableWebhook { id: id(), enabled: false }).await;
    assert_eq!(ask(Ask::GetWebhook { id: id() }).await["enabled"], false);
    rig.sandbox().await;

    ask(Ask::EnableWebhook { id: id(), enabled: true }).await;
    let sandbox = rig.sandbox().await;
    let delivered = async {
        while ask(Ask::GetWebhookStatistics { id: id() }).await["total"] != 1 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_mins(1), delivered).await.unwrap();

    let [visit] = &web.visits()[..] else { panic!("not one delivery") };
    for (secret, is_genuine) in [("new", true), ("old", false)] {
        let (body, signature) = (visit.body.to_vec(), visit.headers["e2b-signature"].clone());
        assert_eq!(
            ask(Ask::VerifyWebhook { secret: secret.into(), body, signature }).await,
            is_genuine
        );
    }
    let deliveries = ask(Ask::ListDeliveries { id: id(), cursor: None }).await;
    assert_eq!(deliveries["data"][0]["sandboxId"], sandbox.id());
    ask(Ask::DeleteWebhook { id: id() }).await;
    assert_eq!(ask(Ask::ListWebhooks).await, json!([]));
}

#[tokio::test]
async fn events_and_metrics_tell_of_the_teams_sandboxes() {
    let (rig, team) = (Rig::new(), || "team".to_owned());
    let ask = async |request| rig.e2b.account(&request).await.unwrap();
    let (ended, running) = (rig.sandbox().await, rig.sandbox().await);
    ended.destroy().await.unwrap();

    for (sandbox_id, types, count) in
        [(None, vec![], 3), (None, vec![CREATED.into()], 2), (Some(running.id().into()), vec![], 1)]
    {
        let events = ask(Ask::ListEvents { sandbox_id, types, offset: 0, limit: 100 }).await;
        assert_eq!(events.as_array().unwrap().len(), count);
    }
    let samples = ask(Ask::ListTeamMetrics { team: team(), start: None, end: None }).await;
    assert_eq!(samples[0]["concurrentSandboxes"], 1);
    let metric = "concurrent_sandboxes".into();
    assert_eq!(
        ask(Ask::GetTeamPeak { team: team(), metric, start: None, end: None }).await["value"],
        1
    );
    let latest = ask(Ask::ListSandboxMetrics { sandbox_ids: vec![running.id().into()] }).await;
    assert!(latest["sandboxes"][running.id()].is_object(), "{latest}");
}
