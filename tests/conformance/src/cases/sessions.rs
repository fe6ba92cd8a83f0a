//! Shell sessions.

use std::time::Duration;

use sandplug_sandbox::{
    Command,
    FailureKind::{Invalid, NotFound},
    SessionSpec,
};

use crate::{
    machine::{Machine, assert_fails, path, read_until},
    trial::Trial,
};

async fn open(machine: &Machine) -> String {
    machine.processes().unwrap().open_session(&SessionSpec::default()).await.unwrap()
}

fn within(session: &str, script: &str) -> Command {
    Command::shell(script).session(session)
}

pub(crate) async fn commands_share_a_folder_variables_and_functions(trial: &Trial) {
    let machine = trial.machine_with(|spec| spec.env.extend([("OWN".into(), "o".into())])).await;
    let mut spec = SessionSpec::default();
    (spec.cwd, spec.env) = (path("/tmp"), [("GIVEN".into(), "é '\n".into())].into());
    let session = machine.processes().unwrap().open_session(&spec).await.unwrap();
    let sh = async |script| machine.stdout(within(&session, script)).await;
    assert_eq!(sh(r#"printf %s "$PWD $OWN $GIVEN""#).await, "/tmp o é '\n");

    sh("mkdir 'a b'; cd 'a b'; export E=1; V=(x 'y z'); unset OWN; f() { echo \"f$1\"; }").await;
    sh("").await;
    assert_eq!(
        sh(r#"f "${V[1]}"; pwd; printenv E; echo "${OWN-none}""#).await,
        "fy z\n/tmp/a b\n1\nnone\n"
    );

    let look = r#"echo "$PWD $OWN$E$GIVEN""#;
    assert_eq!(machine.sh(look).await, "/home/user o\n");
    assert_eq!(machine.stdout(within(&open(&machine).await, look)).await, "/home/user o\n");
}

pub(crate) async fn each_command_has_its_own_output_and_status(trial: &Trial) {
    let machine = trial.machine().await;
    let session = open(&machine).await;

    let failing =
        machine.run(within(&session, r"A=1; printf '.\377'; printf e >&2; (exit 3)")).await;
    assert_eq!(
        (failing.status.code, &*failing.stdout, &*failing.stderr),
        (Some(3), &b".\xff"[..], &b"e"[..])
    );
    assert_eq!(machine.run(within(&session, "if")).await.status.code, Some(2));
    assert_eq!(machine.stdout(within(&session, "sleep 600 & wc -c; echo $A")).await, "0\n1\n");
    assert_eq!(machine.stdout(within(&session, "echo free")).await, "free\n");
}

pub(crate) async fn commands_wait_their_turn(trial: &Trial) {
    let machine = trial.machine().await;
    let session = open(&machine).await;
    let gate = "until [ -e go ]; do sleep 0.05; done; N=0";
    let first = machine.spawn(within(&session, gate)).await;
    let mut queued = Vec::new();
    for number in 1..=3 {
        queued.push(machine.spawn(within(&session, &format!("N+={number}; echo $N"))).await);
    }
    let listed = machine.processes().unwrap().list().await.unwrap();
    let listed = listed.iter().find(|process| process.id == first.id()).unwrap();
    assert_eq!((&listed.argv[3][..], listed.session.as_ref()), (gate, Some(&session)));

    machine.sh("touch go").await;
    for (process, expected) in queued.iter().zip(["01\n", "012\n", "0123\n"]) {
        assert_eq!(process.finish().await.unwrap().stdout, expected.as_bytes());
    }
}

pub(crate) async fn no_command_runs_in_another_folder_than_the_sessions(trial: &Trial) {
    let machine = trial.machine().await;
    let session = open(&machine).await;
    machine.stdout(within(&session, "mkdir a; cd a; mv ../a ../b")).await;
    machine.stdout(within(&session, "touch here")).await;
    machine.sh("rm b/here; rmdir b").await;

    assert!(!machine.run(within(&session, "touch stray")).await.status.success());
    assert_eq!(machine.sh("ls").await, "");
}

pub(crate) async fn a_timeout_ends_a_command(trial: &Trial) {
    let machine = trial.machine().await;
    let command = within(&open(&machine).await, "sleep 600").timeout(Duration::from_secs(1));
    assert!(machine.run(command).await.status.timed_out);
}

pub(crate) async fn closing_ends_the_session_and_its_command_alone(trial: &Trial) {
    let machine = trial.machine().await;
    let processes = machine.processes().unwrap();
    let (session, other) = (open(&machine).await, open(&machine).await);
    let running = machine.spawn(within(&session, "echo up; sleep 600")).await;
    read_until(&running, "up").await;

    for id in [&session, &session, "unknown", "../..", ""] {
        processes.close_session(id).await.unwrap();
        assert_fails(machine.try_run(within(id, "touch ran")).await, NotFound, "session.not-found");
    }
    assert!(!running.wait().await.unwrap().success());
    assert_eq!(machine.stdout(within(&other, "ls")).await, "");
}

pub(crate) async fn settings_that_a_session_cannot_honour_are_refused(trial: &Trial) {
    let machine = trial.machine().await;
    let (session, mut spec) = (open(&machine).await, SessionSpec::default());
    let touch = within(&session, "touch ~/ran");
    for command in [
        touch.clone().env("A", "b"),
        touch.cwd(path("/tmp")),
        Command::new(["true"]).session(session),
    ] {
        assert_fails(machine.try_run(command).await, Invalid, "command.invalid");
    }
    spec.cwd = path("missing");
    assert_fails(machine.processes().unwrap().open_session(&spec).await, Invalid, "command.cwd");
    assert_eq!(machine.sh("ls").await, "");
}

pub(crate) async fn any_handle_finds_it_after_a_pause(trial: &Trial) {
    let machine = trial.machine().await;
    let session = open(&machine).await;
    machine.stdout(within(&session, "A=kept")).await;
    machine.pause().await;
    machine.resume().await;
    assert_eq!(trial.reopen(&machine).await.stdout(within(&session, "echo $A")).await, "kept\n");
}
