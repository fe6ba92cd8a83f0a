use std::sync::atomic::Ordering;

use anyhow::Result;
use sandplug::{AuditSink, JsonLines};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps};

#[tokio::test]
async fn every_decision_is_a_line_with_no_content_in_it() -> Result<()> {
    let (rig, folder) = (Rig::new().await?, tempfile::tempdir()?);
    let mut instance = rig.start("[sandboxes]\n[processes]\n[files]\nwrite = ['/tmp']").await?;
    let steps = json!([
        { "do": "create" },
        { "do": "run", "script": "cat", "env": { "KEY": "hunter2" }, "stdin": "hunter2" },
        { "do": "write", "path": "/tmp/a\nb", "text": "hunter2" },
        { "do": "write", "path": "/etc/hosts" },
    ]);
    instance.refused(steps).await;
    instance.close().await?;

    let path = folder.path().join("audit.jsonl");
    let sink = JsonLines::append(&path)?;
    rig.audit.events.lock().unwrap().iter().try_for_each(|event| sink.record(event))?;
    let text = std::fs::read_to_string(path)?;
    assert!(!text.contains("hunter2"));
    let lines: Vec<Value> = text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let summary = |line: &Value| json!([line["action"], line["target"], line["denied"]]);
    let (summary, ended): (Vec<_>, _) =
        (lines.iter().map(summary).collect(), json!(["action.ended", "", null]));
    let expected = [
        json!(["tool.call", "steps", null]),
        json!(["sandboxes.create", "base", null]),
        json!(["sandboxes.created", "base", null]),
        ended.clone(),
        json!(["processes.start", r#"["bash","-c","--","cat"]"#, null]),
        ended.clone(),
        json!(["files.write", "/tmp/a\nb", null]),
        ended.clone(),
        json!(["files.write", "/etc/hosts", "policy.files.write"]),
        ended,
        json!(["sandboxes.clean-up", "closed", null]),
    ];
    assert_eq!(summary, expected);
    for line in &lines[2..] {
        assert_eq!((&line["version"], &line["plugin"]), (&json!(1), &json!("probe")));
        let sandbox =
            if line["action"] == "action.ended" { &Value::Null } else { &lines[2]["sandbox"] };
        assert_eq!((&line["tenant"], &line["sandbox"]), (&json!(rig.tenant), sandbox));
    }
    Ok(())
}

#[tokio::test]
async fn a_long_target_is_cut() -> Result<()> {
    let rig = Rig::new().await?;
    rig.start("").await?.refused(json!({ "do": "open", "id": "é".repeat(10_000) })).await;

    assert_eq!(rig.audit.events.lock().unwrap()[1].target, "é".repeat(2048) + "…");
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_audited_does_not_happen_but_clean_up_does() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    rig.audit.broken.store(true, Ordering::Relaxed);

    assert_eq!(
        instance.refused(json!({ "do": "run", "script": "true" })).await.code(),
        "audit.failed"
    );
    assert_eq!(rig.provider.count("processes"), 0);
    instance.close().await?;
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn what_lasts_is_audited_with_no_value_variable_or_token() -> Result<()> {
    let rig = Rig::new().await?;
    let policy = "[sandboxes]\nmax-live = 2\n[snapshots]\n[volumes]\n[ports]\n[state]\n[kept]\nsandboxes = 1";
    let mut instance = rig.start(policy).await?;
    instance.step(json!({ "do": "create", "env": { "A": "hunter2" } })).await?;
    let way = instance.step(json!({ "do": "url", "port": 8000 })).await?;

    let cases = [
        (json!({ "do": "url", "port": 8000 }), "ports.url"),
        (json!({ "do": "update-env", "env": { "A": "hunter2" } }), "lifecycle.update-env"),
        (json!({ "do": "set-labels", "labels": { "a": "hunter2" } }), "lifecycle.set-labels"),
        (json!({ "do": "set-timers", "timers": {} }), "lifecycle.set-timers"),
        (json!({ "do": "pause" }), "lifecycle.pause"),
        (json!({ "do": "resume" }), "lifecycle.resume"),
        (json!({ "do": "set-rules" }), "network.set"),
        (json!({ "do": "metrics" }), "telemetry.metrics"),
        (json!({ "do": "snapshot", "name": "s" }), "snapshots.create"),
        (json!({ "do": "delete-snapshot", "name": "s" }), "snapshots.delete"),
        (json!({ "do": "fork" }), "sandboxes.fork"),
        (json!({ "do": "stop" }), "lifecycle.stop"),
        (json!({ "do": "create-volume", "name": "v" }), "volumes.create"),
        (json!({ "do": "write", "volume": "v", "path": "/x", "text": "hunter2" }), "volumes.open"),
        (json!([{ "do": "claim", "key": "k" }, { "do": "keep" }]), "kept.keep"),
        (json!([{ "do": "claim", "key": "k" }, { "do": "forget" }]), "kept.forget"),
        (json!({ "do": "set", "key": "k", "value": "hunter2" }), "state.set"),
        (json!({ "do": "swap", "key": "k", "expected": "hunter2" }), "state.compare-and-swap"),
    ];
    for (step, action) in cases {
        let before = rig.audit.events.lock().unwrap().len();
        instance.step(step).await?;
        let events = rig.audit.events.lock().unwrap().split_at(before).1.to_vec();
        assert!(events.iter().any(|event| event.action == action), "no {action} in {events:?}");
    }
    instance.close().await?;

    assert!(rig.audit.outcomes().iter().all(|(_, outcome)| outcome["outcome"] == "ok"));
    let trail = format!("{:?}", rig.audit.events.lock().unwrap());
    let token = way["headers"][0][1].as_str().unwrap();
    assert!(!trail.contains("hunter2") && !trail.contains(token), "{trail}");
    Ok(())
}
