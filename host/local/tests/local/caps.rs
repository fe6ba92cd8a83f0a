//! The caps on memory and disk. As root a cgroup holds memory, and for an ordinary user the init.

use std::{env, fs, process};

use sandplug_sandbox::{Command, ForkSpec, Output, Provider};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use crate::fixture::{self, Machine, assert_code, eventually, path};

const MEMORY: &str = "memory cap of 64 MiB (`sandboxes.max-memory`)";
const DISK: &str = "disk cap of 32 MiB (`sandboxes.max-disk`)";
/// It never ends by itself, and a machine with no caps survives it.
const HOG: &str = "head -c 1G /dev/zero | tail; sleep 600";

async fn capped() -> Machine {
    let spec =
        fixture::spec(|it| (it.max_size.memory_mib, it.max_size.disk_mib) = (Some(64), Some(32)));
    Machine::with(&fixture::builder().build().unwrap(), &spec).await
}

#[track_caller]
fn assert_stopped(output: &Output, words: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && !output.status.timed_out, "{:?}", output.status);
    assert!(stderr.contains(words), "{stderr}");
}

async fn run(machine: &Machine, script: &str) -> Output {
    machine.run(Command::shell(script).timeout(fixture::MAX_WAIT)).await
}

#[tokio::test]
async fn the_command_that_passes_the_memory_cap_is_stopped_and_the_others_go_on() {
    let machine = capped().await;
    machine.sh("echo kept > file; sleep 600 & echo $! > neighbour").await;

    for _ in 0..2 {
        assert_stopped(&run(&machine, HOG).await, MEMORY);
    }

    let within = "kill -0 $(cat neighbour) && head -c 20M /dev/zero | tail | wc -c; cat file";
    assert_eq!(machine.sh(within).await, "20971520\nkept\n");
}

#[tokio::test]
async fn memory_outside_any_process_counts_too() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let machine = capped().await;
    let hidden = "import os, time\nfd = os.memfd_create('a')\nfor _ in range(300): os.write(fd, bytes(1 << 20))\ntime.sleep(600)";
    assert_stopped(&run(&machine, &format!("python3 -c \"{hidden}\"")).await, MEMORY);
    let shared = "import mmap, os, time\nfd = os.memfd_create('a')\nos.ftruncate(fd, 35 << 20)\nm = mmap.mmap(fd, 0)\nfor _ in range(35): m.write(bytes(1 << 20))\ntime.sleep(0.3)";
    machine.sh(&format!("python3 -c \"{shared}\"")).await;
    machine.sh("! head -c 100M /dev/zero > /dev/shm/a && rm /dev/shm/a").await;
}

#[tokio::test]
async fn caps_hold_after_a_resume_and_in_a_fork_and_leave_no_cgroup() {
    let machine = capped().await;
    machine.stop().await;
    machine.resume().await;
    let local = fixture::builder().build().unwrap();
    let forks = local.snapshots().unwrap().fork(machine.id(), &ForkSpec::default()).await;
    let fork = Machine(forks.unwrap().remove(0).unwrap());

    for machine in [machine, fork] {
        assert_stopped(&run(&machine, HOG).await, MEMORY);
        assert_eq!(machine.info().await.unwrap().size.disk_mib, Some(32));
        let note = fixture::shared_home().join("state/local").join(machine.id()).join("cgroup");
        let cgroup = fs::read_to_string(note).unwrap_or_default();
        drop(machine);
        assert!(!fs::exists(cgroup).unwrap());
    }
}

#[tokio::test]
async fn the_command_that_passes_the_disk_cap_is_stopped_and_removing_files_makes_room() {
    let machine = capped().await;
    machine.sh("echo kept > file; head -c 20M /dev/zero > within").await;
    let fillers = [
        "head -c 500M /dev/zero > d/big; sleep 600",
        "fallocate -l 100M d/big",
        "exec 3> d/big; rm d/big; head -c 500M /dev/zero >&3; sleep 600",
        "exec 3> d/big; chmod 0 d; head -c 500M /dev/zero >&3; sleep 600",
    ];

    for filler in fillers {
        assert_stopped(&run(&machine, &format!("mkdir d; {filler}")).await, DISK);
        machine.sh("chmod 700 d; rm -r d").await;
    }

    assert_eq!(machine.sh("head -c 5M /dev/zero > more; cat file").await, "kept\n");
}

