use anyhow::Result;
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

const EVERYTHING: &str =
    "[processes]\n[terminals]\n[ports]\n[files]\nread = ['/']\nwrite = ['/']\n";
const ALL_KEYS: &str = "[sharing]\nfiles = true\nports = true\ntokens = true\n";

/// Each step, the key of `[sharing]` that it needs, and the end of the path of its request.
fn steps() -> [(Value, &'static str, &'static str); 4] {
    [
        (json!({ "do": "download-url", "path": "f" }), "files", "/files/sign"),
        (json!({ "do": "upload-url", "path": "f" }), "files", "/files/sign"),
        (json!({ "do": "port-url", "port": 8000 }), "ports", "/signed-preview-urls"),
        (json!({ "do": "token", "processes": true, "files": true }), "tokens", "/access-token"),
    ]
}

#[tokio::test]
async fn each_key_grants_its_own_credential_and_the_trail_never_holds_one() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    for granted in ["files", "ports", "tokens"] {
        let mut instance =
            rig.with_sandbox(&format!("{EVERYTHING}[sharing]\n{granted} = true")).await?;
        for (step, key, route) in steps() {
            standin.take_requests();
            if key == granted {
                let credential = instance.step(step).await?;
                assert!(standin.requests().last().unwrap().path.ends_with(route));
                let trail = format!("{:?}", rig.audit.events.lock().unwrap());
                assert!(
                    trail.contains("sharing.") && !trail.contains(credential.as_str().unwrap())
                );
            } else {
                let error = instance.refused(step).await;
                assert_says(&error, &format!("policy.sharing.{key}"), &format!("{key} = true"));
                assert!(standin.requests().is_empty());
            }
        }
        instance.step(json!({ "do": "revoke-urls" })).await?;
        instance.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn without_the_table_nothing_reaches_the_provider() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let mut instance = rig.with_sandbox(EVERYTHING).await?;
    standin.take_requests();

    for step in steps().map(|it| it.0).into_iter().chain([json!({ "do": "revoke-urls" })]) {
        assert_says(&instance.refused(step).await, "policy.sharing", "`[sharing]`");
    }
    assert!(standin.requests().is_empty());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn no_credential_outlasts_the_max_lifetime() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let mut instance =
        rig.with_sandbox(&format!("{EVERYTHING}{ALL_KEYS}max-lifetime = '2h'")).await?;

    for (mut step, ..) in steps() {
        step["seconds"] = 7200.into();
        instance.step(step.clone()).await?;
        standin.take_requests();
        step["seconds"] = 7201.into();
        instance.assert_fails(step, "policy.sharing.max-lifetime").await;
        assert!(standin.requests().is_empty());
    }
    Ok(instance.close().await?)
}

#[tokio::test]
async fn no_credential_opens_more_than_the_plugin_may_use() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let narrow = "[processes]\n[files]\nread = ['/home/user']\nwrite = ['/home/user/out']\n";
    let mut instance = rig.with_sandbox(&format!("{narrow}{ALL_KEYS}")).await?;
    standin.take_requests();

    for (step, code) in [
        (json!({ "do": "download-url", "path": "/etc/passwd" }), "policy.files.read"),
        (json!({ "do": "upload-url", "path": "f" }), "policy.files.write"),
        (json!({ "do": "port-url", "port": 8000 }), "policy.ports"),
        (json!({ "do": "token", "port": 8000 }), "policy.ports"),
        (json!({ "do": "token", "files": true }), "policy.files.read"),
        (json!({ "do": "token", "processes": true }), "policy.terminals"),
    ] {
        instance.assert_fails(step, code).await;
    }
    assert!(standin.requests().is_empty());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_lent_sandbox_cannot_be_shared() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let desk = rig.host.provider().create(&sandplug::sandbox::SandboxSpec::default()).await?;
    let mut instance =
        rig.start(&format!("[sandboxes]\n{EVERYTHING}{ALL_KEYS}")).lend("desk", desk).await?;
    instance.step(json!({ "do": "lent", "name": "desk" })).await?;
    standin.take_requests();

    for step in steps().map(|it| it.0).into_iter().chain([json!({ "do": "revoke-urls" })]) {
        instance.assert_fails(step, "sandbox.lent").await;
    }
    assert!(standin.requests().is_empty());
    Ok(instance.close().await?)
}
