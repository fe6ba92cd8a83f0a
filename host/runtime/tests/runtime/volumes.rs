use anyhow::Result;
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says};

const POLICY: &str = "[sandboxes]\n[processes]\n[volumes]\n[kept]\nvolumes = 1";

#[tokio::test]
async fn without_the_grant_nothing_reaches_the_provider() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\n[files]\nread = ['/']").await?;

    for step in [
        json!({ "do": "create-volume" }),
        json!({ "do": "volumes" }),
        json!({ "do": "delete-volume", "name": "a" }),
        json!({ "do": "read", "volume": "a", "path": "/x" }),
        json!({ "do": "create", "mounts": { "/mnt/a": "a" } }),
    ] {
        assert_says(&instance.refused(step).await, "policy.volumes", "`[volumes]`");
    }
    assert!(rig.provider.calls.borrow().is_empty());
    Ok(())
}

#[tokio::test]
async fn its_content_outlives_a_sandbox_and_needs_no_files_grant() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(POLICY).await?;
    let name = "../Données 1%";

    let steps = json!([
        { "do": "create-volume", "name": name },
        { "do": "write", "volume": name, "path": "x", "text": "in" },
        { "do": "create", "mounts": { "/mnt/data": name } },
        { "do": "run", "script": "cat /mnt/data/x; printf out > /mnt/data/y" },
    ]);
    assert_eq!(instance.step(steps).await?["stdout"], "in");
    instance
        .assert_fails(json!({ "do": "read", "path": "/mnt/data/x" }), "policy.files.read")
        .await;
    let read = json!({ "do": "read", "volume": name, "path": "/y" });
    assert_eq!(instance.step(json!([{ "do": "destroy" }, read])).await?, "out");
    instance.assert_fails(json!({ "do": "create-volume", "name": name }), "volume.exists").await;

    let steps = json!([{ "do": "delete-volume", "name": name }, { "do": "volumes" }]);
    assert_eq!(instance.step(steps).await?, json!([]));
    instance.assert_fails(read, "volume.not-found").await;
    assert_eq!(rig.provider.stored().await?, []);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn each_count_refuses_one_more_until_one_is_deleted() -> Result<()> {
    let cases = [
        ("max-live = 1", false, "policy.volumes.max-live", "`max-live = 2`"),
        ("[kept]\nvolumes = 1", true, "policy.kept.volumes", "`volumes = 2`"),
    ];
    for (lines, kept, code, advice) in cases {
        let rig = Rig::new().await?;
        let mut instance = rig.start(&format!("[volumes]\n{lines}")).await?;
        let create = |name| json!({ "do": "create-volume", "name": name, "kept": kept });

        assert_says(&instance.refused(json!([create("a"), create("b")])).await, code, advice);
        assert_eq!(rig.provider.count("create-volume"), 1);
        let steps =
            json!([{ "do": "delete-volume", "name": "a" }, create("b"), { "do": "volumes" }]);
        assert_eq!(instance.step(steps).await?, json!(["b"]));
        instance.close().await?;
        rig.sweep().await?;
    }
    Ok(())
}

#[tokio::test]
async fn keeping_needs_its_own_grant() -> Result<()> {
    let rig = Rig::new().await?;
    for (table, code) in [("", "policy.kept"), ("[kept]\nsnapshots = 1", "policy.kept.volumes")] {
        let mut instance = rig.start(&format!("[volumes]\n{table}")).await?;
        instance.assert_fails(json!({ "do": "create-volume", "kept": true }), code).await;
    }
    assert_eq!(rig.provider.count("create-volume"), 0);
    Ok(())
}

#[tokio::test]
async fn owned_ones_go_at_a_close_or_a_trap_even_if_mounted_and_kept_ones_stay() -> Result<()> {
    for traps in [false, true] {
        let rig = Rig::new().await?;
        let mut instance = rig.start(POLICY).await?;
        let steps = json!([
            { "do": "create-volume", "name": "kept", "kept": true },
            { "do": "create-volume", "name": "owned" },
            { "do": "create", "mounts": { "/mnt/a": "kept", "/mnt/b": "owned" } },
            { "do": "run", "script": "printf a > /mnt/a/x" },
        ]);
        instance.step(steps).await?;
        if traps {
            assert!(instance.refused(json!({ "do": "panic" })).await.was_reset());
        } else {
            instance.close().await?;
            instance = rig.start(POLICY).await?;
        }

        assert_eq!(rig.provider.stored().await?.len(), 1);
        assert_eq!(instance.step(json!({ "do": "volumes" })).await?, json!(["kept"]));
        assert_eq!(
            instance.step(json!({ "do": "read", "volume": "kept", "path": "/x" })).await?,
            "a"
        );
        rig.sweep().await?;
    }
    Ok(())
}

#[tokio::test]
async fn anothers_volume_answers_as_if_it_did_not_exist() -> Result<()> {
    let rig = Rig::new().await?;
    let keep = json!({ "do": "create-volume", "name": "precious", "kept": true });
    let write = json!({ "do": "write", "volume": "precious", "path": "/x" });
    rig.start(POLICY).await?.step(json!([keep, write])).await?;
    let stored = rig.provider.stored().await?.remove(0);

    for mut stranger in rig.strangers(POLICY).await? {
        assert_eq!(stranger.step(json!({ "do": "volumes" })).await?, json!([]));
        for name in ["precious", &stored.id, &stored.name] {
            for step in [
                json!({ "do": "create", "mounts": { "/mnt/a": name } }),
                json!({ "do": "delete-volume", "name": name }),
                json!({ "do": "read", "volume": name, "path": "/x" }),
            ] {
                stranger.assert_hidden(step, name, "volume.not-found").await;
            }
        }
        let list = json!({ "do": "list-dir", "volume": "precious", "path": "/" });
        assert_eq!(stranger.step(json!([keep, list])).await?, json!([]));
        stranger.step(json!({ "do": "delete-volume", "name": "precious" })).await?;
    }
    assert_eq!((rig.provider.count("create"), rig.provider.stored().await?), (0, vec![stored]));
    rig.sweep().await
}

#[tokio::test]
async fn a_snapshots_name_is_no_volumes() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("max-live = 2\n[snapshots]\n[volumes]").await?;
    instance
        .step(json!([{ "do": "snapshot", "name": "s" }, { "do": "create-volume", "name": "v" }]))
        .await?;

    instance.assert_fails(json!({ "do": "delete-volume", "name": "s" }), "volume.not-found").await;
    instance.assert_fails(json!({ "do": "create", "snapshot": "v" }), "snapshot.not-found").await;
    assert_eq!(rig.provider.stored().await?.len(), 2);
    Ok(instance.close().await?)
}
