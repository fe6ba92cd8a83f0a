use std::time::Duration;

use anyhow::Result;
use sandplug::{labels, sandbox::Expiry};
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says, span};

const WORK: &str = "[processes]\n[files]\nread = ['/']\nwrite = ['/']";
const MAX_LIFETIME: &str = "policy.sandboxes.max-lifetime";

#[tokio::test]
async fn one_handle_and_the_files_last_through_pauses_and_stops() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox(WORK).await?;

    for (round, rest, state) in
        [(1, "pause", "paused"), (2, "stop", "stopped"), (3, "pause", "paused")]
    {
        let append = json!({ "do": "run", "script": format!("printf {round} >> log") });
        let info = instance.step(json!([append, { "do": rest }, { "do": "info" }])).await?;
        assert_eq!(info["state"], state);
        instance.assert_fails(append, "sandbox.not-running").await;
        instance.assert_fails(json!({ "do": "read", "path": "log" }), "sandbox.not-running").await;
        instance.step(json!({ "do": "resume" })).await?;
    }
    assert_eq!(instance.step(json!({ "do": "read", "path": "log" })).await?, "123");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn stopping_a_paused_sandbox_never_discards_its_memory() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox(WORK).await?;
    let id = instance.step(json!({ "do": "spawn", "script": "sleep 60" })).await?;

    instance.assert_fails(json!([{ "do": "pause" }, { "do": "stop" }]), "sandbox.paused").await;
    let running = instance.step(json!([{ "do": "resume" }, { "do": "processes" }])).await?;
    assert_eq!(running, json!([id]));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_resting_sandbox_holds_its_place_past_its_timeout_and_goes_at_the_close() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]").await?;
    let paused = json!({ "do": "wait-for-state", "state": "paused", "millis": 60_000 });

    let create = json!({ "do": "create", "seconds": 1, "timers": { "on-timeout": "pause" } });
    assert_eq!(instance.step(json!([create, paused])).await?, true);
    instance.assert_fails(json!({ "do": "create" }), "policy.sandboxes.max-live").await;
    assert_eq!(instance.step(json!([{ "do": "resume" }, paused])).await?, true);
    let running = json!({ "do": "wait-for-state", "state": "running", "millis": 10 });
    assert_eq!(instance.step(running).await?, false);

    instance.close().await?;
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn the_policy_gives_the_default_lifetime_and_the_providers_backstop() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("lifetime = '5m'\nmax-lifetime = '1h'").await?;
    let spec = rig.provider.specs.lock().unwrap()[0].clone();
    assert_eq!(
        (spec.lifetime, spec.max_age),
        (Duration::from_mins(5), Some(Duration::from_hours(1)))
    );

    instance.step(json!([{ "do": "pause" }, { "do": "resume" }])).await?;
    assert!((299..600).contains(&span(&rig.live().await?[0])));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_resume_stays_within_max_lifetime_of_the_creation() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("max-lifetime = '10m'").await?;
    instance.step(json!([{ "do": "pause" }, { "do": "wait", "millis": 2000 }])).await?;

    for seconds in [600, u32::MAX] {
        instance.assert_fails(json!({ "do": "resume", "seconds": seconds }), MAX_LIFETIME).await;
    }
    assert_eq!(rig.provider.count("resume"), 0);

    instance.step(json!({ "do": "resume" })).await?;
    assert!((500..=600).contains(&span(&rig.live().await?[0])));
    instance.step(json!([{ "do": "stop" }, { "do": "resume", "seconds": 100 }])).await?;
    assert!((100..300).contains(&span(&rig.live().await?[0])));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_sandbox_that_rests_still_ends_at_max_lifetime() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\nmax-lifetime = '2s'").await?;

    let steps = json!([
        { "do": "create", "timers": { "on-timeout": "pause" } },
        { "do": "wait-for-state", "state": "stopped", "millis": 60_000 },
    ]);
    instance.assert_fails(steps, "sandbox.gone").await;
    assert!(rig.live().await?.is_empty());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_fork_that_rests_has_an_end_too() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("max-live = 2").await?;
    let forks = instance.step(json!({ "do": "fork" })).await?;

    let info = instance
        .step(json!([{ "do": "open", "id": forks[0] }, { "do": "pause" }, { "do": "info" }]))
        .await?;
    let latest = info["created"].as_u64().unwrap() + 1_801_000;
    assert!(info["expires"].as_u64().is_some_and(|end| end <= latest), "{info}");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn waking_on_request_is_a_grant_at_the_create_and_later() -> Result<()> {
    let rig = Rig::new().await?;
    let wake = |step| json!({ "do": step, "timers": { "on-timeout": "pause", "wake": true } });
    let mut instance = rig.with_sandbox("max-live = 2").await?;

    for step in ["create", "set-timers"] {
        let error = instance.refused(wake(step)).await;
        assert_says(&error, "policy.sandboxes.wake-on-request", "`wake-on-request = true`");
    }
    assert_eq!(*rig.provider.calls.borrow(), ["create"]);
    instance.step(json!({ "do": "set-timers", "timers": { "wake": false } })).await?;
    instance.close().await?;

    let mut instance = rig.start("[sandboxes]\nwake-on-request = true\n[processes]").await?;
    let steps = json!([wake("create"), wake("set-timers"), { "do": "pause" }, { "do": "run", "script": "echo up" }]);
    assert_eq!(instance.step(steps).await?["stdout"], "up\n");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn timers_reach_the_provider_as_they_were_set() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]").await?;
    let timers = json!({ "on-timeout": "stop", "retention": 90, "idle": 600, "on-idle": "pause" });
    instance.step(json!([{ "do": "create", "timers": timers }, { "do": "reset-idle" }])).await?;

    let given = rig.provider.specs.lock().unwrap()[0].timers;
    assert_eq!(
        (given.on_timeout, given.retention),
        (Some(Expiry::Stop), Some(Duration::from_secs(90)))
    );
    assert_eq!(given.idle, Some((Duration::from_mins(10), Expiry::Pause)));
    assert_eq!(rig.provider.count("reset-idle"), 1);

    let steps = json!([
        { "do": "set-timers", "timers": { "idle": 1, "on-idle": "stop" } },
        { "do": "wait-for-state", "state": "stopped", "millis": 60_000 },
    ]);
    assert_eq!(instance.step(steps).await?, true);
    let never = json!({ "do": "set-timers", "timers": { "retention": 0 } });
    instance.assert_fails(never, "lifecycle.retention").await;
    let too_long = json!({ "do": "set-timers", "timers": { "retention": 1801 } });
    instance.assert_fails(too_long, MAX_LIFETIME).await;
    assert_eq!(rig.provider.count("set-timers"), 1);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn reserved_labels_can_be_neither_written_nor_erased() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]").await?;
    instance.step(json!({ "do": "create", "labels": { "old": "1" } })).await?;
    let mut expected = rig.live().await?[0].labels.clone();

    for name in [labels::TENANT, " SandPlug.new"] {
        let step = json!({ "do": "set-labels", "labels": { name: "x" } });
        assert_says(&instance.refused(step).await, "sandbox.labels", "reserved");
    }
    assert_eq!(rig.provider.count("set-labels"), 0);

    let steps = json!([{ "do": "set-labels", "labels": { "new": "2" } }, { "do": "info" }]);
    assert_eq!(instance.step(steps).await?["labels"], json!([["new", "2"]]));
    instance.step(json!({ "do": "set-labels", "labels": {} })).await?;
    expected.remove("old");
    assert_eq!(rig.live().await?[0].labels, expected);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn variables_change_for_later_commands() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\n[processes]").await?;

    let steps = json!([
        { "do": "create", "env": { "A": "1", "B": "2", "C": "3" } },
        { "do": "update-env", "env": { "A": "$(id) '", "B": null } },
        { "do": "run", "script": "echo \"$A${B-unset}$C\"" },
    ]);
    assert_eq!(instance.step(steps).await?["stdout"], "$(id) 'unset3\n");
    Ok(instance.close().await?)
}
