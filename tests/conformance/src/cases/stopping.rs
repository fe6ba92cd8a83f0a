//! Timeouts, signals and kills.

use std::time::Duration;

use sandplug_sandbox::{Command, ExitStatus, Signal, Stdin};

use crate::{
    machine::{assert_killed, read_until},
    trial::Trial,
};

/// Prints its own pid and its children's.
const FAMILY: &str = "sleep 871 & first=$!; sleep 872 & echo $$ $first $!; wait";

/// Long enough for a loaded machine to reach a script's first lines.
const TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) async fn a_timeout_keeps_the_output_so_far(trial: &Trial) {
    let machine = trial.machine().await;
    let output = machine.run(Command::shell("echo a; sleep 900; echo b").timeout(TIMEOUT)).await;
    assert!(output.status.timed_out);
    assert_killed(output.status, 9);
    assert_eq!(output.stdout, b"a\n");
}

pub(crate) async fn a_timeout_that_is_not_reached_changes_nothing(trial: &Trial) {
    let machine = trial.machine().await;
    let output = machine.run(Command::shell("exit 124").timeout(Duration::from_mins(9))).await;
    assert_eq!(output.status, ExitStatus { code: Some(124), signal: None, timed_out: false });
}

pub(crate) async fn a_timeout_kills_children_that_ignore_signals(trial: &Trial) {
    let machine = trial.machine().await;
    let stubborn = Command::shell(format!("trap '' TERM INT HUP; {FAMILY}"));
    let process = machine.spawn(stubborn.timeout(TIMEOUT)).await;
    let pids = read_until(&process, "\n").await;
    assert!(process.wait().await.unwrap().timed_out);
    machine.await_death(&pids).await;
}

pub(crate) async fn a_timeout_holds_after_a_detach(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::shell(FAMILY).timeout(TIMEOUT)).await;
    let pids = read_until(&process, "\n").await;
    drop(process);
    machine.await_death(&pids).await;
}

pub(crate) async fn a_kill_ends_the_whole_tree_and_nothing_else(trial: &Trial) {
    let machine = trial.machine().await;
    let bystander = machine.spawn(Command::shell(FAMILY)).await;
    let process = machine.spawn(Command::shell(FAMILY)).await;
    let pids = read_until(&process, "\n").await;
    assert_eq!(machine.alive(&pids).await, 3);

    process.signal(Signal::Kill).await.unwrap();
    let status = process.wait().await.unwrap();
    assert_killed(status, 9);
    assert!(!status.timed_out);
    machine.await_death(&pids).await;
    assert_eq!(machine.alive(&read_until(&bystander, "\n").await).await, 3);
}

pub(crate) async fn a_kill_reaches_children_in_their_own_process_groups(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::shell(format!("set -m; {FAMILY}"))).await;
    let pids = read_until(&process, "\n").await;
    process.signal(Signal::Kill).await.unwrap();
    machine.await_death(&pids).await;
}

pub(crate) async fn a_kill_by_id_needs_no_connection(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::shell(FAMILY)).await;
    let pids = read_until(&process, "\n").await;
    process.detach();
    machine.processes().unwrap().kill(process.id()).await.unwrap();
    machine.await_death(&pids).await;
}

pub(crate) async fn stopping_what_is_not_running_succeeds_and_harms_nothing(trial: &Trial) {
    let machine = trial.machine().await;
    let bystander = machine.spawn(Command::new(["cat"]).stdin(Stdin::Open)).await;
    let ended = machine.spawn(Command::new(["true"])).await;
    ended.wait().await.unwrap();

    ended.signal(Signal::Kill).await.unwrap();
    for id in [ended.id(), "", "no such id", "3999999"] {
        machine.processes().unwrap().kill(id).await.unwrap();
    }
    bystander.write("alive\n").await.unwrap();
    read_until(&bystander, "alive\n").await;
}

pub(crate) async fn each_signal_arrives_as_itself(trial: &Trial) {
    let machine = trial.machine().await;
    for signal in [
        Signal::Hangup,
        Signal::Interrupt,
        Signal::Quit,
        Signal::User1,
        Signal::User2,
        Signal::Terminate,
    ] {
        // A shell cannot trap a signal that its starter left ignored.
        let number = signal as i32;
        let script = format!("trap 'exit {number}' {number}; echo up; while :; do sleep 0.1; done");
        let process = machine.spawn(Command::shell(script)).await;
        read_until(&process, "up\n").await;
        process.signal(signal).await.unwrap();
        assert_eq!(process.wait().await.unwrap().code, Some(number), "{signal:?}");
    }
}

pub(crate) async fn a_signal_reaches_the_children(trial: &Trial) {
    let machine = trial.machine().await;
    let process = machine.spawn(Command::shell(FAMILY)).await;
    let pids = read_until(&process, "\n").await;
    process.signal(Signal::Terminate).await.unwrap();
    assert!(!process.wait().await.unwrap().success());
    machine.await_death(&pids).await;
}

pub(crate) async fn a_broken_pipe_ends_a_writer_quietly(trial: &Trial) {
    let machine = trial.machine().await;
    let output = machine.run(Command::shell("yes | head -1; echo ${PIPESTATUS[0]}")).await;
    assert_eq!((&*output.stdout, &*output.stderr), (&b"y\n141\n"[..], &b""[..]));
}

pub(crate) async fn a_command_that_stops_itself_is_killed_at_its_timeout(trial: &Trial) {
    let machine = trial.machine().await;
    let stopping =
        Command::new(["sh", "-c", "echo $$; kill -STOP $$"]).timeout(Duration::from_millis(500));
    // The stop races with whatever watches the command, so one try would show little.
    for _ in 0..5 {
        for output in futures::future::join_all((0..8).map(|_| machine.run(stopping.clone()))).await
        {
            assert!(output.status.timed_out, "{output:?}");
            if !output.stdout.is_empty() {
                machine.await_death(&String::from_utf8_lossy(&output.stdout)).await;
            }
        }
    }
}
