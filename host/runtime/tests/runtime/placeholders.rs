//! `placeholder`: a secret that a sandbox can use, but never read.

use anyhow::Result;
use sandplug::{Instance, Policy};
use sandplug_standin::web::{Reply, Web};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

const TEXT: &str = "sandplug-TOKEN-placeholder";

async fn start(rig: &Rig, web: &Web, is_granted: bool) -> Result<Instance> {
    let grant =
        format!("placeholder = {{ variable = 'TOKEN', host = '{}', header = 'X-Key' }}", web.url());
    let policy = format!(
        "[sandboxes]\nmax-live = 2\nnetwork = ['{}']\n[processes]\n[snapshots]\n[kept]\nsandboxes = 1\n[secrets.key]\n{}",
        web.address(),
        if is_granted { &grant } else { "" },
    );
    Ok(rig.start(&policy).secret("key", "hunter2").await?)
}

/// Runs `steps`, then a command that knows the placeholder. Returns its variable and what arrived.
async fn log_in(instance: &mut Instance, web: &Web, steps: &[Value]) -> Result<[String; 2]> {
    let script = format!(
        r"exec 3<>/dev/tcp/{}; printf 'GET / HTTP/1.0\r\nX-Key: {TEXT}\r\n\r\n' >&3; cat <&3 >&2; printf %s $TOKEN",
        web.address().to_string().replace(':', "/")
    );
    let run = json!({ "do": "run", "script": script });
    let output = instance.step([steps, &[run]].concat().into()).await?;
    assert!(!output.to_string().contains("hunter2"), "{output}");
    let arrived = web.visits().pop().unwrap().headers["x-key"].clone();
    Ok([output["stdout"].as_str().unwrap().into(), arrived])
}

fn echo() -> Result<Web> {
    Ok(Web::start(|visit| Reply::new(200, visit.headers["x-key"].clone()))?)
}

#[tokio::test]
async fn sandboxes_and_their_forks_can_use_it_only_if_it_is_granted() -> Result<()> {
    let (rig, web, create) = (Rig::new().await?, echo()?, [json!({ "do": "create" })]);
    let mut instance = start(&rig, &web, false).await?;
    assert_eq!(log_in(&mut instance, &web, &create).await?, ["", TEXT]);
    instance.close().await?;

    let mut instance = start(&rig, &web, true).await?;
    assert_eq!(log_in(&mut instance, &web, &create).await?, [TEXT, "hunter2"]);
    let fork = instance.step(json!({ "do": "fork" })).await?;
    let open = [json!({ "do": "open", "id": fork[0] })];
    assert_eq!(log_in(&mut instance, &web, &open).await?, [TEXT, "hunter2"]);
    let read = json!({ "do": "run", "script": "true", "secrets": { "A": "key" } });
    instance.assert_fails(read, "policy.secrets.env").await;
    let told = rig.all_that_was_told();
    assert!(told.contains("secrets.placeholder") && !told.contains("hunter2"), "{told}");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_kept_sandbox_has_it_only_under_a_policy_that_grants_it() -> Result<()> {
    let (rig, web, claim) = (Rig::new().await?, echo()?, json!({ "do": "claim", "key": "k" }));
    let mut maker = start(&rig, &web, true).await?;
    maker.step(json!([{ "do": "create" }, claim, { "do": "keep" }, { "do": "stop" }])).await?;
    maker.close().await?;

    let open = [claim, json!({ "do": "existing" }), json!({ "do": "resume" })];
    for (is_granted, expected) in
        [(true, [TEXT, "hunter2"]), (false, ["", TEXT]), (true, [TEXT, "hunter2"])]
    {
        let mut instance = start(&rig, &web, is_granted).await?;
        assert_eq!(log_in(&mut instance, &web, &open).await?, expected);
        instance.close().await?;
    }

    // What a policy without the secret has left running must not gain it.
    let mut strict = start(&rig, &web, false).await?;
    log_in(&mut strict, &web, &open).await?;
    strict.step(json!({ "do": "run", "script": "sleep 300 &" })).await?;
    strict.close().await?;
    start(&rig, &web, true).await?.assert_fails(open.to_vec().into(), "network.in-use").await;
    rig.sweep().await
}

#[tokio::test]
async fn the_cloud_providers_refuse_it_and_are_sent_nothing() -> Result<()> {
    let ((on_e2b, e2b), (on_daytona, daytona)) = (Rig::on_e2b().await?, Rig::on_daytona().await?);
    for rig in [on_e2b, on_daytona] {
        let error = start(&rig, &echo()?, true).await?.refused(json!({ "do": "create" })).await;
        assert_says(&error, "outbound.placeholders", "another provider");
    }
    assert!(e2b.requests().is_empty() && daytona.requests().is_empty());
    Ok(())
}

#[test]
fn an_unfit_grant_is_refused_with_its_cause() {
    let grant = |name, variable, header| {
        format!(
            "[secrets.{name}]\nplaceholder = {{ variable = '{variable}', host = 'a.invalid', header = '{header}' }}\n"
        )
    };
    for (text, words) in [
        (grant("a", "$A", "X"), "`placeholder.variable`"),
        (grant("a", "A", "X: y"), "`placeholder.header`"),
        (grant("a", "A", "X") + &grant("b", "A", "Y"), "the same `placeholder.variable` as `a`"),
    ] {
        let error = format!("version = 1\n{text}").parse::<Policy>().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
