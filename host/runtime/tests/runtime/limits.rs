use anyhow::Result;
use sandplug::{Error, sandbox::FailureKind};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

/// Asserts that `within` works, and that `beyond` costs the plugin its state and its sandbox.
async fn trapped(limit: &str, within: Value, beyond: Value) -> Result<Error> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox(&format!("[limits]\n{limit}")).await?;
    assert_eq!(instance.step(json!([{ "do": "count" }, within, { "do": "count" }])).await?, 2);

    let error = instance.refused(beyond).await;
    assert!(error.was_reset() && error.to_string().contains("fresh state"), "{error}");
    assert!(rig.live().await?.is_empty());
    assert_eq!(instance.step(json!({ "do": "count" })).await?, 1);
    Ok(error)
}

#[tokio::test]
async fn hoarding_memory_traps() -> Result<()> {
    let allocate = json!({ "do": "allocate", "mib": 20 });
    let error = trapped("memory = '32MiB'", allocate.clone(), allocate).await?;
    assert_says(&error, "limit.memory", "`limits.memory` (32MiB)");
    Ok(())
}

#[tokio::test]
async fn what_the_host_holds_for_the_plugin_counts_as_its_memory() -> Result<()> {
    let hoard = json!({ "do": "hoard-input", "mib": 20 });
    assert_eq!(trapped("memory = '32MiB'", hoard.clone(), hoard).await?.code(), "limit.memory");
    Ok(())
}

#[tokio::test]
async fn hoarding_handles_traps() -> Result<()> {
    let hoard = json!({ "do": "hoard-handles", "times": 60 });
    assert_eq!(trapped("handles = 100", hoard.clone(), hoard).await?.code(), "limit.handles");
    Ok(())
}

#[tokio::test]
async fn computing_uses_cpu_time_and_sleeping_does_not() -> Result<()> {
    let sleep = json!({ "do": "sleep", "millis": 1200 });
    let error = trapped("cpu-time = '1s'", sleep, json!({ "do": "spin" })).await?;
    assert_eq!((error.kind(), error.code()), (FailureKind::Limit, "limit.cpu-time"));
    Ok(())
}

#[tokio::test]
async fn sleeping_through_the_deadline_traps() -> Result<()> {
    let sleep = |millis: u32| json!({ "do": "sleep", "millis": millis });
    let rig = Rig::new().await?;
    let mut instance = rig.start("[limits]\ncall-time = '1s'").await?;

    let error = instance.refused(sleep(600_000)).await;
    assert!(matches!(error, Error::Deadline { reset: true, .. }), "{error}");
    instance.step(sleep(1)).await?;
    Ok(())
}

#[tokio::test]
async fn endless_recursion_traps() -> Result<()> {
    let error = trapped("", json!({ "do": "log" }), json!({ "do": "recurse" })).await?;
    assert_eq!(error.kind(), FailureKind::Limit, "{error}");
    Ok(())
}

#[tokio::test]
async fn a_panic_reaches_the_embedder_with_its_message_and_stack() -> Result<()> {
    let error =
        trapped("", json!({ "do": "log" }), json!({ "do": "panic", "text": "oh no" })).await?;
    assert_says(&error, "plugin.crashed", "oh no");
    assert_says(&error, "plugin.crashed", "at probe::");
    Ok(())
}

#[tokio::test]
async fn exiting_ends_the_plugin_and_not_the_host() -> Result<()> {
    let error = trapped("", json!({ "do": "log" }), json!({ "do": "exit" })).await?;
    assert_eq!(error.code(), "plugin.crashed");
    Ok(())
}

#[tokio::test]
async fn output_past_the_limit_is_counted_and_dropped() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]\n[limits]\noutput = '4B'").await?;

    for (keep, stdout, dropped) in [(1000, "abcd", 2), (1, "a", 5)] {
        let output =
            instance.step(json!({ "do": "run", "script": "printf abcdef", "keep": keep })).await?;
        assert_eq!(output, json!({ "code": 0, "stdout": stdout, "dropped": dropped }));
    }
    Ok(instance.close().await?)
}

#[tokio::test]
async fn open_streams_are_limited_and_dropped_ones_do_not_count() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]\n[limits]\nstreams = 2").await?;
    let spawn = |hold| json!({ "do": "spawn", "script": "sleep 60", "hold": hold });

    instance.step(json!([spawn(false), spawn(false), spawn(true), spawn(true)])).await?;
    assert_eq!(instance.refused(spawn(true)).await.code(), "limit.streams");
    assert_eq!(instance.step(json!({ "do": "processes" })).await?.as_array().unwrap().len(), 4);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn actions_are_limited_in_each_call() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("[sandboxes]\n[limits]\nactions = 2").await?;
    let list = json!({ "do": "list" });

    let steps = json!([list, list, { "do": "create" }]);
    assert_eq!(instance.refused(steps).await.code(), "limit.actions");
    assert_eq!(rig.provider.count("create"), 0);
    instance.step(json!([list, list])).await?;
    Ok(())
}

#[tokio::test]
async fn a_result_must_be_json_of_a_bounded_size() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start("").await?;

    for (text, times, words) in [
        ("nope", 1, "not JSON"),
        ("x", 65 << 20, "64 MiB"),
        ("[", 65, "64 levels"),
        ("0,", 1_000_001, "a million"),
    ] {
        let error = instance.refused(json!({ "do": "return", "text": text, "times": times })).await;
        assert_says(&error, "tool.result", words);
    }
    let quoted = format!(r#""\"{}""#, "[".repeat(100));
    assert!(instance.step(json!({ "do": "return", "text": quoted })).await?.is_string());
    assert!(
        instance
            .refused(json!({ "do": "return", "text": "x", "times": 129 << 20 }))
            .await
            .was_reset()
    );
    Ok(())
}

#[tokio::test]
async fn wasi_gives_a_clock_and_nothing_of_the_host() -> Result<()> {
    let reach = Rig::new().await?.start("").await?.step(json!({ "do": "wasi" })).await?;

    let nothing = json!({
        "variables": 0, "arguments": 0, "stdin": "", "files": false, "sockets": false, "clock": true,
    });
    assert_eq!(reach, nothing);
    Ok(())
}
