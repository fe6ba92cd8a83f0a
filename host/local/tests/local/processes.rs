//! Process trees, their output, and their number.

use std::time::Duration;

use sandplug_sandbox::{Command, FailureKind, Signal, Terminal};

use crate::fixture::{self, Machine, eventually, path};

const SLEEPERS: &str = "cat /proc/[0-9]*/comm 2>&- | grep -cx sleep; true";
/// One child leaves the session, one its parent too, and one gets a group of its own.
const RUNAWAYS: &str = "setsid sleep 300 & (setsid env -i sleep 300 &); set -m; sleep 300 & wait";

async fn until_sleepers(machine: &Machine, count: usize) {
    let wanted = format!("{count}\n");
    eventually(&format!("{count} sleep"), async || machine.sh(SLEEPERS).await == wanted).await;
}

#[tokio::test]
async fn a_kill_ends_runaway_children_and_no_others() {
    let machine = Machine::new().await;
    machine.sh("sleep 300 &").await;
    let command = Command::shell(RUNAWAYS);
    for command in [command.clone().user("root"), command.terminal(Terminal::new(24, 80))] {
        let process = machine.processes().unwrap().spawn(&command).await.unwrap();
        until_sleepers(&machine, 4).await;
        process.signal(Signal::Kill).await.unwrap();
        assert_eq!(process.wait().await.unwrap().signal, Some(9));
        until_sleepers(&machine, 1).await;
    }
}

#[tokio::test]
async fn a_timeout_ends_runaway_children() {
    let machine = Machine::new().await;
    let output = machine.run(Command::shell(RUNAWAYS).timeout(Duration::from_secs(1))).await;
    assert!(output.status.timed_out);
    until_sleepers(&machine, 0).await;
}

#[tokio::test]
async fn a_child_that_outlives_its_command_can_go_on_writing() {
    let machine = Machine::new().await;
    machine.sh("mkfifo go; (read <go; head -c 9M /dev/zero && touch done) &").await;
    machine.sh("echo >go").await;
    let files = machine.fs();
    eventually("it has written", async || files.exists(&path("done")).await.unwrap()).await;
}

#[tokio::test]
async fn a_child_that_floods_its_stream_does_not_delay_the_exit() {
    let machine = Machine::new().await;
    let command = Command::shell("yes & sleep 0.1; exit 3").max_output(9);
    for command in [command.clone(), command.terminal(Terminal::new(24, 80))] {
        assert_eq!(machine.run(command).await.status.code, Some(3));
    }
}

#[tokio::test]
async fn output_just_before_the_exit_is_never_lost() {
    let machine = Machine::new().await;
    let command = Command::new(["head", "-c", "70001", "/dev/zero"]);
    for command in [command.clone(), command.terminal(Terminal::new(24, 80))] {
        for _ in 0..50 {
            assert_eq!(machine.run(command.clone()).await.stdout.len(), 70_001);
        }
    }
}

#[tokio::test]
async fn the_process_limit_holds_for_each_sandbox_by_itself() {
    let local = fixture::builder().max_processes(4).build().unwrap();
    let (full, other) = (Machine::on(&local).await, Machine::on(&local).await);
    let processes = full.processes().unwrap();
    let sleep = Command::new(["sleep", "300"]);
    let mut running = Vec::new();
    for user in ["user", "root", "user"] {
        running.push(processes.spawn(&sleep.clone().user(user)).await.unwrap());
    }
    // The fourth process cannot fork, and there is no fifth.
    let forked = full.run(Command::new(["timeout", "9", "true"])).await;
    assert_eq!(forked.status.code, Some(125));
    running.push(processes.spawn(&sleep).await.unwrap());
    assert_eq!(processes.spawn(&sleep).await.unwrap_err().kind(), FailureKind::Limit);
    other.sh("timeout 9 true").await;

    let last = running.pop().unwrap();
    last.signal(Signal::Kill).await.unwrap();
    last.wait().await.unwrap();
    full.sh("true").await;
}
