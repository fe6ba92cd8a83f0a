//! Pausing, stopping and resuming.

use std::time::{Duration, Instant};

use futures::join;
use sandplug_sandbox::{
    Command,
    FailureKind::Conflict,
    SandboxState::{Paused, Running, Stopped},
    Stdin, feature,
};
use tokio::time::sleep;

use super::lifecycle::assert_has_ended;
use crate::{
    machine::{MAX_WAIT, Machine, assert_fails, assert_minutes_away, eventually, path, read_until},
    trial::Trial,
};

pub(crate) async fn files_survive_three_pauses(trial: &Trial) {
    let machine = trial.machine().await;
    for round in 1..=3 {
        machine.sh(&format!("printf {round} >> log")).await;
        machine.pause().await;
        assert_eq!(machine.state().await, Paused);
        machine.resume().await;
        assert_eq!(machine.state().await, Running);
    }
    assert_eq!(machine.sh("cat log").await, "123");
}

pub(crate) async fn a_process_keeps_its_memory_and_stdin_through_pauses(trial: &Trial) {
    let machine = trial.machine().await;
    let script = Command::shell("while read line; do echo $((++count)) $line; done");
    let mut process = machine.spawn(script.stdin(Stdin::Open)).await;
    for round in 1..=3 {
        process.detach();
        machine.pause().await;
        machine.resume().await;
        process = machine.attach(process.id()).await;
        let line = "x".repeat(8999) + "\n";
        process.write(line.clone()).await.unwrap();
        assert_eq!(read_until(&process, "\n").await, format!("{round} {line}"));
    }
    process.close_stdin().await.unwrap();
    assert!(process.wait().await.unwrap().success());
}

pub(crate) async fn a_paused_process_does_no_work(trial: &Trial) {
    const TICK: Duration = Duration::from_millis(50);
    const REST: Duration = Duration::from_secs(1);
    let machine = trial.machine().await;
    let ticks = async || machine.sh("wc -c < ticks").await.trim().parse::<u32>().unwrap();
    machine.sh("touch ticks; while sleep 0.05; do echo >> ticks; done >/dev/null 2>&1 &").await;

    let started = Instant::now();
    let before = ticks().await;
    machine.pause().await;
    sleep(REST).await;
    machine.resume().await;
    let after = ticks().await;
    // However slow the machine is, only the time outside the rest can hold ticks.
    let (worked, passed) = (TICK * (after - before).saturating_sub(2), started.elapsed());
    assert!(worked + REST <= passed, "{worked:?} of work in {passed:?}");
    eventually("it works again", async || ticks().await > after).await;
}

pub(crate) async fn a_stop_ends_processes_and_keeps_files_and_variables(trial: &Trial) {
    let machine = Machine(trial.create(&trial.spec().env("KEPT", "yes")).await.unwrap());
    machine.start_sleeper().await;
    machine.sh("echo saved > note").await;
    machine.stop().await;
    assert_eq!(machine.state().await, Stopped);

    machine.resume().await;
    assert_eq!(machine.sh("cat note; echo $KEPT").await, "saved\nyes\n");
    assert!(!machine.has_sleeper().await);
}

pub(crate) async fn a_resting_sandbox_is_found_but_takes_no_work(trial: &Trial) {
    const CODE: &str = "sandbox.not-running";
    let machine = trial.machine().await;
    for state in [Paused, Stopped] {
        machine.rest_as(&state).await;
        for handle in [&machine, &trial.reopen(&machine).await] {
            assert_fails(handle.try_run(Command::new(["touch", "ran"])).await, Conflict, CODE);
            assert_fails(async { handle.processes()?.list().await }.await, Conflict, CODE);
            assert_fails(handle.set_lifetime(Duration::from_mins(1)).await, Conflict, CODE);
            if trial.has(feature::FILES) {
                let written = async { handle.files(None)?.write(&path("ran"), "x".into()).await };
                assert_fails(written.await, Conflict, CODE);
            }
            if trial.has(feature::PORTS) {
                assert_fails(async { handle.ports()?.list().await }.await, Conflict, CODE);
            }
        }
        assert_eq!(trial.listed(&[]).await, [machine.id()]);
        assert_eq!(machine.state().await, state);
        machine.resume().await;
        machine.sh("test ! -e ran").await;
    }
}

pub(crate) async fn a_repeated_call_changes_nothing(trial: &Trial) {
    let machine = trial.machine().await;
    let lifecycle = machine.lifecycle().unwrap();
    machine.start_sleeper().await;
    for minutes in [1, 30] {
        lifecycle.resume(Duration::from_mins(minutes)).await.unwrap();
        assert_minutes_away(machine.expires_at().await, 10);
    }

    machine.pause().await;
    machine.pause().await;
    assert_fails(lifecycle.stop().await, Conflict, "sandbox.paused");
    machine.resume().await;
    assert!(machine.has_sleeper().await);

    machine.stop().await;
    machine.stop().await;
    machine.pause().await;
    assert_eq!(machine.state().await, Stopped);
}

pub(crate) async fn any_handle_can_resume_it_with_a_new_timeout(trial: &Trial) {
    let machine = trial.machine().await;
    for (state, minutes) in [(Paused, 20), (Stopped, 5)] {
        machine.rest_as(&state).await;
        let other = trial.reopen(&machine).await;
        other.lifecycle().unwrap().resume(Duration::from_mins(minutes)).await.unwrap();
        assert_minutes_away(machine.expires_at().await, minutes);
        assert_eq!(machine.sh("echo back").await, "back\n");
    }
}

pub(crate) async fn a_wait_ends_with_the_state_or_the_time(trial: &Trial) {
    let machine = trial.machine().await;
    assert!(machine.wait_for(&Running, Duration::ZERO).await.unwrap());
    assert!(!machine.wait_for(&Paused, Duration::from_millis(50)).await.unwrap());

    let other = trial.reopen(&machine).await;
    let (reached, ()) = join!(machine.wait_for(&Paused, MAX_WAIT), other.pause());
    assert!(reached.unwrap());
}

pub(crate) async fn a_resting_sandbox_can_be_destroyed(trial: &Trial) {
    for state in [Paused, Stopped] {
        let machine = trial.machine().await;
        machine.rest_as(&state).await;
        machine.destroy().await.unwrap();
        assert_has_ended(trial, &machine).await;
    }
}
