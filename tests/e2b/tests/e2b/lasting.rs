//! Pauses, copies, rules and volumes, where E2B has a trap of its own.

use std::time::Duration;

use sandplug_e2b_tests::{Rig, assert_fails};
use sandplug_sandbox::{
    Command, Egress, Expiry,
    FailureKind::{Conflict, Limit, NotFound, Unsupported},
    Files, ForkSpec, Lifecycle, Network, Ports, Process, ProcessEvent, Processes, Provider,
    Sandbox, SandboxSpec, SandboxState, Stdin,
};
use sandplug_standin::e2b::{Fault, Rule, StandIn};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_hours(1);
const MAX_WAIT: Duration = Duration::from_mins(1);

async fn read_bytes(process: &Process, count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < count {
        match process.read(count).await.unwrap() {
            ProcessEvent::Stdout(chunk) => bytes.extend(chunk),
            other => panic!("expected output, got {other:?}"),
        }
    }
    bytes
}

#[tokio::test]
async fn cat_answers_through_ten_pauses_and_no_stream_is_open_at_any() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let cat = Command::new(["cat"]).stdin(Stdin::Open);
    let mut process = sandbox.commands().spawn(&cat).await.unwrap();

    for round in 0..10 {
        process.detach();
        sandbox.pause().await.unwrap();
        sandbox.resume(HOUR).await.unwrap();
        process = sandbox.commands().attach(process.id(), 1 << 20).await.unwrap();
        let line = round.to_string().repeat(8999) + "\n";
        process.write(line.clone()).await.unwrap();
        assert_eq!(read_bytes(&process, 9000).await, line.as_bytes());
    }

    let left_open: Vec<_> = rig.standin.interruptions().iter().map(|it| it.open_streams).collect();
    assert_eq!(left_open, [0; 10]);
}

#[tokio::test]
async fn a_pause_closes_the_streams_that_the_caller_has_left_open() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let process = sandbox.commands().spawn(&Command::new(["sleep", "600"])).await.unwrap();

    sandbox.pause().await.unwrap();

    assert_fails(process.wait().await, Conflict, "sandbox.not-running");
    assert_eq!(rig.standin.interruptions()[0].open_streams, 0);
}

#[tokio::test]
async fn a_sandbox_that_pauses_at_its_timeout_does_so_again_after_a_connect() {
    let (rig, mut spec) = (Rig::new(), SandboxSpec::default());
    spec.timers.on_timeout = Some(Expiry::Pause);
    let (sandbox, note) = (rig.e2b.create_sandbox(&spec).await.unwrap(), "note".parse().unwrap());
    sandbox.filesystem().write(&note, "k".into()).await.unwrap();

    for _ in 0..2 {
        rig.standin.pass_time(HOUR);
        assert!(sandbox.wait_for(&SandboxState::Paused, MAX_WAIT).await.unwrap());
        let again = rig.e2b.connect(sandbox.id(), None).await.unwrap();
        assert_eq!(again.filesystem().read(&note, 10).await.unwrap(), b"k");
    }
}

#[tokio::test]
async fn looking_at_a_sandbox_that_wakes_on_request_leaves_it_paused() {
    let (rig, mut spec) = (Rig::new(), SandboxSpec::default());
    (spec.timers.on_timeout, spec.timers.wake_on_request) = (Some(Expiry::Pause), Some(true));
    let sandbox = rig.e2b.create_sandbox(&spec).await.unwrap();
    let process = sandbox.commands().spawn(&Command::new(["sleep", "600"])).await.unwrap();

    rig.standin.pass_time(HOUR);

    assert_fails(process.wait().await, Conflict, "sandbox.not-running");
    let opened = rig.e2b.open(sandbox.id()).await.unwrap();
    assert_eq!(opened.info().await.unwrap().state, SandboxState::Paused);
}

#[tokio::test]
async fn each_fork_past_the_accounts_cap_fails_by_itself() {
    let rig = Rig::with(StandIn::builder().max_sandboxes(5), |client| client);
    let _others = [rig.sandbox().await, rig.sandbox().await];
    let (source, mut spec) = (rig.sandbox().await, ForkSpec::default());
    spec.count = 4;

    let forks = rig.e2b.snapshots().unwrap().fork(source.id(), &spec).await.unwrap();

    let (made, refused): (Vec<_>, Vec<_>) = forks.into_iter().partition(Result::is_ok);
    assert_eq!((made.len(), refused.len(), rig.standin.sandbox_ids().len()), (2, 2, 5));
    for fork in refused {
        assert_fails(fork, Limit, "provider.rate-limited");
    }
}

