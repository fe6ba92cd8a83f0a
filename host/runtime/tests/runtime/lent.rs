use std::sync::Arc;

use anyhow::Result;
use sandplug::{
    labels,
    sandbox::{FailureKind, Provider, Sandbox, SandboxSpec},
};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps};

const GENEROUS: &str =
    "[sandboxes]\nmax-live = 4\nnetwork = ['a.invalid']\n[processes]\n[kept]\nsandboxes = 1";

async fn desk(rig: &Rig) -> Result<Arc<dyn Sandbox>> {
    Ok(rig.provider.create(&SandboxSpec::default().label(labels::TENANT, &rig.tenant)).await?)
}

#[tokio::test]
async fn a_plugin_works_in_it_and_it_outlives_a_trap_and_the_close() -> Result<()> {
    let rig = Rig::new().await?;
    let desk = desk(&rig).await?;
    let mut instance = rig.start("[sandboxes]\n[processes]").lend("desk", desk.clone()).await?;
    let work =
        json!([{ "do": "lent", "name": "desk" }, { "do": "run", "script": "printf x >> note" }]);

    instance.step(work.clone()).await?;
    assert_eq!(instance.step(json!({ "do": "open", "id": desk.id() })).await?, desk.id());
    assert_eq!(instance.step(json!({ "do": "search" })).await?["ids"], json!([desk.id()]));
    assert_eq!(instance.step(json!({ "do": "lent", "name": "other" })).await?, Value::Null);
    // It takes no place under `max-live`.
    assert!(instance.refused(json!([{ "do": "create" }, { "do": "panic" }])).await.was_reset());
    instance.step(work).await?;
    instance.close().await?;

    assert_eq!(rig.shell("cat note").await?, "xx");
    rig.sweep().await
}

#[tokio::test]
async fn it_cannot_be_ended_or_changed_however_it_was_found() -> Result<()> {
    let rig = Rig::new().await?;
    let desk = desk(&rig).await?;
    let mut instance = rig.start(GENEROUS).lend("desk", desk.clone()).await?;

    for find in [json!({ "do": "lent", "name": "desk" }), json!({ "do": "open", "id": desk.id() })]
    {
        for change in [
            json!({ "do": "destroy" }),
            json!({ "do": "lifetime", "seconds": 1 }),
            json!({ "do": "pause" }),
            json!({ "do": "stop" }),
            json!({ "do": "resume" }),
            json!({ "do": "set-timers", "timers": { "idle": 1, "on-idle": "destroy" } }),
            json!({ "do": "set-labels", "labels": { "a": "b" } }),
            json!({ "do": "update-env", "env": { "A": "b" } }),
            json!({ "do": "set-rules", "allow": ["a.invalid"] }),
            json!({ "do": "set-rules" }),
            json!({ "do": "fork" }),
        ] {
            let error = instance.refused(json!([find, change])).await;
            assert_eq!(
                (error.kind(), error.code()),
                (FailureKind::Denied, "sandbox.lent"),
                "{change}"
            );
        }
    }
    instance
        .assert_fails(json!([{ "do": "claim", "key": "k" }, { "do": "keep" }]), "sandbox.lent")
        .await;
    instance.close().await?;
    assert_eq!(*rig.provider.calls.borrow(), ["create"]);
    rig.sweep().await
}

#[tokio::test]
async fn lending_grants_nothing_else_and_nothing_to_others() -> Result<()> {
    let rig = Rig::new().await?;
    let desk = desk(&rig).await?;
    let lent = json!({ "do": "lent", "name": "desk" });

    rig.start("")
        .lend("desk", desk.clone())
        .await?
        .assert_fails(lent.clone(), "policy.sandboxes")
        .await;
    let mut instance = rig.start("[sandboxes]").lend("desk", desk.clone()).await?;
    instance
        .assert_fails(json!([lent, { "do": "run", "script": "true" }]), "policy.processes")
        .await;

    let mut other = rig.start(GENEROUS).await?;
    assert_eq!(other.step(lent).await?, Value::Null);
    other
        .assert_hidden(json!({ "do": "open", "id": desk.id() }), desk.id(), "sandbox.not-found")
        .await;
    assert_eq!(*rig.provider.calls.borrow(), ["create"]);
    rig.sweep().await
}

#[tokio::test]
async fn one_that_the_scope_also_keeps_cannot_be_ended_or_changed_through_its_key() -> Result<()> {
    let rig = Rig::new().await?;
    let claim = json!({ "do": "claim", "key": "k" });
    let id = rig
        .start(GENEROUS)
        .await?
        .step(json!([claim, { "do": "create" }, { "do": "keep" }]))
        .await?;
    let desk = rig.provider.open(id.as_str().unwrap()).await?;
    let mut instance = rig.start(&GENEROUS.replace("a.invalid", "*")).lend("desk", desk).await?;

    for steps in [
        json!([claim, { "do": "existing" }, { "do": "destroy" }]),
        json!([claim, { "do": "forget" }]),
        json!([claim, { "do": "create" }, { "do": "keep" }]),
    ] {
        instance.assert_fails(steps, "sandbox.lent").await;
    }
    instance.close().await?;
    assert_eq!(rig.live().await?.iter().map(|info| &*info.id).collect::<Value>(), json!([id]));
    assert_eq!(rig.provider.count("set-rules"), 0);
    rig.sweep().await
}

#[tokio::test]
async fn a_name_that_is_given_twice_is_the_embedders_mistake() -> Result<()> {
    let rig = Rig::new().await?;
    let desk = desk(&rig).await?;

    let start = rig.start("[sandboxes]").lend("desk", desk.clone()).lend("desk", desk);
    let error = start.await.err().unwrap();
    assert!(error.is_usage() && error.to_string().contains("`desk`"), "{error}");
    rig.sweep().await
}
