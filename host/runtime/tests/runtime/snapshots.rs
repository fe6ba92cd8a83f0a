use anyhow::Result;
use sandplug::sandbox::FailureKind;
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says, span};

const POLICY: &str = "[sandboxes]\nmax-live = 4\n[processes]\n[snapshots]";

#[tokio::test]
async fn without_the_grant_nothing_reaches_the_provider() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("max-live = 2").await?;

    for step in ["snapshot", "snapshots", "delete-snapshot", "create"] {
        let error = instance.refused(json!({ "do": step, "name": "a", "snapshot": "a" })).await;
        assert_says(&error, "policy.snapshots", "`[snapshots]`");
    }
    assert_eq!(*rig.provider.calls.borrow(), ["create"]);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_sandbox_starts_from_what_was_saved_under_any_name() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(POLICY).await?;
    let name = "../Été 1%";

    let steps = json!([
        { "do": "create" },
        { "do": "run", "script": "printf a > f" },
        { "do": "snapshot", "name": name },
        { "do": "run", "script": "printf b > f" },
        { "do": "destroy" },
        { "do": "create", "snapshot": name },
        { "do": "run", "script": "cat f" },
    ]);
    assert_eq!(instance.step(steps).await?["stdout"], "a");
    instance.assert_fails(json!({ "do": "snapshot", "name": name }), "snapshot.exists").await;
    let random = instance.step(json!({ "do": "snapshot" })).await?;
    assert_eq!(instance.step(json!({ "do": "snapshots" })).await?, json!([name, random]));

    let delete = json!({ "do": "delete-snapshot", "name": name });
    assert_eq!(instance.step(json!([delete, { "do": "snapshots" }])).await?, json!([random]));
    instance.assert_fails(delete, "snapshot.not-found").await;
    assert_eq!(rig.provider.stored().await?.len(), 1);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_snapshot_that_fails_takes_neither_its_name_nor_a_place() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[snapshots]\nmax-live = 1").await?;

    for name in [String::new(), "x".repeat(129)] {
        instance.assert_fails(json!({ "do": "snapshot", "name": name }), "name.invalid").await;
    }
    let error = instance.refused(json!({ "do": "snapshot", "name": "a", "memory": true })).await;
    assert_eq!((error.kind(), error.code()), (FailureKind::Unsupported, "snapshots.memory"));
    assert_eq!(instance.step(json!({ "do": "snapshot", "name": "a" })).await?, "a");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn max_live_refuses_one_more_until_one_is_deleted() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[snapshots]\nmax-live = 1").await?;

    let steps = json!([{ "do": "snapshot", "name": "a" }, { "do": "snapshot" }]);
    assert_says(&instance.refused(steps).await, "policy.snapshots.max-live", "`max-live = 2`");
    assert_eq!(rig.provider.count("snapshot"), 1);
    instance.step(json!([{ "do": "delete-snapshot", "name": "a" }, { "do": "snapshot" }])).await?;
    Ok(instance.close().await?)
}

