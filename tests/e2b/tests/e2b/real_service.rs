//! Habits of the real service that the conformance suite does not meet.

use std::time::Duration;

use futures::TryStreamExt;
use sandplug_e2b::{E2b, E2bSandbox};
use sandplug_e2b_tests::{Rig, assert_fails};
use sandplug_sandbox::{
    ChangeKind, Command,
    FailureKind::{Limit, Unavailable, Unsupported},
    Files, Lifecycle, Processes, Provider, Sandbox, SandboxSpec, Stdin,
    interpreter::{Cell, CellEvent, CellSpec},
};
use sandplug_standin::{
    Certificate,
    e2b::{Fault, Plan, Rule, StandIn},
};
use serde_json::{Value, json};
use tokio::time::sleep;

const START: &str = "/process.Process/Start";

fn answer(status: u16, body: &Value) -> Fault {
    Fault::status(status).header("content-type", "application/json").body(body.to_string())
}

async fn sh(sandbox: &E2bSandbox, command: Command) -> String {
    let output = sandbox.commands().run(&command).await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn calls_go_over_http2_and_only_to_a_server_that_is_trusted() {
    let rig = Rig::with(StandIn::builder().tls(Certificate::new().unwrap()), |client| client);
    let sandbox = rig.sandbox().await;
    sandbox.filesystem().make_dir(&"a".parse().unwrap()).await.unwrap();
    sh(&sandbox, Command::shell("true")).await;
    let versions: Vec<_> = rig.standin.take_requests().iter().map(|it| it.is_http2).collect();
    assert_eq!(versions, [true, true, false], "a stream has a connection of its own");

    let stranger = Certificate::new().unwrap();
    let vars = rig.standin.env().into_iter().chain([stranger.variable()]);
    let refused = E2b::builder().vars(vars).build().unwrap().info(sandbox.id()).await;
    assert!(
        assert_fails(refused, Unavailable, "provider.unreachable")
            .message()
            .contains("certificate")
    );
    assert!(rig.standin.requests().is_empty());
}

#[tokio::test]
async fn the_kernels_own_files_are_read_whole() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    sh(&sandbox, Command::shell("ln -s /proc/sys/kernel/ostype link; touch empty")).await;
    for (path, start) in
        [("/proc/meminfo", "MemTotal"), ("/proc/sys/kernel/ostype", "Linux"), ("link", "Linux")]
    {
        let content = sandbox.filesystem().read(&path.parse().unwrap(), 1 << 20).await.unwrap();
        assert!(content.starts_with(start.as_bytes()) && content.ends_with(b"\n"), "{path}");
    }
    assert_eq!(sandbox.filesystem().read(&"empty".parse().unwrap(), 1).await.unwrap(), b"");
}

#[tokio::test]
async fn an_upload_is_also_a_change_of_attributes() {
    let rig = Rig::new();
    let files = rig.sandbox().await.filesystem();
    let mut changes = files.watch(&".".parse().unwrap(), false).await.unwrap();
    let new = sandplug_sandbox::NewFile::new("new".parse().unwrap(), "text");
    files.write_many(vec![new]).await.remove(0).unwrap();
    files.make_dir(&"last".parse().unwrap()).await.unwrap();
    let mut kinds = Vec::new();
    while let Some(change) = changes.try_next().await.unwrap().filter(|it| it.path != "last") {
        kinds.push(change.kind);
    }
    assert!(kinds.contains(&ChangeKind::Attributes), "{kinds:?}");
}

#[tokio::test]
async fn a_recursive_watchs_script_ends_with_its_reader() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let changes = sandbox.filesystem().watch(&".".parse().unwrap(), true).await.unwrap();
    let look = "grep -qsx perl /proc/[0-9]*/comm";
    sh(&sandbox, Command::shell(look)).await;
    assert!(sandbox.commands().list().await.unwrap().is_empty());
    drop(changes);
    let wait = Command::shell(format!("while {look}; do sleep 0.05; done"));
    sh(&sandbox, wait.timeout(Duration::from_mins(1))).await;
}

#[tokio::test]
async fn a_sandbox_that_is_out_of_processes_is_no_rate_limit() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let message = "error starting process 'sh': fork/exec /bin/sh: cannot allocate memory";
    let end = json!({ "error": { "code": "resource_exhausted", "message": message } }).to_string();
    let frame =
        [&[2][..], &u32::try_from(end.len()).unwrap().to_be_bytes(), end.as_bytes()].concat();
    rig.standin.inject(Rule::on("POST", START), Fault::status(200).body(frame));
    let run = sandbox.commands().run(&Command::shell("true")).await;
    assert!(
        assert_fails(run, Limit, "sandbox.exhausted").message().contains("cannot allocate memory")
    );
}

