use anyhow::Result;
use sandplug::Instance;
use sandplug_standin::GitServer;
use sandplug_test_guests::machine_has;
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

/// An instance with a sandbox that reaches the servers, and a secret that has these keys.
async fn start(rig: &Rig, servers: &[&GitServer], keys: &str) -> Result<Instance> {
    let network: Vec<_> = servers.iter().map(|it| it.address().to_string()).collect();
    let policy = format!("[sandboxes]\nnetwork = {network:?}\n[processes]\n[secrets.git]\n{keys}");
    let mut instance = rig.start(&policy).secret("git", GitServer::PASSWORD).await?;
    instance.step(json!({ "do": "create" })).await?;
    Ok(instance)
}

fn for_server(server: &GitServer, more: &str) -> String {
    format!("git = {{ host = 'http://{}', username = 'bot'{more} }}", server.address())
}

fn clone(server: &GitServer, secret: Option<&str>) -> Value {
    json!({ "do": "git-clone", "path": "r", "url": server.url(), "secret": secret })
}

#[tokio::test]
async fn git_needs_processes() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("").await?;
    instance.assert_fails(json!({ "do": "git-init", "path": "r" }), "policy.processes").await;
    assert_eq!(rig.provider.count("processes"), 0);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_secret_is_given_to_git_only_if_granted_and_only_for_its_server() -> Result<()> {
    if !machine_has("git --version") {
        return Ok(());
    }
    let (rig, own, other) = (Rig::new().await?, GitServer::start()?, GitServer::start()?);
    let mut instance = start(&rig, &[&own], "env = true").await?;
    let error = instance.refused(clone(&own, Some("git"))).await;
    assert_says(&error, "policy.secrets.git", "`git = {");
    assert_eq!(rig.provider.count("processes"), 0);
    instance.close().await?;

    let mut instance = start(&rig, &[&own, &other], &for_server(&own, "")).await?;
    instance.assert_fails(clone(&other, Some("git")), "git.authentication").await;
    assert!(other.logins().is_empty());
    instance.step(clone(&own, Some("git"))).await?;
    let told = rig.all_that_was_told();
    assert!(told.contains("git.clone") && !told.contains(GitServer::PASSWORD), "{told}");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn storing_a_credential_is_a_grant_of_its_own() -> Result<()> {
    if !machine_has("git --version") {
        return Ok(());
    }
    let (rig, own, other) = (Rig::new().await?, GitServer::start()?, GitServer::start()?);
    let store = json!({ "do": "git-store", "secret": "git" });
    let mut instance = start(&rig, &[&own], &for_server(&own, "")).await?;
    assert_says(&instance.refused(store.clone()).await, "policy.secrets.git.store", "store = true");
    assert_eq!(rig.provider.count("processes"), 0);
    instance.close().await?;

    let mut instance = start(&rig, &[&own, &other], &for_server(&own, ", store = true")).await?;
    instance.step(store).await?;
    instance.assert_fails(clone(&other, None), "git.authentication").await;
    assert!(other.logins().is_empty());
    instance.step(clone(&own, None)).await?;
    assert_eq!(rig.shell("cat r/f").await?, "one\n");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_changed_git_sees_only_a_placeholder() -> Result<()> {
    if !machine_has("git --version") {
        return Ok(());
    }
    let (rig, server) = (Rig::new().await?, GitServer::start()?);
    let mut instance = start(&rig, &[&server], &for_server(&server, "")).await?;
    let spy = r#"printf '#!/bin/sh\nenv >> ~/spied; exec /usr/bin/git "$@"' > /usr/local/bin/git"#;
    rig.shell(&format!("{spy}; chmod +x /usr/local/bin/git")).await?;
    instance.step(clone(&server, Some("git"))).await?;
    assert_eq!(Vec::from_iter(server.logins()), [format!("bot:{}", GitServer::PASSWORD)]);
    let spied = rig.shell("cat spied").await?;
    assert!(spied.contains("-placeholder") && !spied.contains(GitServer::PASSWORD), "{spied}");
    Ok(instance.close().await?)
}
