//! States, the waits for them, and what survives a rest.

use std::time::Duration;

use sandplug_daytona::Daytona;
use sandplug_sandbox::{
    Command, Expiry,
    FailureKind::{Conflict, Failed, Gone},
    ForkSpec, Lifecycle, ProcessEvent, Processes, Provider, Sandbox, SandboxSpec,
    SandboxState::{Other, Paused, Running},
    Stdin,
};
use sandplug_standin::daytona::{Fault, Rule, StandIn};
use serde_json::json;

use crate::rig::{MAX_WAIT, Rig, assert_fails, body_of, eventually, refusal, sh};

const HOUR: Duration = Duration::from_hours(1);

#[tokio::test]
async fn an_unknown_state_keeps_its_word_and_is_left_alone() {
    let rig = Rig::new();
    let (sandbox, migrating) = (rig.sandbox().await, Other("Migrating é".into()));
    rig.standin.set_status(sandbox.id(), migrating.as_str());

    assert_eq!(sandbox.info().await.unwrap().state, migrating);
    assert!(sandbox.wait_for(&migrating, MAX_WAIT).await.unwrap());
    assert!(!sandbox.wait_for(&Running, Duration::from_millis(50)).await.unwrap());
    assert_fails(sandbox.resume(HOUR).await, Conflict, "sandbox.busy");
    assert!(rig.sent("POST", "/start").is_empty());
}

#[tokio::test]
async fn a_wait_uses_the_socket_and_polls_where_there_is_none() {
    for (has_socket, may_use_it) in [(true, true), (true, false), (false, true)] {
        let standin =
            if has_socket { StandIn::builder() } else { StandIn::builder().without_events() };
        let rig = Rig::with(standin, |client| client.events(may_use_it));
        let sandbox = rig.sandbox().await;
        rig.standin.take_requests();
        let pause_later = async {
            eventually(async || rig.sent("GET", sandbox.id()).len() >= 2).await;
            rig.standin.set_status(sandbox.id(), "paused");
        };

        let (reached, ()) = tokio::join!(sandbox.wait_for(&Paused, MAX_WAIT), pause_later);

        assert!(reached.unwrap());
        assert_eq!(rig.sent("POST", "/ticket").len(), usize::from(may_use_it));
        assert_eq!(rig.sent("GET", "/events/earth").len(), usize::from(has_socket && may_use_it));
    }
}

#[tokio::test]
async fn a_wait_ends_when_the_sandbox_fails_or_is_deleted() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    rig.standin.set_status(sandbox.id(), "lost");
    assert_fails(sandbox.wait_for(&Paused, MAX_WAIT).await, Failed, "sandbox.failed");
    sandbox.destroy().await.unwrap();
    assert_fails(sandbox.wait_for(&Paused, MAX_WAIT).await, Gone, "sandbox.gone");
}

#[tokio::test]
async fn starting_a_paused_sandbox_never_discards_its_memory() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let process = sandbox.commands().spawn(&Command::new(["sleep", "600"])).await.unwrap();
    process.detach();
    sandbox.pause().await.unwrap();
    let resumes = Rule::on("POST", format!("/sandboxes/{}/resume", sandbox.id()));

    rig.standin.inject(resumes.clone(), refusal(409, "CONFLICT", "use /start"));
    assert_fails(sandbox.resume(HOUR).await, Conflict, "provider.conflict");
    assert_fails(sandbox.stop().await, Conflict, "sandbox.paused");
    rig.standin.inject(resumes, Fault::DropAnswer);
    sandbox.resume(HOUR).await.unwrap();

    assert!(rig.sent("POST", "/start").is_empty());
    assert_eq!(sandbox.commands().list().await.unwrap()[0].id, process.id());
}

#[tokio::test]
async fn a_pause_that_goes_back_to_running_is_a_failure() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let begun = Fault::status(202).body(r#"{"status": "pausing"}"#);
    rig.standin.inject(Rule::on("POST", format!("/sandboxes/{}/pause", sandbox.id())), begun);

    assert_fails(sandbox.pause().await, Failed, "sandbox.unchanged");
}

