//! Reading a process's output again.

use sandplug_sandbox::{Command, FailureKind::NotFound, Stdin};

use crate::{
    machine::{assert_fails, read_until},
    trial::Trial,
};

pub(crate) async fn output_is_read_again_until_it_is_forgotten(trial: &Trial) {
    let machine = trial.machine().await;
    let command =
        Command::shell("echo one; read; echo two >&2; exit 3").stdin(Stdin::Open).retain();
    let process = machine.spawn(command).await;
    read_until(&process, "one").await;
    let other = trial.reopen(&machine).await;
    let processes = other.processes().unwrap();
    let while_running = processes.replay(process.id(), 100).await.unwrap();
    while_running.write("\n").await.unwrap();
    process.wait().await.unwrap();

    for replay in [while_running, processes.replay(process.id(), 100).await.unwrap()] {
        let output = replay.finish().await.unwrap();
        assert_eq!((&*output.stdout, &*output.stderr), (&b"one\n"[..], &b"two\n"[..]));
        assert_eq!(output.status.code, Some(3));
    }
    for id in [process.id(), process.id(), ".."] {
        processes.forget(id).await.unwrap();
        assert_fails(processes.replay(id, 100).await, NotFound, "process.not-found");
    }
}

pub(crate) async fn forgetting_a_running_process_kills_it(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::shell("sleep 600 & echo $$ $!; wait")).await;
    let pids = read_until(&process, "\n").await;
    machine.processes().unwrap().forget(process.id()).await.unwrap();
    machine.await_death(&pids).await;
}