#[tokio::test]
async fn a_slow_writer_is_stopped_whoever_it_is_and_no_newer_command_in_its_place() {
    let machine = capped().await;
    let script = "head -c 31M /dev/zero > /tmp/big; while :; do head -c 16K /dev/zero >> /tmp/big; sleep 0.02; done";
    let slow = Command::shell(script).user("root").timeout(fixture::MAX_WAIT);
    let processes = machine.processes().unwrap();
    let writer = processes.spawn(&slow).await.unwrap();
    let chatter = processes
        .spawn(&Command::shell("head -c 1G /dev/zero > /dev/null; sleep 600"))
        .await
        .unwrap();

    let status = writer.wait().await.unwrap();

    assert!(status.signal == Some(9) && !status.timed_out, "{status:?}");
    let running = processes.list().await.unwrap();
    assert_eq!(running.iter().map(|it| &*it.id).collect::<Vec<_>>(), [chatter.id()]);
}

#[tokio::test]
async fn a_full_sandbox_takes_no_more_from_commands_or_from_the_host() {
    let machine = capped().await;
    let write =
        async |mib: usize| machine.fs().write(&path("given"), vec![0; mib << 20].into()).await;
    assert_code(write(40).await, "file.disk-cap");
    write(10).await.unwrap();
    assert_stopped(&run(&machine, "fallocate -l 30M big").await, DISK);

    assert_stopped(&run(&machine, "head -c 1M /dev/zero > more").await, DISK);
    assert_code(write(1).await, "file.disk-cap");

    machine.fs().remove(&path("big"), false).await.unwrap();
    write(1).await.unwrap();
}

#[tokio::test]
async fn the_kernel_takes_a_command_before_the_host_or_the_init() {
    let machine = Machine::new().await;
    let own = fs::read_to_string("/proc/self/oom_score_adj").unwrap();
    for _ in 0..2 {
        let scores =
            machine.sh("cat /proc/self/oom_score_adj; sleep 0.2; cat /proc/1/oom_score_adj");
        assert_eq!(scores.await, format!("1000\n{own}"));
    }
}

#[test]
fn no_sandbox_fills_the_end_of_the_disk() {
    if !fixture::is_root() {
        return;
    }
    let folder = fixture::public_folder();
    let script =
        r#"mount -t tmpfs -o size=1G tmpfs "$0" && fallocate -l 900M "$0/rest" && exec "$@""#;
    let mut filler = process::Command::new("unshare");
    filler.args(["--mount", "sh", "-c", script]).arg(folder.path());
    filler.arg(env::current_exe().unwrap()).args(fixture::role("caps::filler"));
    fixture::assert_passes(filler.env("SMALL_DISK", folder.path()), "1 passed");
}

#[tokio::test]
#[ignore = "a part of no_sandbox_fills_the_end_of_the_disk"]
async fn filler() {
    let Some(disk) = env::var_os("SMALL_DISK") else { return };
    let local = fixture::local_at(disk.as_ref());
    let (first, neighbour) = (Machine::on(&local).await, Machine::on(&local).await);
    neighbour.sh("sleep 600 & echo $! > pid").await;
    // At the pace of a disk.
    let fill = "while head -c 1M /dev/zero >> big; do sleep 0.005; done; sleep 600";

    assert_stopped(&run(&first, fill).await, "the last 52 MiB of the host's disk");
    first.sh("rm big").await;
    first.sh(&format!("({fill}) &")).await;
    let is_idle = async || first.processes().unwrap().is_idle().await.unwrap();
    eventually("the one in the background is stopped too", is_idle).await;

    neighbour.sh("kill -0 $(cat pid)").await;
    assert_eq!(Machine::on(&local).await.sh("echo a > file; cat file").await, "a\n");
}
