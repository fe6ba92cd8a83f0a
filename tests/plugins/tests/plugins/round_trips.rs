//! What a command in a kept workspace costs, and what happens when that has changed meanwhile.

use sandplug_standin::{Fault, Rule};
use serde_json::{Value, json};

use super::rig::{Rig, policy_in};

async fn start() -> Rig {
    Rig::start(sandplug_test_guests::rust("toolbox"), policy_in("plugins/toolbox"), None).await
}

fn exec(command: &str) -> Value {
    json!({ "workspace": "desk", "command": command })
}

#[tokio::test]
async fn twenty_commands_make_twenty_requests() {
    let mut rig = start().await;
    let standin = rig.tenant.standin.clone().unwrap();
    rig.ok("exec", exec("true")).await;
    standin.take_requests();

    for number in 0..20 {
        assert_eq!(
            rig.ok("exec", exec(&format!("printf {number}"))).await["stdout"],
            number.to_string()
        );
    }

    // On a loaded machine a command can outlast Daytona's answer, and its output is then fetched.
    let mut requests = standin.take_requests();
    requests.retain(|request| !request.path.ends_with("/logs"));
    assert_eq!(requests.len(), 20, "{requests:#?}");
    rig.leave().await;
}

#[tokio::test]
async fn the_answer_shows_a_pause_a_rollback_or_a_loss_and_no_command_runs_twice() {
    let (mut rig, desk) = (start().await, json!({ "workspace": "desk" }));
    let mut other = rig.sibling(policy_in("plugins/toolbox")).await;
    let standin = rig.tenant.standin.clone().unwrap();
    let append = |letter: char| exec(&format!("printf {letter} >> log; cat log"));
    rig.ok("exec", append('a')).await;
    let saved = other.ok("checkpoint", desk.clone()).await["checkpoint"].clone();
    let rollback = json!({ "workspace": "desk", "checkpoint": saved });

    other.ok("pause", desk.clone()).await;
    assert_eq!(rig.ok("exec", append('b')).await["stdout"], "ab");
    other.ok("rollback", rollback.clone()).await;
    assert_eq!(rig.ok("exec", append('c')).await["stdout"], "ac");

    // The old sandbox lives on, and must not be worked in.
    standin.inject(Rule::on("DELETE", "/").always(), Fault::status(400));
    other.ok("rollback", rollback).await;
    standin.clear_faults();
    assert_eq!(rig.ok("exec", append('d')).await["stdout"], "ad");
    other.ok("pause", desk).await;
    let read = json!({ "workspace": "desk", "path": "log" });
    assert_eq!(rig.ok("read_file", read).await["text"], "ad");

    for sandbox in rig.sandboxes().await {
        sandbox.destroy().await.unwrap();
    }
    rig.fails("exec", append('e'), "sandbox.lost").await;
    other.leave().await;
    rig.leave().await;
}

#[tokio::test]
async fn a_command_whose_start_may_have_arrived_before_a_pause_is_not_sent_again() {
    let mut rig = start().await;
    let standin = rig.tenant.standin.clone().unwrap();
    rig.ok("exec", exec("true")).await;
    rig.ok("pause", json!({ "workspace": "desk" })).await;

    for fault in [Fault::status(502), Fault::DropAnswer] {
        standin.inject(Rule::on("POST", "/"), fault);
        let error = rig.instance.call("exec", exec("touch ran")).await.unwrap_err();
        assert_eq!(error.kind(), sandplug::sandbox::FailureKind::Unavailable, "{error}");
    }
    assert_eq!(rig.ok("exec", exec("ls")).await["stdout"], "");
    rig.leave().await;
}
