//! Leaving a process, finding it and coming back to it.

use std::time::Duration;

use sandplug_sandbox::{
    Command,
    FailureKind::{Conflict, NotFound},
    ProcessInfo, Stdin,
};
use tokio::time::sleep;

use crate::{
    machine::{Machine, assert_fails, assert_killed, eventually, read_until},
    trial::Trial,
};

pub(crate) async fn list_shows_what_runs_and_nothing_else(trial: &Trial) {
    let machine = trial.machine().await;
    let processes = machine.processes().unwrap();
    let command = Command::shell("sleep 900 # it's listed");
    let process = machine.spawn(command.clone()).await;
    let argv = command.argv().into_iter().map(Into::into).collect();
    assert_eq!(processes.list().await.unwrap(), [ProcessInfo::new(process.id(), argv, false)]);

    processes.kill(process.id()).await.unwrap();
    assert_killed(process.wait().await.unwrap(), 9);
    eventually("it is not listed", async || processes.list().await.unwrap().is_empty()).await;
}

pub(crate) async fn an_unknown_process_is_not_found(trial: &Trial) {
    let machine = trial.machine().await;
    for id in ["", "no such id", "3999999"] {
        let attached = machine.processes().unwrap().attach(id, 1024).await;
        assert_fails(attached, NotFound, "process.not-found");
    }
}

pub(crate) async fn stdin_stays_open_through_many_detaches(trial: &Trial) {
    let machine = trial.machine().await;
    let mut process = machine.spawn(Command::new(["cat"]).stdin(Stdin::Open)).await;
    for round in 0..10 {
        process.detach();
        assert_fails(process.read(1).await, Conflict, "process.detached");
        process = machine.attach(process.id()).await;
        let line = round.to_string().repeat(8999) + "\n";
        process.write(line.clone()).await.unwrap();
        assert_eq!(read_until(&process, "\n").await, line);
    }
    assert!(!process.is_terminal());
    process.close_stdin().await.unwrap();
    assert!(process.wait().await.unwrap().success());
}

pub(crate) async fn another_handle_can_take_a_process_over(trial: &Trial) {
    let machine = trial.machine().await;
    let script = Command::shell("read word; echo $word; echo $word >&2; exit 6");
    let first = machine.spawn(script.stdin(Stdin::Open)).await;

    let other = Machine(trial.provider.open(machine.id()).await.unwrap());
    let second = other.attach(first.id()).await;
    second.write("hello\n").await.unwrap();
    let output = second.finish().await.unwrap();
    assert_eq!(output.status.code, Some(6));
    assert_eq!((&*output.stdout, &*output.stderr), (&b"hello\n"[..], &b"hello\n"[..]));

    match first.wait().await {
        Ok(status) => assert_eq!(status.code, Some(6)),
        Err(failure) => assert_eq!(failure.code(), "process.detached"),
    }
}

pub(crate) async fn a_detached_process_can_write_without_end(trial: &Trial) {
    let machine = trial.machine().await;
    let script = "until [ -e go ]; do sleep 0.1; done; head -c 4000000 /dev/zero; echo $? > code";
    drop(machine.spawn(Command::shell(script)).await);
    let code = machine.sh("touch go; until [ -s code ]; do sleep 0.1; done; cat code").await;
    assert_eq!(code, "0\n");
}

pub(crate) async fn background_work_survives_2_seconds_alone(trial: &Trial) {
    leave_alone(trial, Duration::from_secs(2)).await;
}

pub(crate) async fn background_work_survives_130_seconds_alone(trial: &Trial) {
    leave_alone(trial, Duration::from_secs(130)).await;
}

async fn leave_alone(trial: &Trial, absence: Duration) {
    let machine = trial.machine().await;
    let script = Command::shell("until [ -e go ]; do sleep 0.2; done; echo z");
    let id = machine.spawn(script).await.id().to_owned();
    sleep(absence).await;

    let process = machine.attach(&id).await;
    machine.sh("touch go").await;
    let output = process.finish().await.unwrap();
    assert_eq!((output.status.code, &*output.stdout), (Some(0), &b"z\n"[..]));
}