#[tokio::test]
async fn a_tool_that_the_profile_puts_on_the_path_is_found() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let install =
        "mkdir bin; ln -s /bin/echo bin/tool; echo 'echo noise; PATH=~/bin:$PATH' > .bash_profile";
    sh(&sandbox, Command::shell(install)).await;
    assert_eq!(sh(&sandbox, Command::new(["tool", "found"])).await, "found\n");
    assert_eq!(sh(&sandbox, Command::shell("echo $PATH").env("PATH", "/bin")).await, "/bin\n");

    let own =
        rig.e2b.create_sandbox(&SandboxSpec::default().env("PATH", "/usr/bin:/bin")).await.unwrap();
    sh(&own, Command::shell(install)).await;
    assert_eq!(sh(&own, Command::shell("echo $PATH")).await, "/usr/bin:/bin\n");
}

#[tokio::test]
async fn the_free_plan_names_what_it_refuses() {
    let rig = Rig::with(StandIn::builder().plan(Plan::Hobby), |client| client);
    let long = SandboxSpec::default().lifetime(Duration::from_mins(61));
    assert_fails(rig.e2b.create(&long).await, Limit, "sandbox.lifetime");
    assert_eq!(rig.e2b.max_run_time(), Some(Duration::from_hours(1)));

    let (sandbox, snapshots) = (rig.sandbox().await, rig.e2b.snapshots().unwrap());
    let save = async |memory| snapshots.create(sandbox.id(), "saved", Some(memory)).await;
    assert_fails(save(false).await, Unsupported, "snapshots.without-memory");
    let old_node = json!({ "code": 409, "message": "no", "error_code": "snapshot_filesystem_only_unsupported_node" });
    rig.standin.inject(Rule::on("POST", "/sandboxes"), answer(409, &old_node));
    assert_fails(save(false).await, Unsupported, "snapshots.without-memory");
    save(true).await.unwrap();
}

#[tokio::test]
async fn a_command_goes_on_through_a_restart_of_the_run() {
    let rig = Rig::with(StandIn::builder().plan(Plan::Hobby), |client| client);
    let sandbox = rig.sandbox().await;
    let process = sandbox
        .commands()
        .spawn(&Command::shell("read x; exit $x").stdin(Stdin::Open))
        .await
        .unwrap();

    sandbox.pause_and_resume(Duration::from_hours(5)).await.unwrap();

    assert_eq!(process.read(1).await.unwrap(), sandplug_sandbox::ProcessEvent::Interrupted);
    process.write("7\n").await.unwrap();
    assert_eq!(process.wait().await.unwrap().code, Some(7));
}

#[tokio::test]
async fn a_cell_waits_for_its_turn_however_long_and_its_interrupt_harms_no_other() {
    if !sandplug_test_guests::machine_has("python3 -V") {
        return;
    }
    let rig = Rig::with(StandIn::builder().interpreter_everywhere(), |client| client);
    let sandbox = rig.sandbox().await;
    let cell = |sandbox: &E2bSandbox, code| {
        Cell::start(sandbox.interpreter().unwrap(), CellSpec::new(code))
    };
    let held = "import os, time\nprint(end='.', flush=True)\nwhile not os.path.exists('go'): time.sleep(0.05)\nn = 42";
    let first = cell(&sandbox, held);
    assert!(matches!(first.read().await.unwrap(), CellEvent::Stdout(_)));
    let impatient = sandbox.with_request_timeout(Duration::from_secs(8));
    let (second, third) = (cell(&impatient, "n"), cell(&sandbox, "n = 0"));

    // Longer than the client bears silence from a cell that runs.
    sleep(Duration::from_secs(8)).await;
    third.interrupt();
    sleep(Duration::from_secs(8)).await;
    sh(&sandbox, Command::shell("touch go")).await;

    assert_eq!(second.finish().await.unwrap().text(), Some("42"));
    let is_handover = |it: &sandplug_standin::Request| {
        String::from_utf8_lossy(&it.body).contains(r#""chown","-h","user:""#)
            && it.headers["authorization"] == "Basic cm9vdDo="
    };
    assert!(rig.standin.requests().iter().any(is_handover), "root's new files go to `user`");
}

#[tokio::test]
async fn a_recursive_watch_takes_in_a_folder_once_it_is_opened() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    sh(&sandbox, Command::shell("mkdir -m 0 closed")).await;
    let mut changes = sandbox.filesystem().watch(&".".parse().unwrap(), true).await.unwrap();
    sh(&sandbox, Command::shell("chmod 700 closed; touch closed/new")).await;
    let seen = async { while changes.try_next().await.unwrap().unwrap().path != "closed/new" {} };
    tokio::time::timeout(Duration::from_mins(1), seen).await.unwrap();
}
