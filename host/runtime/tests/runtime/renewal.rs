//! Use puts a sandbox's timeout off.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::json;
use tokio::time::sleep;

use crate::rig::{Rig, Steps, span};

const KEPT: &str = "[processes]\n[kept]\nsandboxes = 1";

async fn timeout_of(rig: &Rig) -> Result<SystemTime> {
    Ok(rig.live().await?[0].expires_at.unwrap())
}

#[tokio::test]
async fn work_puts_the_timeout_off_and_looking_does_not() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("lifetime = '20s'\n[processes]").await?;
    let first = timeout_of(&rig).await?;

    instance.step(json!([{ "do": "wait", "millis": 1100 }, { "do": "info" }])).await?;
    assert_eq!(timeout_of(&rig).await?, first);
    instance.step(json!({ "do": "run", "script": "true" })).await?;
    assert!(timeout_of(&rig).await? > first + Duration::from_secs(1));
    assert!(rig.all_that_was_told().contains("sandboxes.renewed"));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_timeout_that_the_plugin_chose_stays() -> Result<()> {
    let lifetime = json!({ "do": "lifetime", "seconds": 19 });
    for steps in [json!({ "do": "create", "seconds": 19 }), json!([{ "do": "create" }, lifetime])] {
        let rig = Rig::new().await?;
        let mut instance = rig.start("[sandboxes]\nlifetime = '20s'\n[processes]").await?;
        instance.step(steps).await?;
        let first = timeout_of(&rig).await?;
        instance.step(json!({ "do": "run", "script": "sleep 1.2" })).await?;
        assert_eq!(timeout_of(&rig).await?, first);
        instance.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn no_use_takes_it_past_its_max_lifetime_or_outlasts_the_call() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance =
        rig.with_sandbox("lifetime = '3s'\nmax-lifetime = '5s'\n[processes]").await?;
    instance.assert_fails(json!({ "do": "run", "script": "sleep 600" }), "sandbox.gone").await;

    let mut instance = rig.with_sandbox("lifetime = '3s'\n[processes]").await?;
    instance.step(json!({ "do": "spawn", "script": "sleep 600", "hold": true })).await?;
    while !rig.live().await?.is_empty() {
        sleep(Duration::from_millis(100)).await;
    }
    Ok(instance.close().await?)
}

#[tokio::test]
async fn the_next_instance_puts_off_the_timeout_of_a_kept_one() -> Result<()> {
    let (rig, claim) = (Rig::new().await?, json!({ "do": "claim", "key": "k" }));
    let policy = format!("[sandboxes]\nlifetime = '10m'\n{KEPT}");
    let keep =
        json!([claim, { "do": "create" }, { "do": "keep" }, { "do": "lifetime", "seconds": 60 }]);
    rig.start(&policy).await?.step(keep).await?;

    rig.start(&policy).await?.step(json!([claim, { "do": "existing" }])).await?;

    assert!(span(&rig.live().await?[0]) >= 600);
    rig.sweep().await
}
