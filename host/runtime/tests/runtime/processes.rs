use anyhow::Result;
use sandplug_standin::web::{Reply, Web};
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says};

#[tokio::test]
async fn a_plugin_that_may_only_read_files_cannot_run_anything() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[files]\nread = ['/']").await?;
    rig.shell("printf hi > a").await?;
    assert_eq!(instance.step(json!({ "do": "read", "path": "a" })).await?, "hi");

    for (steps, table) in [
        (&["run", "spawn", "attach", "processes"][..], "processes"),
        (&["terminal", "attach-terminal"], "terminals"),
    ] {
        for step in steps {
            let error = instance.refused(json!({ "do": step, "script": "touch ran" })).await;
            assert_says(&error, &format!("policy.{table}"), &format!("`[{table}]`"));
        }
    }
    assert_eq!(rig.provider.count("processes"), 0);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn granted_commands_get_their_settings_and_return_any_exit_code() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;

    let script = r#"echo "$PWD $A $(cat)"; exit 3"#;
    let step =
        json!({ "do": "run", "script": script, "cwd": "/tmp", "env": { "A": "$b" }, "stdin": "c" });
    assert_eq!(
        instance.step(step).await?,
        json!({ "code": 3, "stdout": "/tmp $b c\n", "dropped": 0 })
    );
    let error = instance.refused(json!({ "do": "run", "script": "true", "cwd": "" })).await;
    assert_eq!(error.code(), "path.invalid");
    Ok(instance.close().await?)
}

#[tokio::test]
async fn the_terminal_grant_does_not_reach_plain_processes() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[terminals]\n[processes]").await?;
    let output = instance.step(json!({ "do": "terminal", "script": "stty size" })).await?;
    assert_eq!(output["stdout"], "24 80\r\n");

    let id = instance.step(json!({ "do": "spawn", "script": "sleep 60" })).await?;
    let error = instance.refused(json!({ "do": "attach-terminal", "id": id })).await;
    assert_eq!(error.code(), "process.not-found");
    assert_eq!(instance.step(json!({ "do": "attach", "id": id })).await?, id);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_grant_that_the_plugin_did_not_request_is_not_given() -> Result<()> {
    let mut rig = Rig::new().await?;
    let mut wasm = std::fs::read(sandplug_test_guests::rust("probe"))?;
    for request in [
        r#""terminals","#,
        r#","snapshots","volumes","ports","sharing","kept","state","http","secrets","functions""#,
    ] {
        let at = wasm.windows(request.len()).position(|window| window == request.as_bytes());
        wasm[at.unwrap()..][..request.len()].fill(b' ');
    }
    rig.plugin = rig.host.load_bytes(wasm).await?;
    let web = Web::start(|_| Reply::new(200, ""))?;
    let policy = format!(
        "[sandboxes]\n[processes]\n[terminals]\n[snapshots]\n[volumes]\n[ports]\n[sharing]\n[state]
         [kept]\nsandboxes = 1\n[functions]\nallow = ['k']\n[secrets.k]\nenv = true
         [http]\nallow = ['{}']",
        web.address()
    );
    let mut instance = rig.start(&policy).secret("k", "hunter2").await?;
    instance.step(json!({ "do": "create" })).await?;

    for (step, capability) in [
        ("terminal", "terminals"),
        ("snapshot", "snapshots"),
        ("create-volume", "volumes"),
        ("ports", "ports"),
        ("revoke-urls", "sharing"),
        ("claim", "kept"),
        ("get", "state"),
        ("http", "http"),
        ("run", "secrets"),
        ("call", "functions"),
    ] {
        let mut step = json!({ "do": step, "script": "true", "key": "k", "url": web.url() });
        match capability {
            "secrets" => step["secrets"] = json!({ "K": "k" }),
            "functions" => (step["name"], step["text"]) = ("k".into(), "null".into()),
            _ => {}
        }
        let error = instance.refused(step).await;
        assert_says(&error, &format!("manifest.{capability}"), "did not request it");
    }
    assert_eq!(*rig.provider.calls.borrow(), ["create"]);
    assert!(web.visits().is_empty());
    Ok(instance.close().await?)
}
