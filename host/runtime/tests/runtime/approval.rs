use std::{
    future::{pending, ready},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use sandplug::Action;
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says};

#[tokio::test]
async fn the_approver_sees_what_the_policy_allows_and_its_refusal_stops_it() -> Result<()> {
    let (rig, seen) = (Rig::new().await?, Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&seen);
    let approver = move |action: Action| {
        let is_risky = format!("{} {}", action.target, action.arguments).contains("risky");
        log.lock().unwrap().push(action);
        ready(if is_risky { Err("too risky".into()) } else { Ok(()) })
    };
    let start = rig.start("[sandboxes]\n[processes]\n[files]\nwrite = ['/home/user']");
    let mut instance = start.secret("key", "hunter2").approve(approver).await?;
    let id = instance.step(json!({ "do": "create" })).await?;
    instance.step(json!({ "do": "run", "script": "cat > safe", "stdin": "hunter2" })).await?;
    let last = seen.lock().unwrap().last().cloned().unwrap();
    assert_eq!((last.name, json!(last.sandbox)), ("processes.start", id));
    assert!(last.target.contains("cat > safe") && last.arguments["stdin"] == "[redacted]");

    for step in [
        json!({ "do": "run", "script": "touch risky" }),
        json!({ "do": "run", "script": "bash", "stdin": "touch risky" }),
        json!({ "do": "run", "script": "touch $F", "env": { "F": "risky" } }),
        json!({ "do": "write", "path": "risky" }),
        json!({ "do": "cell", "code": "open('risky', 'w')" }),
        json!({ "do": "git-init", "path": "risky" }),
    ] {
        assert_says(&instance.refused(step).await, "approval.refused", "too risky");
    }
    assert_eq!(rig.shell("ls").await?, "safe\n");
    assert!(rig.all_that_was_told().contains("approval.refused"));

    let asked = seen.lock().unwrap().len();
    instance.assert_fails(json!({ "do": "write", "path": "/etc/x" }), "policy.files.write").await;
    instance.close().await?;
    assert_eq!(seen.lock().unwrap().len(), asked);
    assert!(rig.live().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn an_approver_that_crashes_or_never_answers_approves_nothing() -> Result<()> {
    let rig = Rig::new().await?;
    let crashing = |action: Action| async move {
        assert!(action.name.is_empty());
        Ok(())
    };
    let mut instance = rig.start("[sandboxes]").approve(crashing).await?;
    instance.assert_fails(json!({ "do": "create" }), "approval.refused").await;

    let start = rig.start("[sandboxes]\n[limits]\ncall-time = '1s'");
    let mut instance = start.approve(|_| pending()).await?;
    instance.assert_fails(json!({ "do": "create" }), "limit.call-time").await;
    assert_eq!(rig.provider.count("create"), 0);
    Ok(())
}

#[tokio::test]
async fn a_name_is_not_looked_up_before_its_request_is_approved() -> Result<()> {
    let rig = Rig::new().await?;
    let start = rig.start("[http]\nallow = ['*.localhost']");
    let mut instance = start.approve(|_| ready(Err("no".into()))).await?;
    // The lookup would give a loopback address, which the policy refuses.
    let request = json!({ "do": "http", "url": "http://data.localhost:1" });
    instance.assert_fails(request.clone(), "approval.refused").await;
    let mut approved = rig.start("[http]\nallow = ['*.localhost']").await?;
    approved.assert_fails(request, "policy.http.allow").await;
    Ok(())
}
