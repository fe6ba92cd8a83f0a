use anyhow::Result;
use futures::future::try_join_all;
use sandplug::{Instance, sandbox::FailureKind};
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says, home};

const ROOMY: &str = "[sandboxes]\nmax-live = 8";
const RATE: &str = "policy.sandboxes.max-creates-per-minute";

/// Has four instances start three creates each, at once. Gives them, and the codes of the refusals.
async fn race(rig: &Rig) -> Result<(Vec<Instance>, Vec<String>)> {
    let mut instances = try_join_all((0..4).map(|_| rig.start(ROOMY).into_future())).await?;
    let creates =
        instances.iter_mut().map(|one| one.step(json!({ "do": "create-many", "times": 3 })));
    let codes: Vec<Vec<String>> = serde_json::from_value(try_join_all(creates).await?.into())?;
    Ok((instances, codes.into_iter().flatten().filter(|code| code != "ok").collect()))
}

#[tokio::test]
async fn forks_are_made_only_if_there_is_room_for_all() -> Result<()> {
    let cases = [
        ("max-live = 3", "policy.sandboxes.max-live", "`max-live = 4`"),
        ("max-live = 8\nmax-creates-per-minute = 3", RATE, "`max-creates-per-minute = 4`"),
    ];
    for (lines, code, advice) in cases {
        let rig = Rig::new().await?;
        let mut instance = rig.with_sandbox(lines).await?;

        assert_says(&instance.refused(json!({ "do": "fork", "count": 3 })).await, code, advice);
        assert_eq!(rig.provider.count("fork"), 0);
        instance
            .assert_fails(json!([{ "do": "fork", "count": 2 }, { "do": "create" }]), code)
            .await;
        assert_eq!(rig.live().await?.len(), 3);
        instance.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_fork_that_fails_gives_its_places_back() -> Result<()> {
    let rig = Rig::with(|host| host.max_live_sandboxes(2)).await?;
    let mut instance = rig.with_sandbox("max-live = 2").await?;

    instance.assert_fails(json!({ "do": "fork", "memory": true }), "snapshots.memory").await;
    instance.step(json!({ "do": "fork" })).await?;
    assert_eq!(rig.live().await?.len(), 2);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn the_rate_holds_for_racing_creates_and_neither_a_destroy_nor_a_trap_resets_it() -> Result<()>
{
    let rig = Rig::new().await?;
    let mut instance = rig.start(&format!("{ROOMY}\nmax-creates-per-minute = 3")).await?;

    let steps =
        json!([{ "do": "create" }, { "do": "destroy" }, { "do": "create-many", "times": 4 }]);
    assert_eq!(instance.step(steps).await?, json!(["ok", "ok", RATE, RATE]));
    instance.refused(json!({ "do": "panic" })).await;
    instance.assert_fails(json!({ "do": "create" }), RATE).await;
    assert_eq!(rig.provider.count("create"), 3);
    Ok(instance.close().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_hosts_count_holds_across_racing_instances_and_frees_at_their_close() -> Result<()> {
    let rig = Rig::with(|host| host.max_live_sandboxes(3)).await?;

    for round in 1..=2 {
        let (instances, refusals) = race(&rig).await?;
        assert_eq!(refusals, ["limit.host-sandboxes"; 9]);
        assert_eq!((rig.provider.count("create"), rig.live().await?.len()), (3 * round, 3));
        try_join_all(instances.into_iter().map(Instance::close)).await?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_hosts_rate_holds_across_racing_instances_and_after_their_close() -> Result<()> {
    let rig = Rig::with(|host| host.max_creates_per_minute(3)).await?;

    let (instances, refusals) = race(&rig).await?;
    assert_eq!(refusals, ["limit.host-creates"; 9]);
    try_join_all(instances.into_iter().map(Instance::close)).await?;
    assert_eq!(race(&rig).await?.1.len(), 12);
    assert_eq!(rig.provider.count("create"), 3);
    Ok(())
}

#[tokio::test]
async fn forks_count_against_the_hosts_caps() -> Result<()> {
    for (live, rate, code) in [(3, 99, "limit.host-sandboxes"), (99, 3, "limit.host-creates")] {
        let rig =
            Rig::with(|host| host.max_live_sandboxes(live).max_creates_per_minute(rate)).await?;
        let (mut forker, mut other) =
            (rig.with_sandbox("max-live = 8").await?, rig.start(ROOMY).await?);

        let error = forker.refused(json!({ "do": "fork", "count": 3 })).await;
        assert_eq!((error.kind(), error.code()), (FailureKind::Limit, code));
        assert_eq!(rig.provider.count("fork"), 0);
        forker.step(json!({ "do": "fork", "count": 2 })).await?;
        other.assert_fails(json!({ "do": "create" }), code).await;
        forker.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_idle_instances_expired_sandbox_frees_its_place_on_the_host() -> Result<()> {
    let rig = Rig::with(|host| host.max_live_sandboxes(1)).await?;
    let (mut idle, mut other) = (rig.start(ROOMY).await?, rig.start(ROOMY).await?);

    idle.step(json!({ "do": "create", "seconds": 1 })).await?;
    while !rig.live().await?.is_empty() {
        other.step(json!({ "do": "wait", "millis": 500 })).await?;
    }
    other.step(json!({ "do": "create" })).await?;
    Ok(other.close().await?)
}

#[tokio::test]
async fn a_full_pool_refuses_a_start_and_a_freed_place_remembers_nothing() -> Result<()> {
    let rig = Rig::with(|host| host.pool(2)).await?;
    let count = || json!({ "do": "count" });
    let (mut first, mut second) = (rig.start("").await?, rig.start("").await?);
    assert_eq!(first.step(json!([count(), count()])).await?, 2);

    assert_says(&rig.start("").await.unwrap_err(), "limit.pool", "a larger pool");
    second.assert_fails(json!({ "do": "allocate", "mib": 1024 }), "limit.memory").await;
    assert_eq!(second.step(count()).await?, 1);

    first.close().await?;
    assert_eq!(rig.start("").await?.step(count()).await?, 1);
    Ok(())
}

#[tokio::test]
async fn more_instances_than_the_default_pool_holds_all_run_under_their_limits() -> Result<()> {
    let rig = Rig::new().await?;
    let count = || json!({ "do": "count" });
    for _round in 0..2 {
        let mut instances = Vec::new();
        for _ in 0..270 {
            let mut instance = rig.start("[limits]\ncpu-time = '200ms'").await?;
            assert_eq!(instance.step(count()).await?, 1);
            instances.push(instance);
        }

        let last = instances.last_mut().unwrap();
        assert_eq!(last.step(count()).await?, 2);
        last.assert_fails(json!({ "do": "allocate", "mib": 1024 }), "limit.memory").await;
        last.assert_fails(json!({ "do": "spin" }), "limit.cpu-time").await;
        assert_eq!(last.step(count()).await?, 1);
        try_join_all(instances.into_iter().map(Instance::close)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_pool_of_no_slots_is_no_pool() -> Result<()> {
    let rig = Rig::with(|host| host.pool(0)).await?;
    assert_eq!(rig.start("").await?.step(json!({ "do": "count" })).await?, 1);
    Ok(())
}

#[test]
fn a_pool_that_cannot_be_reserved_is_refused() {
    let error = sandplug::Host::builder().home(home()).pool(u32::MAX).build().unwrap_err();
    assert!(error.to_string().contains("ask for fewer"), "{error}");
}