#[tokio::test]
async fn owned_ones_go_at_a_close_or_a_trap_and_kept_ones_stay() -> Result<()> {
    let policy = format!("{POLICY}\n[kept]\nsnapshots = 1");
    for traps in [false, true] {
        let rig = Rig::new().await?;
        let mut instance = rig.start(&policy).await?;
        let steps = json!([
            { "do": "create" },
            { "do": "run", "script": "printf a > f" },
            { "do": "snapshot", "name": "kept", "kept": true },
            { "do": "snapshot", "name": "owned" },
            { "do": "create", "snapshot": "owned" },
        ]);
        instance.step(steps).await?;
        if traps {
            assert!(instance.refused(json!({ "do": "panic" })).await.was_reset());
        } else {
            instance.close().await?;
            instance = rig.start(&policy).await?;
        }

        assert_eq!((rig.live().await?.len(), rig.provider.stored().await?.len()), (0, 1));
        assert_eq!(instance.step(json!({ "do": "snapshots" })).await?, json!(["kept"]));
        let steps =
            json!([{ "do": "create", "snapshot": "kept" }, { "do": "run", "script": "cat f" }]);
        assert_eq!(instance.step(steps).await?["stdout"], "a");
        instance.step(json!({ "do": "delete-snapshot", "name": "kept" })).await?;
        assert_eq!(rig.provider.stored().await?, []);
        instance.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn keeping_is_a_grant_whose_count_holds_for_the_whole_scope() -> Result<()> {
    let rig = Rig::new().await?;
    let keep = json!({ "do": "snapshot", "kept": true });
    for (table, code) in [("", "policy.kept"), ("[kept]", "policy.kept.snapshots")] {
        let mut instance = rig.with_sandbox(&format!("[snapshots]\n{table}")).await?;
        instance.assert_fails(keep.clone(), code).await;
        instance.close().await?;
    }
    assert_eq!(rig.provider.count("snapshot"), 0);

    let policy = "[snapshots]\n[kept]\nsnapshots = 1";
    let (mut one, mut other) = (rig.with_sandbox(policy).await?, rig.with_sandbox(policy).await?);
    let (first, second) = tokio::join!(one.step(keep.clone()), other.step(keep));
    assert_ne!(first.is_ok(), second.is_ok());
    assert_eq!(first.and(second).unwrap_err().code(), "policy.kept.snapshots");
    one.close().await?;
    other.close().await?;
    assert_eq!(rig.provider.stored().await?.len(), 1);
    rig.sweep().await
}

#[tokio::test]
async fn anothers_snapshot_answers_as_if_it_did_not_exist() -> Result<()> {
    let rig = Rig::new().await?;
    let policy = format!("{POLICY}\n[kept]\nsnapshots = 1");
    let mut owner = rig.start(&policy).await?;
    let keep = json!([{ "do": "create" }, { "do": "snapshot", "name": "precious", "kept": true }]);
    owner.step(keep.clone()).await?;
    let stored = rig.provider.stored().await?.remove(0);

    for mut stranger in rig.strangers(&policy).await? {
        assert_eq!(stranger.step(json!({ "do": "snapshots" })).await?, json!([]));
        for name in ["precious", &stored.id, &stored.name] {
            for step in ["create", "delete-snapshot"] {
                let step = json!({ "do": step, "name": name, "snapshot": name });
                stranger.assert_hidden(step, name, "snapshot.not-found").await;
            }
        }
        stranger.step(keep.clone()).await?;
        stranger.step(json!({ "do": "delete-snapshot", "name": "precious" })).await?;
        stranger.close().await?;
    }
    assert_eq!(rig.provider.stored().await?, [stored]);

    owner.step(json!({ "do": "snapshot", "name": "owned" })).await?;
    let mut sibling = rig.start(&policy).await?;
    assert_eq!(sibling.step(json!({ "do": "snapshots" })).await?, json!(["precious"]));
    owner.close().await?;
    rig.sweep().await
}

#[tokio::test]
async fn forks_are_copies_that_the_instance_owns() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\nmax-live = 3\n[processes]").await?;
    let steps = json!([
        { "do": "create", "labels": { "job": "7" }, "env": { "A": "1" } },
        { "do": "run", "script": "printf a > f" },
        { "do": "fork", "count": 2, "seconds": 100 },
    ]);
    let forks = instance.step(steps).await?;

    for id in forks.as_array().unwrap() {
        let steps =
            json!([{ "do": "open", "id": id }, { "do": "run", "script": "printf $A >> f; cat f" }]);
        assert_eq!(instance.step(steps).await?["stdout"], "a1");
        assert_eq!(instance.step(json!({ "do": "info" })).await?["labels"], json!([["job", "7"]]));
    }
    assert_eq!(rig.live().await?.iter().filter(|info| span(info) < 300).count(), 2);
    instance.close().await?;
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn an_unfit_fork_never_reaches_the_provider() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("max-live = 2").await?;

    for count in [0, 257, u32::MAX] {
        instance.assert_fails(json!({ "do": "fork", "count": count }), "fork.count").await;
    }
    let lasting = json!({ "do": "fork", "seconds": 1801 });
    instance.assert_fails(lasting, "policy.sandboxes.max-lifetime").await;
    assert_eq!(rig.provider.count("fork"), 0);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn what_is_cancelled_in_flight_is_gone_by_the_close() -> Result<()> {
    for call in ["snapshot", "fork", "create-volume"] {
        let rig = Rig::new().await?;
        let mut instance = rig.with_sandbox("max-live = 3\n[snapshots]\n[volumes]").await?;
        let hold = rig.provider.hold.write().await;

        let steps = json!([{ "do": call, "count": 2 }]);
        let error =
            instance.call_until("steps", steps, rig.provider.until(call)).await.unwrap_err();
        assert_eq!(error.code(), "call.cancelled");
        drop(hold);
        instance.close().await?;
        assert_eq!((rig.live().await?.len(), rig.provider.stored().await?), (0, vec![]), "{call}");
    }
    Ok(())
}
