use anyhow::Result;
use futures::future::try_join_all;
use sandplug::{
    SqliteStore,
    sandbox::{FailureKind, Provider},
};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says, span};

const POLICY: &str = "[sandboxes]\nmax-live = 2\n[processes]\n[kept]\nsandboxes = 2";

fn claim(key: &str) -> Value {
    json!({ "do": "claim", "key": key })
}

/// Gets or creates a sandbox, and gives its id. The claim lasts to the end of the call.
fn workspace(key: &str) -> Value {
    let setup =
        json!([{ "do": "create" }, { "do": "run", "script": "printf s >> log" }, { "do": "keep" }]);
    json!([{ "do": "claim", "key": key, "millis": 300_000 }, { "do": "existing", "else": setup }])
}

#[tokio::test]
async fn without_the_grant_nothing_is_claimed_or_kept() -> Result<()> {
    let rig = Rig::new().await?;
    for (table, code) in [("", "policy.kept"), ("[kept]\nvolumes = 1", "policy.kept.sandboxes")] {
        let mut instance = rig.with_sandbox(table).await?;
        instance.assert_fails(json!([claim("k"), { "do": "keep" }]), code).await;
        instance.assert_fails(json!({ "do": "kept-keys" }), code).await;
        instance.close().await?;
    }
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_kept_sandbox_outlives_a_trap_and_a_close_until_it_is_forgotten() -> Result<()> {
    let rig = Rig::new().await?;
    let mut first = rig.start(POLICY).await?;
    let id = first.step(workspace("k")).await?;
    assert!(first.refused(json!([{ "do": "create" }, { "do": "panic" }])).await.was_reset());
    assert_eq!(first.step(workspace("k")).await?, id);
    first.close().await?;

    let mut next = rig.start(POLICY).await?;
    assert_eq!(next.step(json!({ "do": "search" })).await?["ids"], json!([id]));
    let steps = json!([{ "do": "open", "id": id }, { "do": "run", "script": "cat log" }]);
    assert_eq!(next.step(steps).await?["stdout"], "s");
    assert_eq!(next.step(json!({ "do": "kept-keys" })).await?, json!(["k"]));

    assert_eq!(
        next.step(json!([claim("k"), { "do": "forget" }, { "do": "kept-keys" }])).await?,
        json!([])
    );
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn eight_racing_calls_on_two_hosts_get_one_sandbox_and_one_setup() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let rig = || Rig::with(|host| host.state_store(SqliteStore::at(folder.path().join("db"))));
    let (one, mut other) = (rig().await?, rig().await?);
    other.tenant.clone_from(&one.tenant);

    let ids = try_join_all([&one, &other].repeat(4).into_iter().map(async |rig| {
        let mut instance = rig.start(POLICY).await?;
        let id = instance.step(workspace("chat-1")).await?;
        instance.close().await.map(|()| id)
    }))
    .await?;
    assert_eq!(ids, vec![json!(one.live().await?[0].id); 8]);
    assert_eq!(one.provider.count("create") + other.provider.count("create"), 1);
    assert_eq!(one.shell("cat log").await?, "s");
    one.sweep().await
}

#[tokio::test]
async fn a_claim_shuts_others_out_and_a_setup_that_is_cancelled_frees_it() -> Result<()> {
    let rig = Rig::new().await?;
    let (mut holder, mut other) = (rig.start(POLICY).await?, rig.start(POLICY).await?);

    let setup = json!([claim("k"), { "do": "create" }, { "do": "log" }, { "do": "wait", "millis": 600_000 }]);
    let meanwhile = async {
        rig.reported().await;
        other.assert_fails(json!({ "do": "claim", "key": "k", "millis": 50 }), "claim.held").await;
        other.step(claim("another")).await.unwrap();
    };
    assert_eq!(
        holder.call_until("steps", setup, meanwhile).await.unwrap_err().code(),
        "call.cancelled"
    );
    assert_eq!(other.step(json!([claim("k"), { "do": "existing" }])).await?, Value::Null);

    holder.close().await?;
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_setup_that_fails_or_traps_frees_the_key_and_leaves_nothing() -> Result<()> {
    for mishap in [json!({ "do": "read", "path": "/denied" }), json!({ "do": "panic" })] {
        let rig = Rig::new().await?;
        let (mut failing, mut other) = (rig.start(POLICY).await?, rig.start(POLICY).await?);
        failing.refused(json!([claim("k"), { "do": "create" }, mishap, { "do": "keep" }])).await;

        assert_eq!(other.step(json!([claim("k"), { "do": "existing" }])).await?, Value::Null);
        assert_eq!(other.step(json!({ "do": "kept-keys" })).await?, json!([]));
        failing.close().await?;
        assert!(rig.live().await?.is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn a_claim_ends_with_release_a_drop_or_the_call() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(POLICY).await?;
    instance.step(json!({ "do": "create" })).await?;

    // Waiting for itself would never end.
    let again = json!({ "do": "claim", "key": "k", "millis": u32::MAX });
    instance.assert_fails(json!([claim("k"), again]), "claim.held").await;
    for step in ["existing", "keep", "forget"] {
        instance.assert_fails(json!({ "do": step }), "claim.ended").await;
        instance
            .assert_fails(json!([claim("k"), { "do": "release" }, { "do": step }]), "claim.ended")
            .await;
    }
    instance.step(json!([claim("k"), { "do": "drop-claim" }, claim("k"), { "do": "release" }, claim("k")])).await?;
    for key in [String::new(), "x".repeat(129)] {
        instance.assert_fails(claim(&key), "name.invalid").await;
    }
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_lost_sandbox_is_an_error_until_it_is_forgotten_or_replaced() -> Result<()> {
    for remedy in [
        json!([claim("k"), { "do": "forget" }]),
        json!([claim("k"), { "do": "create" }, { "do": "keep" }]),
    ] {
        let rig = Rig::new().await?;
        let lost = rig.start(POLICY).await?.step(workspace("k")).await?;
        rig.provider.local.open(lost.as_str().unwrap()).await?.destroy().await?;

        let mut instance = rig.start(POLICY).await?;
        for _ in 0..2 {
            let error = instance.refused(workspace("k")).await;
            assert_eq!((error.kind(), error.code()), (FailureKind::Gone, "sandbox.lost"));
        }
        assert_eq!(rig.provider.count("create"), 1);
        assert_eq!(instance.step(json!({ "do": "kept-keys" })).await?, json!(["k"]));

        instance.step(remedy).await?;
        assert_ne!(instance.step(workspace("k")).await?, lost);
        rig.sweep().await?;
    }
    Ok(())
}

#[tokio::test]
async fn keeping_replaces_the_old_one_and_destroying_frees_the_key() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(POLICY).await?;
    instance.step(workspace("k")).await?;

    instance.assert_fails(json!([claim("second"), { "do": "keep" }]), "sandbox.not-owned").await;
    let new = instance.step(json!([claim("k"), { "do": "create" }, { "do": "keep" }])).await?;
    assert_eq!(rig.live().await?.iter().map(|info| &*info.id).collect::<Value>(), json!([new]));

    let steps = json!([{ "do": "destroy" }, claim("k"), { "do": "existing" }]);
    assert_eq!(instance.step(steps).await?, Value::Null);
    assert_eq!(instance.step(json!({ "do": "kept-keys" })).await?, json!([]));
    Ok(instance.close().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_count_holds_for_the_scope_however_many_race() -> Result<()> {
    let rig = Rig::new().await?;

    let outcomes = try_join_all(["a", "b", "c", "d", "e"].map(async |key| {
        let mut instance = rig.start(POLICY).await?;
        let outcome = instance.step(workspace(key)).await;
        instance.close().await.map(|()| outcome)
    }))
    .await?;
    let refusals: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert_eq!((refusals.len(), rig.live().await?.len()), (3, 2));
    assert_says(&refusals[0], "policy.kept.sandboxes", "`sandboxes = 3`");
    rig.sweep().await
}

#[tokio::test]
async fn another_scopes_key_and_sandbox_answer_as_if_they_did_not_exist() -> Result<()> {
    let rig = Rig::new().await?;
    let id = rig.start(POLICY).await?.step(workspace("k")).await?;

    let mut strangers = Vec::from(rig.strangers(POLICY).await?);
    for stranger in &mut strangers {
        assert_eq!(stranger.step(json!({ "do": "kept-keys" })).await?, json!([]));
        let steps = json!([claim("k"), { "do": "forget" }, { "do": "existing" }]);
        assert_eq!(stranger.step(steps).await?, Value::Null);
    }
    // So does the scope's own, to an instance with no grant to keep.
    strangers.push(rig.start("[sandboxes]").await?);
    for mut stranger in strangers {
        let open = json!({ "do": "open", "id": id });
        stranger.assert_hidden(open, id.as_str().unwrap(), "sandbox.not-found").await;
        assert_eq!(stranger.step(json!({ "do": "list" })).await?, json!([]));
    }
    assert_eq!(rig.live().await?.len(), 1);
    rig.sweep().await
}

#[tokio::test]
async fn a_new_instance_cannot_restart_the_clock() -> Result<()> {
    let rig = Rig::new().await?;
    let policy = "[sandboxes]\nmax-lifetime = '30m'\n[processes]\n[kept]\nsandboxes = 1";
    let mut first = rig.start(policy).await?;
    first.step(workspace("k")).await?;
    first.step(json!({ "do": "wait", "millis": 2000 })).await?;
    first.close().await?;

    let mut next = rig.start(policy).await?;
    next.step(workspace("k")).await?;
    let code = "policy.sandboxes.max-lifetime";
    next.assert_fails(json!({ "do": "lifetime", "seconds": 1800 }), code).await;
    next.assert_fails(json!([{ "do": "pause" }, { "do": "resume", "seconds": 1800 }]), code).await;
    assert_eq!(rig.provider.count("lifetime") + rig.provider.count("resume"), 0);

    next.step(json!({ "do": "resume" })).await?;
    assert!((1500..=1800).contains(&span(&rig.live().await?[0])));
    rig.sweep().await
}

#[tokio::test]
async fn a_new_instance_resumes_it_for_the_lifetime_that_it_was_created_with() -> Result<()> {
    let rig = Rig::new().await?;
    let steps = json!([claim("k"), { "do": "create", "seconds": 1200 }, { "do": "keep" }, { "do": "pause" }]);
    rig.start(POLICY).await?.step(steps).await?;

    rig.start(POLICY)
        .await?
        .step(json!([claim("k"), { "do": "existing" }, { "do": "resume" }]))
        .await?;
    assert!((1199..1500).contains(&span(&rig.live().await?[0])));
    rig.sweep().await
}

#[tokio::test]
async fn a_kept_sandbox_takes_no_place_under_max_live_but_its_fork_is_owned() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(POLICY).await?;
    instance.step(workspace("k")).await?;

    instance.step(json!({ "do": "fork", "count": 2 })).await?;
    instance.assert_fails(json!({ "do": "create" }), "policy.sandboxes.max-live").await;
    instance.close().await?;
    assert_eq!(rig.live().await?.len(), 1);
    rig.sweep().await
}

#[tokio::test]
async fn one_past_its_time_makes_way_for_another_and_stays_lost() -> Result<()> {
    let rig = Rig::new().await?;
    let policy = POLICY.replace("sandboxes = 2", "sandboxes = 1");
    let mut brief = rig.start(&policy.replace("max-live = 2", "max-lifetime = '1s'")).await?;
    brief.step(json!([claim("old"), { "do": "create" }, { "do": "keep" }, { "do": "wait", "millis": 1100 }])).await?;

    let mut instance = rig.start(&policy).await?;
    instance.step(workspace("new")).await?;
    instance.assert_fails(workspace("old"), "sandbox.lost").await;
    assert_eq!(instance.step(json!({ "do": "kept-keys" })).await?, json!(["new", "old"]));
    let steps = json!([claim("old"), { "do": "forget" }, { "do": "kept-keys" }]);
    assert_eq!(instance.step(steps).await?, json!(["new"]));
    rig.sweep().await
}

#[tokio::test]
async fn one_that_rests_past_its_time_is_an_orphan_where_the_provider_keeps_it() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let rest = |key| json!([claim(key), { "do": "create" }, { "do": "keep" }, { "do": "pause" }, { "do": "id" }]);
    let lasting = rig.start(POLICY).await?.step(rest("lasting")).await?;
    let mut brief = rig.start(&POLICY.replace("max-live = 2", "max-lifetime = '5s'")).await?;
    let id = brief.step(rest("brief")).await?;
    brief.step(json!({ "do": "wait", "millis": 5000 })).await?;

    let orphans = rig.host.orphans().await?;
    assert_eq!(orphans.iter().map(|orphan| &orphan.id).collect::<Vec<_>>(), [id.as_str().unwrap()]);
    rig.host.remove_orphan(&orphans[0]).await?;
    assert_eq!(standin.sandbox_ids(), [lasting.as_str().unwrap()]);
    brief.assert_fails(workspace("brief"), "sandbox.lost").await;
    Ok(())
}

#[tokio::test]
async fn one_that_mounts_a_volume_of_the_instance_cannot_be_kept() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(&format!("{POLICY}\n[volumes]")).await?;

    let steps = json!([
        { "do": "create-volume", "name": "v" },
        { "do": "create", "mounts": { "/mnt/v": "v" } },
        claim("k"),
        { "do": "keep" },
    ]);
    instance.assert_fails(steps, "volume.not-kept").await;
    instance.close().await?;
    assert!(rig.live().await?.is_empty());
    Ok(())
}