#[tokio::test]
async fn a_lost_answer_makes_no_second_fork_or_snapshot() {
    let rig = Rig::new();
    let (source, snapshots) = (rig.sandbox().await, rig.e2b.snapshots().unwrap());
    for route in ["fork", "snapshots"] {
        let path = format!("/sandboxes/{}/{route}", source.id());
        rig.standin.inject(Rule::on("POST", path), Fault::DropAnswer);
    }

    let forks = snapshots.fork(source.id(), &ForkSpec::default()).await.unwrap();
    let saved = snapshots.create(source.id(), "once", None).await.unwrap();

    assert!(forks[0].is_ok());
    assert_eq!(rig.standin.sandbox_ids().len(), 2);
    assert_eq!(snapshots.list("").await.unwrap(), [saved]);
}

#[tokio::test]
async fn a_template_is_never_taken_for_a_snapshot() {
    let (rig, mut spec) = (Rig::new(), SandboxSpec::default());
    spec.snapshot = Some("base".into());

    assert_fails(rig.e2b.create(&spec).await, NotFound, "snapshot.not-found");
    rig.e2b.snapshots().unwrap().delete("base").await.unwrap();

    assert!(rig.standin.requests().iter().all(|request| request.method == "GET"));
}

#[tokio::test]
async fn an_update_states_every_rule_since_e2b_clears_what_is_left_out() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let sent = async |allow: &[&str], deny: &[&str]| {
        sandbox.set_rules(&Network::parse(allow, deny).unwrap()).await.unwrap();
        serde_json::from_slice::<Value>(&rig.standin.take_requests().pop().unwrap().body).unwrap()
    };
    let closed_but_for = |allowed: &[&str]| {
        let is_open = !allowed.is_empty();
        json!({ "allow_internet_access": is_open, "allowOut": allowed, "denyOut": ["0.0.0.0/0"] })
    };

    assert_eq!(sent(&["a.invalid"], &[]).await, closed_but_for(&["a.invalid"]));
    assert_eq!(sent(&[], &[]).await, closed_but_for(&[]));
    // On E2B an allowed range wins over a denied one, so the hole is cut out of it.
    let rest = closed_but_for(&["8.8.0.0/17"]);
    assert_eq!(sent(&["8.8.0.0/16"], &["8.8.128.0/17"]).await, rest);
}

#[tokio::test]
async fn rules_that_e2b_cannot_state_are_never_sent() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    rig.standin.take_requests();

    for (allow, deny) in [
        (["a.invalid:443"], &[][..]),
        (["2001:4860::/32"], &[]),
        (["*"], &["a.invalid"]),
        (["*.a.invalid"], &["b.a.invalid"]),
        (["a.invalid"], &["8.8.8.8"]),
    ] {
        let rules = Network::parse(&allow, deny).unwrap();
        assert_fails(sandbox.set_rules(&rules).await, Unsupported, "sandbox.network");
    }
    assert!(rig.standin.requests().is_empty());
}

#[tokio::test]
async fn asking_for_a_ports_url_leaves_the_timeout_alone() {
    let rig = Rig::new();
    let sandbox = rig.e2b.create_sandbox(&SandboxSpec::default().lifetime(MAX_WAIT)).await.unwrap();
    let before = sandbox.info().await.unwrap().expires_at;

    sandbox.url(8000).await.unwrap();

    assert_eq!(sandbox.info().await.unwrap().expires_at, before);
}

#[tokio::test]
async fn a_volumes_token_is_renewed_and_the_key_never_goes_with_it() {
    let rig = Rig::new();
    let (volumes, note) = (rig.e2b.volumes().unwrap(), "/note".parse().unwrap());
    let files = volumes.files(&volumes.create("data").await.unwrap().id).await.unwrap();
    files.write(&note, "kept".into()).await.unwrap();

    rig.standin.pass_time(2 * HOUR);

    assert_eq!(files.read(&note, 10).await.unwrap(), b"kept");
    let (key, mut requests) = (&rig.standin.env()["E2B_API_KEY"], rig.standin.requests());
    requests.retain(|request| request.path.starts_with("/volumecontent/"));
    assert!(!requests.is_empty() && !format!("{requests:?}").contains(key));
}
