use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use anyhow::Result;
use sandplug_standin::web::{Reply, Web};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use crate::rig::{Rig, Steps, assert_says};

/// Nothing connects to these names.
const RULES: &str = "network = ['*.a.invalid', 'b.invalid:443']\nnetwork-deny = ['no.a.invalid']";

fn policys_rules() -> Value {
    json!({ "allow": ["*.a.invalid", "b.invalid:443"], "deny": ["no.a.invalid"] })
}

#[tokio::test]
async fn rules_outside_the_policy_never_reach_the_provider() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox(&format!("max-live = 2\n{RULES}")).await?;

    for step in ["create", "set-rules"] {
        for rule in ["*", "a.invalid", "xa.invalid", "*.invalid", "b.invalid", "b.invalid:80"] {
            let error =
                instance.refused(json!({ "do": step, "allow": ["x.a.invalid", rule] })).await;
            assert_says(&error, "policy.sandboxes.network", rule);
        }
        for rule in ["", "https://x.a.invalid", "x.a.invalid,c.invalid", "x.a.invalid:0"] {
            instance.assert_fails(json!({ "do": step, "allow": [rule] }), "network.rule").await;
        }
    }
    assert_eq!(*rig.provider.calls.borrow(), ["create"]);
    assert_eq!(instance.step(json!({ "do": "rules" })).await?, policys_rules());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn the_policys_denials_are_always_added_and_a_reset_goes_back_to_it() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.start(&format!("[sandboxes]\n{RULES}")).await?;
    let rules = json!({ "do": "rules" });

    for (step, allow) in [("create", "x.a.invalid"), ("set-rules", "*.y.a.invalid:80")] {
        let given = instance.step(json!([{ "do": step, "allow": [allow] }, rules])).await?;
        assert_eq!(given, json!({ "allow": [allow], "deny": ["no.a.invalid"] }));
    }
    assert_eq!(instance.step(json!([{ "do": "set-rules" }, rules])).await?, policys_rules());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_fork_has_its_sources_rules_and_a_restore_has_the_policys() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance =
        rig.start(&format!("[sandboxes]\nmax-live = 3\n{RULES}\n[snapshots]")).await?;
    let steps = json!([
        { "do": "create", "allow": ["x.a.invalid"] },
        { "do": "snapshot", "name": "s" },
        { "do": "fork" },
    ]);
    let forks = instance.step(steps).await?;

    let forked =
        instance.step(json!([{ "do": "open", "id": forks[0] }, { "do": "rules" }])).await?;
    assert_eq!(forked["allow"], json!(["x.a.invalid"]));
    let restored = json!([{ "do": "create", "snapshot": "s" }, { "do": "rules" }]);
    assert_eq!(instance.step(restored).await?, policys_rules());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_kept_sandbox_is_held_to_the_policy_of_whoever_opens_it() -> Result<()> {
    for (rest, how) in [("id", "existing"), ("pause", "existing"), ("stop", "open")] {
        let rig = Rig::new().await?;
        let mut generous = rig.with_sandbox(&format!("{RULES}\n[kept]\nsandboxes = 1")).await?;
        let claim = json!({ "do": "claim", "key": "k" });
        let id =
            generous.step(json!([claim, { "do": "keep" }, { "do": rest }, { "do": "id" }])).await?;
        generous.close().await?;

        let mut strict = rig.start("[sandboxes]\n[kept]\nsandboxes = 1").await?;
        let steps = json!([claim, { "do": how, "id": id }, { "do": "resume" }, { "do": "rules" }]);
        assert_eq!(strict.step(steps).await?["allow"], json!([]), "{rest}");
        rig.sweep().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_command_reaches_a_granted_server_only_while_the_rules_allow_it() -> Result<()> {
    if !machine_has(PYTHON_PROBE) {
        return Ok(());
    }
    let server = TcpListener::bind("127.0.0.1:0")?;
    let address = server.local_addr()?;
    thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi").unwrap();
        }
    });
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox(&format!("network = ['{address}']\n[processes]")).await?;
    let fetch = format!("import urllib.request as r; print(r.urlopen('http://{address}').read())");
    let fetch = json!({ "do": "run", "script": "python3", "stdin": fetch });

    for (rules, stdout) in [
        (json!({ "do": "rules" }), "b'hi'\n"),
        (json!({ "do": "set-rules", "allow": [] }), ""),
        (json!({ "do": "set-rules" }), "b'hi'\n"),
        (json!({ "do": "set-rules", "allow": [address], "deny": [address] }), ""),
    ] {
        assert_eq!(instance.step(json!([rules, fetch])).await?["stdout"], stdout, "{rules}");
    }
    Ok(instance.close().await?)
}

#[tokio::test]
async fn each_destination_is_audited_once_with_its_count_also_if_no_call_was_running() -> Result<()>
{
    let (rig, web) = (Rig::new().await?, Web::start(|_| Reply::new(200, ""))?);
    let mut instance =
        rig.with_sandbox(&format!("network = ['{}']\n[processes]", web.address())).await?;
    let connect = format!(": </dev/tcp/{}", web.address().to_string().replace(':', "/"));
    let script = format!("{connect}; {connect}; : </dev/tcp/no.invalid/80");
    instance.step(json!({ "do": "run", "script": script })).await?;
    let connections = || {
        let events = rig.audit.events.lock().unwrap();
        let events = events.iter().filter(|event| event.action == "network.connect");
        json!(events.map(|it| json!([it.target, it.count, it.denied])).collect::<Vec<_>>())
    };
    let (allowed, refused) =
        (json!([web.address(), 2, null]), json!(["no.invalid", 1, "policy.sandboxes.network"]));
    assert_eq!(connections(), json!([allowed, refused]));

    rig.shell(&connect).await?;
    instance.close().await?;
    assert_eq!(connections(), json!([allowed, refused, [web.address(), 1, null]]));
    Ok(())
}