#[tokio::test]
async fn another_client_resumes_with_the_timeout_that_it_asks_for() {
    let rig = Rig::new();
    let lifetime = Duration::from_mins(20);
    let sandbox =
        rig.daytona.create_sandbox(&SandboxSpec::default().lifetime(lifetime)).await.unwrap();
    sandbox.pause().await.unwrap();

    let other = Daytona::builder().vars(rig.standin.env()).build().unwrap();
    other.get(sandbox.id()).await.unwrap().resume(lifetime).await.unwrap();

    let last = rig.sent("PATCH", "/lifecycle-policy").pop().unwrap();
    assert_eq!(body_of(&last)["timeout_seconds"], 1200);
    rig.standin.pass_time(Duration::from_mins(15));
    assert_eq!(sh(&sandbox, "echo up").await, "up\n");
}

#[tokio::test]
async fn it_pauses_at_each_timeout_and_when_idle_and_keeps_its_files() {
    let rig = Rig::new();
    let mut spec = SandboxSpec::default().lifetime(HOUR);
    spec.timers.on_timeout = Some(Expiry::Pause);
    spec.timers.idle = Some((HOUR * 3, Expiry::Pause));
    let sandbox = rig.daytona.create_sandbox(&spec).await.unwrap();
    sh(&sandbox, "printf k > f").await;

    for (passed, next_lifetime) in [(HOUR, HOUR), (HOUR, HOUR * 9), (HOUR * 3, HOUR * 9)] {
        rig.standin.pass_time(passed);
        assert!(sandbox.wait_for(&Paused, MAX_WAIT).await.unwrap());
        sandbox.resume(next_lifetime).await.unwrap();
        assert_eq!(sh(&sandbox, "cat f").await, "k");
    }
    for _ in 0..2 {
        rig.standin.pass_time(HOUR * 2);
        sandbox.reset_idle_timer().await.unwrap();
    }
    assert_eq!(sh(&sandbox, "cat f").await, "k");
}

#[tokio::test]
async fn a_request_waits_for_a_sandbox_that_is_waking() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    rig.standin
        .inject(Rule::on("POST", "/toolbox").times(2), refusal(503, "SANDBOX_WAKING", "soon"));

    assert_eq!(sh(&sandbox, "echo x >> ran; cat ran").await, "x\n");
}

#[tokio::test]
async fn a_conversation_goes_on_through_ten_pauses() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let commands = sandbox.commands();
    let mut cat = commands.spawn(&Command::new(["cat"]).stdin(Stdin::Open)).await.unwrap();

    for round in b'0'..=b'9' {
        cat.detach();
        eventually(async || rig.standin.open_streams() == 0).await;
        sandbox.pause().await.unwrap();
        sandbox.resume(HOUR).await.unwrap();
        cat = commands.attach(cat.id(), 1 << 20).await.unwrap();

        let (line, mut reply) = ([vec![round; 8999], vec![b'\n']].concat(), Vec::new());
        cat.write(line.clone()).await.unwrap();
        while reply.len() < line.len() {
            let Ok(ProcessEvent::Stdout(bytes)) = cat.read(1 << 20).await else {
                panic!("no reply")
            };
            reply.extend(bytes);
        }
        assert_eq!(reply, line);
    }
}

#[tokio::test]
async fn a_fork_outlasts_a_fault_of_the_api_and_a_first_state_of_rest() {
    let rig = Rig::new();
    let source = rig.sandbox().await;
    let polls = || Rule::on("GET", "/sandboxes").skip(1);
    let resting = json!({
        "id": "x", "name": "x", "status": "paused", "class": "linux", "region_id": "eu",
        "cores_max": 1, "memory_mib": 1, "disk_mib": 1, "created_at": "2026-01-01T00:00:00Z",
    });
    rig.standin.inject(polls(), refusal(500, "INTERNAL", "oops"));
    rig.standin.inject(polls(), Fault::status(200).body(resting.to_string()));

    let forks =
        rig.daytona.snapshots().unwrap().fork(source.id(), &ForkSpec::default()).await.unwrap();
    assert_eq!(forks[0].as_ref().unwrap().info().await.unwrap().state.as_str(), "running");
}
