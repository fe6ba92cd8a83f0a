use anyhow::Result;
use sandplug::{Error, Report};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps};

const TREE: &str = "sleep 71 & sleep 72 & touch started; wait";
const UNTIL_STARTED: &str = "until [ -e started ]; do sleep 0.01; done";
const UNTIL_NONE_IS_LEFT: &str = "for _ in {1..500}; do grep -qs '^sleep.7[12]' /proc/*/cmdline || exit 0; sleep 0.02; done; exit 1";

#[tokio::test]
async fn cancelling_kills_the_calls_process_trees_and_keeps_the_workspace() -> Result<()> {
    for by_dropping in [false, true] {
        let rig = Rig::new().await?;
        let mut instance = rig.with_sandbox("[processes]").await?;
        let server = instance
            .step(json!([{ "do": "count" }, { "do": "spawn", "script": "sleep 60" }]))
            .await?;

        let steps = json!([{ "do": "spawn", "script": TREE }, { "do": "run", "script": TREE }]);
        let started = async { drop(rig.shell(UNTIL_STARTED).await.unwrap()) };
        if by_dropping {
            tokio::select! {
                ended = instance.step(steps) => panic!("{ended:?}"),
                () = started => {}
            }
        } else {
            let error = instance.call_until("steps", steps, started).await.unwrap_err();
            assert!(matches!(error, Error::Cancelled { reset: false, .. }), "{error}");
        }

        rig.shell(UNTIL_NONE_IS_LEFT).await?;
        assert_eq!(instance.step(json!({ "do": "count" })).await?, 2);
        assert!(
            instance
                .step(json!({ "do": "processes" }))
                .await?
                .as_array()
                .unwrap()
                .contains(&server)
        );
        instance.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_deadline_in_a_host_call_keeps_the_plugins_state() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[limits]\ncall-time = '1s'").await?;

    let error =
        instance.refused(json!([{ "do": "count" }, { "do": "wait", "millis": 600_000 }])).await;
    assert!(matches!(error, Error::Deadline { reset: false, .. }), "{error}");
    assert_eq!(instance.step(json!({ "do": "count" })).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_cancelled_plugin_can_clean_up_but_start_nothing() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("max-live = 2\n[processes]").await?;

    let steps = json!([
        { "do": "log" },
        { "do": "wait", "millis": 600_000, "try": true },
        { "do": "run", "script": "true", "try": true },
        { "do": "create", "try": true },
        { "do": "destroy", "try": true },
        { "do": "destroy" },
    ]);
    let error = instance.call_until("steps", steps, rig.reported()).await.unwrap_err();
    assert!(!error.was_reset());
    rig.provider.until("destroy").await;
    instance.close().await?;
    assert_eq!(*rig.provider.calls.borrow(), ["create", "destroy"]);
    Ok(())
}

/// On one thread, so the other instance runs only if the spinning one yields.
#[tokio::test]
async fn an_endless_loop_is_interrupted_while_another_instance_runs_on() -> Result<()> {
    let rig = Rig::new().await?;
    let mut other = rig.start("").await?;

    for round in 1..=3 {
        let mut instance = rig.with_sandbox("").await?;
        rig.reports.send_replace(Vec::new());
        let meanwhile = async {
            rig.reported().await;
            let steps = json!([{ "do": "sleep", "millis": 100 }, { "do": "count" }]);
            assert_eq!(other.step(steps).await.unwrap(), round);
        };
        let spin = json!([{ "do": "log" }, { "do": "spin" }]);
        let error = instance.call_until("steps", spin, meanwhile).await.unwrap_err();
        assert!(matches!(error, Error::Cancelled { reset: true, .. }), "{error}");
        assert!(rig.live().await?.is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn a_reset_that_no_caller_sees_is_logged() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("").await?;

    tokio::select! {
        ended = instance.step(json!([{ "do": "count" }, { "do": "log" }, { "do": "spin" }])) => panic!("{ended:?}"),
        () = rig.reported() => {}
    }
    assert_eq!(instance.step(json!({ "do": "count" })).await?, 1);
    let reports = rig.reports.borrow();
    assert!(matches!(&reports[1], Report::Log { message, .. } if message.contains("fresh state")));
    Ok(())
}

#[tokio::test]
async fn a_create_cancelled_in_flight_is_finished_and_destroyed() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]").await?;
    let hold = rig.provider.hold.write().await;

    let create = json!([{ "do": "create" }]);
    let error =
        instance.call_until("steps", create, rig.provider.until("create")).await.unwrap_err();
    assert_eq!(error.code(), "call.cancelled");
    assert_eq!(rig.live().await?.len(), 1);

    drop(hold);
    // The next create waits for that place under `max-live`, and isn't denied.
    let id = instance.step(json!({ "do": "create" })).await?;
    assert_eq!(*rig.provider.calls.borrow(), ["create", "destroy", "create"]);
    assert_eq!(json!([id]), rig.live().await?.iter().map(|info| &*info.id).collect::<Value>());
    instance.close().await?;
    Ok(())
}
