use anyhow::Result;
use sandplug::sandbox::{AccountRequest, templates::Recipe};
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says};

const STEPS: [(&str, &str, &str); 10] = [
    ("secrets", "read", "secrets"),
    ("events", "read", "events"),
    ("webhooks", "read", "webhooks"),
    ("metrics", "read", "metrics"),
    ("templates", "read", "templates"),
    ("tags", "read", "tags"),
    ("webhook", "write", "webhooks"),
    ("publish", "write", "templates"),
    ("tag", "write", "tags"),
    ("set-secret", "write", "secrets"),
];

#[tokio::test]
async fn each_area_of_the_account_has_a_grant_of_its_own() -> Result<()> {
    let (rig, standin) = Rig::on_e2b().await?;
    rig.host.provider().templates()?.build("t", &Recipe::from_template("base"), &|_| ()).await?;
    // E2B binds no secret to hosts, so the last step is allowed in the next test.
    for (granted, key, area) in &STEPS[..9] {
        let policy = format!("[account]\n{key} = ['{area}']\n[secrets.key]\nplatform = true");
        let mut instance = rig.start(&policy).secret("key", "hunter2").await?;
        for (name, key, area) in STEPS {
            let step = json!({ "do": format!("account-{name}"), "name": "t", "secret": "key" });
            standin.take_requests();
            if name == *granted {
                instance.step(step).await?;
            } else {
                assert_says(&instance.refused(step).await, &format!("policy.account.{key}"), area);
            }
            assert_eq!(standin.requests().is_empty(), name != *granted, "{name}");
        }
        instance.close().await?;
    }
    assert!(!rig.all_that_was_told().contains("hunter2"));
    Ok(())
}

#[tokio::test]
async fn a_hosts_secret_goes_to_the_platform_only_by_its_own_grant() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let policy = "[account]\nwrite = ['secrets']\n[secrets.shared]\nplatform = true\n[secrets.own]\nenv = true";
    let mut instance =
        rig.start(policy).secret("shared", "hunter2").secret("own", "hunter3").await?;
    let set = |secret| json!({ "do": "account-set-secret", "name": "KEY", "secret": secret });

    instance.assert_fails(set("own"), "policy.secrets.platform").await;
    assert!(standin.requests().is_empty());

    let answer = instance.step(set("shared")).await?;
    assert!(String::from_utf8_lossy(&standin.requests().last().unwrap().body).contains("hunter2"));
    assert!(!format!("{answer} {}", rig.all_that_was_told()).contains("hunter2"));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn each_key_of_the_platform_grants_its_own_part_of_a_create() -> Result<()> {
    let (rig, standin) = Rig::on_e2b().await?;
    let proxy = "socks5://p.invalid:1";
    for (before, line, mut step, sent) in [
        ("", "header-rules = true", json!({ "header": "plain" }), "plain"),
        (
            "header-rules = true",
            "secrets = ['k']",
            json!({ "header": "${e2b.secrets.k}" }),
            "secrets.k",
        ),
        ("", "audiences = ['sts']", json!({ "audience": "sts" }), "JWT-SVID"),
        ("", &format!("proxies = ['{proxy}']"), json!({ "proxy": proxy }), "p.invalid:1"),
    ] {
        step["do"] = "create".into();
        let (policy, key) =
            (format!("[sandboxes]\n[platform]\n{before}\n"), line.split(' ').next().unwrap());
        let (mut without, mut with) =
            (rig.start(&policy).await?, rig.start(&(policy + line)).await?);
        standin.take_requests();
        without.assert_fails(step.clone(), &format!("policy.platform.{key}")).await;
        assert!(standin.requests().is_empty());

        with.step(step).await?;
        assert!(
            standin.requests().iter().any(|it| String::from_utf8_lossy(&it.body).contains(sent))
        );
        without.close().await?;
        with.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn secrets_vendor_options_and_mcp_need_their_keys() -> Result<()> {
    let (rig, standin) = Rig::on_daytona().await?;
    let set =
        AccountRequest::SetSecret { name: "K".into(), secret: "v".into(), hosts: vec!["*".into()] };
    rig.host.provider().account(&set).await?;
    let all = "[platform]\nsecrets = ['K']\nvendor-options = ['kvm']\nmcp = true";
    let mut with = rig.with_sandbox(&format!("max-live = 3\n[processes]\n{all}")).await?;
    let mut without = rig.with_sandbox("max-live = 3\n[processes]").await?;
    for (step, key, sent) in [
        (json!({ "do": "attach-secret", "name": "K" }), "secrets", r#"["K"]"#),
        (json!({ "do": "mcp" }), "mcp", "toolbox:exec"),
        (json!({ "do": "create", "attach": "K" }), "secrets", r#""name":"K""#),
        (json!({ "do": "create", "option": "kvm" }), "vendor-options", r#""kvm":true"#),
    ] {
        standin.take_requests();
        without.assert_fails(step.clone(), &format!("policy.platform.{key}")).await;
        assert!(standin.requests().is_empty());
        let answer = with.step(step).await?;
        assert!(
            standin.requests().iter().any(|it| String::from_utf8_lossy(&it.body).contains(sent))
        );
        assert!(key != "mcp" || !rig.all_that_was_told().contains(answer.as_str().unwrap()));
    }
    with.close().await?;
    Ok(without.close().await?)
}

#[tokio::test]
async fn the_desktop_language_servers_and_services_are_for_those_who_may_run_commands() -> Result<()>
{
    let (rig, standin) = Rig::on_daytona().await?;
    let (mut with, mut without) =
        (rig.with_sandbox("[processes]\n[ports]").await?, rig.with_sandbox("").await?);
    for name in ["desktop", "docker", "language-server", "exposed"] {
        let code = if name == "exposed" { "policy.ports" } else { "policy.processes" };
        let step = json!({ "do": name, "name": "true", "try": true });
        standin.take_requests();
        assert_eq!(without.step(step.clone()).await?, code);
        assert!(standin.requests().is_empty());
        assert!(!with.step(step).await?.to_string().contains("policy."));
        assert!(!standin.requests().is_empty());
    }
    with.close().await?;
    Ok(without.close().await?)
}
