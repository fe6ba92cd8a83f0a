use anyhow::Result;
use sandplug::{
    labels,
    sandbox::{FailureKind, Provider},
};
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says};

#[tokio::test]
async fn without_the_grant_nothing_reaches_the_provider() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("").await?;

    for step in ["create", "list", "open"] {
        let error = instance.refused(json!({ "do": step })).await;
        assert_eq!(error.kind(), FailureKind::Denied);
        assert_says(&error, "policy.sandboxes", "the policy needs the line `[sandboxes]`");
    }
    assert_eq!(rig.provider.count("create"), 0);
    let answer = instance.step(json!({ "do": "supports", "feature": "files.watch" })).await?;
    assert_eq!(answer, json!(["recording", true]));
    Ok(())
}

#[tokio::test]
async fn each_setting_is_denied_until_the_line_that_the_denial_names_is_added() -> Result<()> {
    let cases = [
        (json!({ "template": "gpu" }), "templates", r#"templates = ["base", "gpu"]"#),
        (json!({ "seconds": 3600 }), "max-lifetime", r#"max-lifetime = "1h""#),
        (json!({ "cpus": 1 }), "max-cpus", "max-cpus = 1"),
        (json!({ "memory": 512 }), "max-memory", r#"max-memory = "512MiB""#),
        (json!({ "disk": 64 }), "max-disk", r#"max-disk = "64MiB""#),
    ];
    for (mut step, key, line) in cases {
        let rig = Rig::new().await?;
        step["do"] = "create".into();
        let error = rig.start("[sandboxes]").await?.refused(step.clone()).await;
        assert_says(
            &error,
            &format!("policy.sandboxes.{key}"),
            &format!("`{line}` under `[sandboxes]`"),
        );
        assert_eq!(rig.provider.count("create"), 0);

        let mut instance = rig.start(&format!("[sandboxes]\n{line}")).await?;
        let code = instance.step(step).await.err().map(|error| error.code().to_owned());
        assert_eq!(code.as_deref(), (key == "templates").then_some("template.not-found"));
        assert_eq!(rig.provider.count("create"), 1);
        instance.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_ceiling_holds_for_a_plugin_that_asks_for_no_size() -> Result<()> {
    let rig = Rig::new().await?;
    let instance = rig.with_sandbox("max-cpus = 1").await?;

    assert_eq!(rig.shell("nproc").await?, "1\n");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_setting_that_the_provider_cannot_honour_is_refused() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\nregions = ['eu']").await?;

    let error = instance.refused(json!({ "do": "create" })).await;
    assert_eq!((error.kind(), error.code()), (FailureKind::Unsupported, "sandbox.region"));
    // It is refused before the provider is asked, so it can't be ignored.
    assert_eq!(rig.provider.count("create"), 0);
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn max_live_counts_creates_in_flight_and_frees_on_destroy() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\nmax-live = 2").await?;

    let results = instance.step(json!({ "do": "create-many", "times": 3 })).await?;
    assert_eq!(results, json!(["ok", "ok", "policy.sandboxes.max-live"]));
    assert_eq!(rig.provider.count("create"), 2);

    let id = &rig.live().await?[0].id;
    instance
        .step(json!([{ "do": "open", "id": id }, { "do": "destroy" }, { "do": "create" }]))
        .await?;
    assert_eq!(rig.live().await?.len(), 2);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn an_expired_sandbox_frees_its_place() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\n[processes]").await?;

    let steps = json!([{ "do": "create", "seconds": 1 }, { "do": "run", "script": "sleep 60" }]);
    assert_eq!(instance.refused(steps).await.kind(), FailureKind::Gone);
    instance.step(json!([{ "do": "wait", "millis": 1000 }, { "do": "create" }])).await?;
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_lifetime_cannot_be_extended_past_the_policy() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("max-lifetime = '10m'").await?;
    assert_eq!(rig.provider.specs.lock().unwrap()[0].lifetime.as_secs(), 600);

    let steps = json!([{ "do": "wait", "millis": 1000 }, { "do": "lifetime", "seconds": 600 }]);
    assert_eq!(instance.refused(steps).await.code(), "policy.sandboxes.max-lifetime");
    assert_eq!(rig.provider.count("lifetime"), 0);

    instance.step(json!({ "do": "lifetime", "seconds": 300 })).await?;
    assert_eq!(rig.provider.count("lifetime"), 1);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn owner_labels_come_from_the_embedder_and_are_out_of_the_plugins_reach() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]").await?;

    for name in [labels::TENANT, " SandPlug.owner"] {
        let error = instance.refused(json!({ "do": "create", "labels": { name: "x" } })).await;
        assert_says(&error, "sandbox.labels", "reserved");
    }
    assert_eq!(rig.provider.count("create"), 0);

    instance.step(json!({ "do": "create", "labels": { "job": "7" } })).await?;
    let labels = &rig.live().await?[0].labels;
    assert_eq!((&*labels[labels::OWNER], &*labels[labels::PLUGIN]), ("sandplug", "probe"));
    let seen = instance.step(json!({ "do": "list", "labels": { "job": "7" } })).await?;
    assert_eq!(seen[0]["labels"], json!([["job", "7"]]));
    let guess = json!({ "do": "list", "labels": { labels::TENANT: rig.tenant } });
    assert_eq!(instance.step(guess).await?, json!([]));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn another_instances_sandbox_answers_as_if_it_did_not_exist() -> Result<()> {
    let rig = Rig::new().await?;
    let owner = rig.with_sandbox("").await?;
    let mut other = rig.start("[sandboxes]").await?;
    let id = &rig.live().await?[0].id;

    let real = other.refused(json!({ "do": "open", "id": id })).await;
    let made_up = other.refused(json!({ "do": "open", "id": "nope" })).await;
    assert_eq!(real.to_string(), made_up.to_string().replace("nope", id));
    assert_eq!(other.step(json!({ "do": "list" })).await?, json!([]));

    other.close().await?;
    assert_eq!(rig.live().await?.len(), 1);
    Ok(owner.close().await?)
}

#[tokio::test]
async fn closing_dropping_and_trapping_each_leave_no_sandbox() -> Result<()> {
    for ending in ["close", "drop", "trap"] {
        let rig = Rig::new().await?;
        let mut instance = rig.with_sandbox("").await?;
        match ending {
            "close" => instance.close().await?,
            "trap" => assert!(instance.refused(json!({ "do": "panic" })).await.was_reset()),
            _ => {
                drop(instance);
                rig.provider.until("destroy").await;
            }
        }
        assert_eq!((rig.provider.count("create"), rig.provider.count("destroy")), (1, 1));
        assert!(rig.live().await?.is_empty(), "{ending}");
    }
    Ok(())
}

#[tokio::test]
async fn a_failed_tool_keeps_its_sandbox_until_the_close() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("").await?;

    assert!(!instance.refused(json!({ "do": "run" })).await.was_reset());
    assert_eq!(rig.live().await?.len(), 1);
    instance.close().await?;
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_sandbox_deleted_behind_the_hosts_back_is_gone_and_not_replaced() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    rig.provider.open(&rig.live().await?[0].id).await?.destroy().await?;

    let error = instance.refused(json!({ "do": "run", "script": "true" })).await;
    assert_eq!((error.kind(), error.code()), (FailureKind::Gone, "sandbox.gone"));
    assert_eq!(instance.step(json!({ "do": "list" })).await?, json!([]));
    assert_eq!(rig.provider.count("create"), 1);

    // It no longer counts against `max-live`.
    instance.step(json!({ "do": "create" })).await?;
    Ok(instance.close().await?)
}

#[test]
fn an_instance_that_is_open_when_the_runtime_ends_leaves_no_sandbox() -> Result<()> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    let rig = runtime()?.block_on(Rig::new())?;

    let _still_open = runtime()?.block_on(rig.with_sandbox(""))?;
    assert_eq!(rig.provider.count("create"), 1);
    assert!(runtime()?.block_on(rig.live())?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_search_goes_a_page_at_a_time_by_label_and_state() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\nmax-live = 4").await?;
    let mut ids = Vec::new();
    for job in ["a", "b", "a", "a"] {
        ids.push(instance.step(json!({ "do": "create", "labels": { "job": job } })).await?);
    }
    instance.step(json!({ "do": "pause" })).await?;

    let mut search = json!({ "do": "search", "labels": { "job": "a" }, "limit": 2 });
    let first = instance.step(search.clone()).await?;
    assert_eq!(first["ids"], json!([ids[0], ids[2]]));
    search["cursor"] = first["next"].clone();
    let last = json!({ "ids": [ids[3]], "next": null });
    assert_eq!(instance.step(search).await?, last);
    assert_eq!(instance.step(json!({ "do": "search", "state": "paused" })).await?, last);
    for limit in [0, 101] {
        instance.assert_fails(json!({ "do": "search", "limit": limit }), "search.limit").await;
    }
    Ok(instance.close().await?)
}
