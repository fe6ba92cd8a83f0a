use anyhow::Result;
use serde_json::json;

use crate::rig::{Rig, Steps, assert_says};

#[tokio::test]
async fn sessions_and_replays_need_the_grant_for_processes() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("").await?;

    for step in ["open-session", "close-session", "replay", "forget-process"] {
        let error = instance.refused(json!({ "do": step, "id": "1" })).await;
        assert_says(&error, "policy.processes", "`[processes]`");
    }
    assert_eq!(rig.provider.count("processes"), 0);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_session_lasts_from_call_to_call_and_is_in_the_trail() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    let id = instance.step(json!({ "do": "open-session" })).await?;
    let run = |script| json!({ "do": "run", "script": script, "session": id });

    instance.step(run("A=1")).await?;
    assert_eq!(instance.step(run("echo $A")).await?["stdout"], "1\n");
    instance.step(json!({ "do": "close-session", "id": id })).await?;
    instance.assert_fails(run("true"), "session.not-found").await;

    let actions: Vec<_> =
        rig.audit.events.lock().unwrap().iter().map(|it| it.action.to_string()).collect();
    assert!(["sessions.open", "sessions.close"].iter().all(|it| actions.contains(&it.to_string())));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_terminal_is_replayed_or_forgotten_only_with_its_own_grant() -> Result<()> {
    use sandplug::sandbox::{Command, Terminal};

    let (rig, _standin) = Rig::on_daytona().await?;
    let desk = rig.host.provider().create(&sandplug::sandbox::SandboxSpec::default()).await?;
    let command = Command::shell("printf private; read").terminal(Terminal::new(24, 80));
    let terminal = desk.processes()?.spawn(&command).await?;
    let step =
        |name| json!([{ "do": "lent", "name": "desk" }, { "do": name, "id": terminal.id() }]);
    let start = |tables| {
        rig.start(&format!("[sandboxes]\n[processes]\n{tables}")).lend("desk", desk.clone())
    };

    let mut narrow = start("").await?;
    narrow.assert_fails(step("replay"), "policy.terminals").await;
    narrow.assert_fails(step("forget-process"), "policy.terminals").await;
    terminal.write("\x04").await?;
    assert_eq!(terminal.wait().await?.code, Some(1), "it was not killed");
    narrow.assert_fails(step("replay"), "policy.terminals").await;

    let mut wide = start("[terminals]").await?;
    assert_eq!(wide.step(step("replay")).await?, "private");
    wide.step(step("forget-process")).await?;
    wide.assert_fails(step("replay"), "process.not-found").await;
    Ok(())
}
