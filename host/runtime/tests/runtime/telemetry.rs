use anyhow::Result;
use serde_json::json;

use crate::rig::{Rig, Steps};

#[tokio::test]
async fn a_sample_is_of_now_and_within_its_bounds() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("").await?;
    let created = instance.step(json!({ "do": "info" })).await?["created"].as_u64().unwrap();

    let sample = instance.step(json!({ "do": "metrics" })).await?;
    assert!((created..created + 600_000).contains(&sample["taken"].as_u64().unwrap()), "{sample}");
    assert!(sample["cpu"].as_f64().is_none_or(|load| (0.0..=1.0).contains(&load)), "{sample}");
    assert!(sample["memory"][0].is_u64(), "{sample}");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn the_log_is_read_from_any_time_and_up_to_a_count() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("").await?;

    let all =
        instance.step(json!([{ "do": "pause" }, { "do": "resume" }, { "do": "logs" }])).await?;
    assert!(all.as_array().unwrap().len() > 1, "{all}");
    assert_eq!(instance.step(json!({ "do": "logs", "limit": 1 })).await?, json!([all[0]]));
    assert_eq!(instance.step(json!({ "do": "logs", "since": all[0][0] })).await?, all);
    assert_eq!(instance.step(json!({ "do": "logs", "since": u64::MAX })).await?, json!([]));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_templates_logs_are_read_where_the_provider_has_them() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let mut instance = rig.with_sandbox("templates = ['built']").await?;
    standin.write_build_log(b"one\n", false);
    let first = instance.step(json!({ "do": "build-log" })).await?;
    standin.write_build_log(b"two\n", true);
    let last = instance.step(json!({ "do": "build-log", "cursor": first["cursor"] })).await?;

    assert_eq!([&first["text"], &last["text"], &last["outcome"]], ["one\n", "two\n", "ready"]);
    let entrypoint = instance.step(json!({ "do": "entrypoint-log" })).await?;
    assert!(entrypoint.as_str().unwrap().ends_with("is up\n"));
    Ok(instance.close().await?)
}
