use anyhow::Result;
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

#[tokio::test]
async fn regions_gpus_and_macos_are_each_granted_or_create_nothing() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    for (asked, too_little, enough, key) in [
        (json!({ "region": "us" }), "regions = ['eu']", "regions = ['eu', 'us']", "regions"),
        (json!({ "region": "us" }), "", "regions = ['us']", "regions"),
        (json!({ "gpus": 2 }), "max-gpus = 1", "max-gpus = 2", "max-gpus"),
        (json!({ "os": "macos" }), "", "macos = true", "macos"),
    ] {
        let mut create = asked.clone();
        create["do"] = "create".into();
        let policy = |line| format!("[sandboxes]\ntemplates = ['built']\n{line}");
        standin.take_requests();
        let error = rig.start(&policy(too_little)).await?.refused(create.clone()).await;
        assert_says(&error, &format!("policy.sandboxes.{key}"), key);
        assert!(standin.requests().iter().all(|request| request.method == "GET"));

        let mut instance = rig.start(&policy(enough)).await?;
        let info = instance.step(json!([create, { "do": "info" }])).await?;
        let (name, value) = asked.as_object().unwrap().iter().next().unwrap();
        assert_eq!(&info["placement"][name], value);
        instance.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_first_region_is_the_default_and_a_provider_with_none_refuses_it() -> Result<()> {
    let (daytona, _standin) = Rig::on_daytona().await?;
    let mut instance = daytona.with_sandbox("regions = ['eu', 'us']").await?;
    let info: Value = instance.step(json!({ "do": "info" })).await?;
    assert_eq!(info["placement"]["region"], "eu");
    instance.close().await?;

    let local = Rig::new().await?;
    let mut instance = local.start("[sandboxes]\nregions = ['eu']").await?;
    instance.assert_fails(json!({ "do": "create" }), "sandbox.region").await;
    assert!(local.live().await?.is_empty());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_sandbox_that_was_kept_under_a_wider_policy_is_not_forked() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let policy = |region| {
        format!(
            "[sandboxes]\nmax-live = 2\nregions = ['{region}']\n[snapshots]\n[kept]\nsandboxes = 1"
        )
    };
    let claim = json!({ "do": "claim", "key": "k" });
    let mut keeper = rig.start(&policy("us")).await?;
    keeper.step(json!([claim, { "do": "create" }, { "do": "keep" }])).await?;
    keeper.close().await?;

    let mut instance = rig.start(&policy("eu")).await?;
    let fork = json!([claim, { "do": "existing" }, { "do": "fork" }]);
    instance.assert_fails(fork, "policy.sandboxes.regions").await;
    assert_eq!(standin.sandbox_ids().len(), 1);
    Ok(instance.close().await?)
}
