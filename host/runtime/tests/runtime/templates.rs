use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use crate::rig::{Rig, Steps};

const OPEN: &str = "[processes]\n[sandboxes]\nnetwork = ['*']\n";

fn build(name: &str) -> Value {
    json!({ "do": "build", "name": name, "script": "echo $((6 * 7)) > made" })
}

#[tokio::test]
async fn a_template_is_its_builders_alone_and_ends_with_the_instance() -> Result<()> {
    let ((rig, _standin), policy) =
        (Rig::on_e2b().await?, format!("{OPEN}[templates]\nmax-live = 1"));
    let (mut instance, create) =
        (rig.start(&policy).await?, json!({ "do": "create", "template": "own" }));
    instance.step(build("own")).await?;
    let seen = instance.step(json!([create, { "do": "run", "script": "cat made" }])).await?;
    assert_eq!(seen["stdout"], "42\n");
    instance.assert_fails(build("more"), "policy.templates.max-live").await;

    for mut stranger in rig.strangers(&policy).await? {
        assert_eq!(stranger.step(json!({ "do": "templates" })).await?, json!([]));
        stranger.assert_fails(create.clone(), "policy.sandboxes.templates").await;
        stranger.close().await?;
    }
    let built = async || rig.host.provider().templates().unwrap().list("sandplug").await.unwrap();
    assert_eq!(built().await.len(), 1);
    instance.close().await?;
    assert_eq!(built().await.len(), 0);
    Ok(())
}

#[tokio::test]
async fn a_kept_template_serves_the_next_instance_until_it_is_deleted() -> Result<()> {
    let (rig, policy) =
        (Rig::new().await?, "[processes]\n[sandboxes]\n[templates]\n[kept]\ntemplates = 1");
    let (mut first, mut step) = (rig.start(policy).await?, build("own"));
    step["kept"] = true.into();
    first.step(step).await?;
    first.close().await?;

    let mut next = rig.start(policy).await?;
    next.step(json!({ "do": "create", "template": "own" })).await?;
    assert_eq!(rig.shell("cat made").await?, "42\n");
    let delete = json!([{ "do": "delete-template", "name": "own" }, { "do": "templates" }]);
    assert_eq!(next.step(delete).await?, json!([]));
    Ok(next.close().await?)
}

#[tokio::test]
async fn a_build_that_is_refused_reaches_no_provider() -> Result<()> {
    let ((rig, standin), folder) = (Rig::on_e2b().await?, tempfile::tempdir()?);
    let granted = format!(
        "{OPEN}[templates]\nimages = ['a.invalid/*']\n[secrets.key]\nregistry = {{ host = 'b.invalid', username = 'me' }}"
    );
    for (policy, mut step, code) in [
        (OPEN, json!({}), "policy.templates"),
        ("[sandboxes]\n[templates]", json!({}), "policy.processes"),
        (&granted, json!({ "template": "other" }), "policy.sandboxes.templates"),
        (&granted, json!({ "image": "debian" }), "policy.templates.images"),
        (&granted, json!({ "kept": true }), "policy.kept"),
        (&granted, json!({ "context": "repo", "copy": "." }), "policy.folders.read"),
        (&granted, json!({ "image": "a.invalid/b", "login": "key" }), "policy.secrets.registry"),
    ] {
        let mut instance =
            rig.start(policy).secret("key", "sesame").folder("repo", folder.path()).await?;
        step["do"] = "build".into();
        instance.assert_fails(step, code).await;
        instance.close().await?;
    }
    assert!(standin.requests().iter().all(|it| it.method == "GET"), "{:?}", standin.requests());

    // E2B would let the steps reach everything.
    let mut closed = rig.start("[processes]\n[sandboxes]\n[templates]").await?;
    closed.assert_fails(build("own"), "templates.network").await;
    assert!(standin.requests().iter().all(|it| it.method != "POST"));
    Ok(closed.close().await?)
}

#[tokio::test]
async fn a_build_gets_its_granted_image_login_and_context() -> Result<()> {
    let ((rig, _standin), folder) = (Rig::on_e2b().await?, tempfile::tempdir()?);
    fs::write(folder.path().join("note"), "copied")?;
    let policy = format!(
        "{OPEN}[templates]\nimages = ['private.invalid/*']\n[folders]\nread = ['repo']\n\
         [secrets.key]\nregistry = {{ host = 'private.invalid', username = 'me' }}"
    );
    let mut instance =
        rig.start(&policy).secret("key", "sesame").folder("repo", folder.path()).await?;
    let steps = json!([
        { "do": "build", "name": "own", "image": "private.invalid/a", "login": "key", "context": "repo", "copy": "note" },
        { "do": "create", "template": "own" },
        { "do": "run", "script": "cat note" },
    ]);

    assert_eq!(instance.step(steps).await?["stdout"], "copied");

    let told = rig.all_that_was_told();
    assert!(told.contains("COPY note") && !told.contains("sesame"), "{told}");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_dockerfile_leaves_the_ready_script_in_place() -> Result<()> {
    let (rig, standin) = Rig::on_e2b().await?;
    let mut instance = rig.start(&format!("{OPEN}[templates]\nimages = ['debian']")).await?;
    instance
        .step(json!({ "do": "build", "ready": "true 42", "dockerfile": "FROM debian\nCMD true" }))
        .await?;
    assert!(
        standin.requests().iter().any(|it| String::from_utf8_lossy(&it.body).contains("true 42"))
    );
    Ok(instance.close().await?)
}
