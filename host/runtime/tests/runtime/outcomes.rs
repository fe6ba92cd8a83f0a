use std::io;

use anyhow::Result;
use sandplug::{AuditEvent, AuditSink};
use sandplug_standin::web::{Reply, Web};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use crate::{
    http::{allowing, get},
    rig::{Rig, Steps},
};

fn outcomes_of(rig: &Rig, action: &str) -> Vec<Value> {
    let outcomes = rig.audit.outcomes().into_iter();
    outcomes.filter(|(name, _)| *name == action).map(|(_, outcome)| outcome).collect()
}

fn ok() -> Value {
    json!({ "outcome": "ok" })
}

fn failed(code: &str) -> Value {
    json!({ "outcome": "failed", "error": code })
}

#[tokio::test]
async fn a_command_ends_with_its_exit_code_or_signal_before_its_call_returns() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]\n[terminals]").await?;
    for script in ["true", "exit 3", "kill -TERM $$"] {
        instance.step(json!({ "do": "run", "script": script })).await?;
    }
    instance.refused(json!({ "do": "run", "script": "true", "cwd": "/missing" })).await;
    instance.step(json!({ "do": "terminal", "script": "exit 4" })).await?;

    let exited = |code| json!({ "outcome": "exited", "exit_code": code });
    let killed = json!({ "outcome": "exited", "signal": 15 });
    let expected = [exited(0), exited(3), killed, failed("command.cwd")];
    assert_eq!(outcomes_of(&rig, "processes.start"), expected);
    assert_eq!(outcomes_of(&rig, "terminals.open"), [exited(4)]);
    assert_eq!(outcomes_of(&rig, "sandboxes.create"), [ok()]);
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_command_that_is_left_running_has_an_unknown_outcome() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    instance.step(json!({ "do": "spawn", "script": "sleep 60" })).await?;
    instance.close().await?;

    assert_eq!(outcomes_of(&rig, "processes.start"), [json!({ "outcome": "unknown" })]);
    Ok(())
}

#[tokio::test]
async fn a_command_that_nobody_waits_for_is_recorded_when_it_ends() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    let script = "until test -e go; do sleep 0.05; done; exit 5";
    instance.step(json!({ "do": "spawn", "script": script, "hold": true })).await?;
    rig.shell("touch go").await?;
    let has_exited = || rig.audit.events.lock().unwrap().iter().any(|it| it.exit_code.is_some());
    while !has_exited() {
        rig.shell("true").await?;
    }
    instance.close().await?;

    let exited = json!({ "outcome": "exited", "exit_code": 5 });
    assert_eq!(outcomes_of(&rig, "processes.start"), [exited]);
    Ok(())
}

#[tokio::test]
async fn a_cancelled_call_records_the_signal_that_killed_its_command() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    let steps = json!([{ "do": "run", "script": "touch began; sleep 60" }]);
    let began = async { drop(rig.shell("until test -e began; do sleep 0.05; done").await) };
    instance.call_until("steps", steps, began).await.unwrap_err();
    instance.close().await?;

    assert_eq!(outcomes_of(&rig, "processes.start"), [json!({ "outcome": "exited", "signal": 9 })]);
    assert_eq!(outcomes_of(&rig, "tool.call"), [ok(), failed("call.cancelled")]);
    Ok(())
}

#[tokio::test]
async fn a_failure_or_a_trap_belongs_only_to_the_action_that_had_it() -> Result<()> {
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[files]\nread = ['/']").await?;
    rig.shell("touch a").await?;
    let read = |path| json!({ "do": "read", "path": path });
    let missing = instance.refused(json!([read("a"), read("b")])).await;
    instance.refused(json!([read("a"), { "do": "run", "script": "true" }])).await;
    instance.refused(json!([read("a"), { "do": "panic" }])).await;

    assert_eq!(outcomes_of(&rig, "files.read"), [ok(), failed(missing.code()), ok(), ok()]);
    let calls =
        [ok(), failed(missing.code()), failed("policy.processes"), failed("plugin.crashed")];
    assert_eq!(outcomes_of(&rig, "tool.call"), calls);
    assert!(outcomes_of(&rig, "processes.start").is_empty());
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_request_ends_with_its_answer_or_its_failure() -> Result<()> {
    let (rig, web) = (Rig::new().await?, Web::start(|_| Reply::new(200, "hello"))?);
    let mute = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = mute.local_addr()?;
    std::thread::spawn(move || drop(mute.accept()));

    rig.start(&allowing(&web)).await?.step(get(&web)).await?;
    let mut instance = rig.start(&format!("[http]\nallow = ['{address}']")).await?;
    let error = instance.refused(json!({ "do": "http", "url": format!("http://{address}") })).await;

    assert_eq!(outcomes_of(&rig, "http.request"), [ok(), failed(error.code())]);
    Ok(())
}

#[tokio::test]
async fn a_cell_ends_without_the_words_of_its_exception() -> Result<()> {
    if !machine_has(PYTHON_PROBE) {
        return Ok(());
    }
    let rig = Rig::new().await?;
    let mut instance = rig.with_sandbox("[processes]").await?;
    for code in ["1", "raise ValueError('hunter2')"] {
        instance.step(json!({ "do": "cell", "code": code })).await?;
    }

    assert_eq!(outcomes_of(&rig, "interpreter.run"), [ok(), failed("cell.exception")]);
    assert!(!rig.all_that_was_told().contains("hunter2"));
    Ok(instance.close().await?)
}

#[tokio::test]
async fn a_sink_that_fails_on_outcomes_refuses_nothing() -> Result<()> {
    struct DecisionsOnly;

    impl AuditSink for DecisionsOnly {
        fn record(&self, event: &AuditEvent) -> io::Result<()> {
            event.outcome.map_or(Ok(()), |_| Err(io::ErrorKind::InvalidData.into()))
        }
    }

    let rig = Rig::new().await?;
    let host =
        sandplug::Host::builder().home(crate::rig::home()).shared_provider(rig.provider.clone());
    let plugin =
        host.audit(DecisionsOnly).build()?.load(sandplug_test_guests::rust("probe")).await?;
    let rig = Rig { plugin, ..rig };
    let mut instance = rig.with_sandbox("[processes]").await?;

    assert_eq!(instance.step(json!({ "do": "run", "script": "exit 3" })).await?["code"], 3);
    Ok(instance.close().await?)
}
