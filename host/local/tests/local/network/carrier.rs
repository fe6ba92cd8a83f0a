//! The process that carries a sandbox's network: its life, and its rights.

use std::{env, fs, time::Duration};

use rustix::process::{Pid, Signal, getpid, kill_process};
use sandplug_sandbox::{Command, Provider, Stdin};

use super::{
    client::{HELLO, assert_reaches},
    machine_allowing, named_hosts, rules,
    site::Site,
    take_counts,
};
use crate::fixture::{self, Machine, eventually};

pub(super) fn pid(machine: &Machine) -> Option<Pid> {
    let line = format!("sandplug-carrier\0--carry-network-of={}\0", machine.id());
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let is_ours = fs::read(process.path().join("cmdline")).ok()? == line.as_bytes();
        Pid::from_raw(process.file_name().to_str()?.parse().ok()?).filter(|_| is_ours)
    })
}

/// The value of a line in its `/proc/PID/status`.
pub(super) fn status(machine: &Machine, field: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{}/status", pid(machine).unwrap())).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.split_whitespace().next().unwrap_or_default().into()
}

pub(super) async fn kill(machine: &Machine) {
    kill_process(pid(machine).unwrap(), Signal::KILL).unwrap();
    eventually("it has died", async || pid(machine).is_none()).await;
}

#[tokio::test]
#[ignore = "a part of it_outlives_a_killed_host_and_counts_for_the_next"]
async fn killed_host() {
    let (Ok(id), Ok(rule)) = (env::var("VISIT"), env::var("GRANT")) else { return };
    let sandbox = fixture::builder().build().unwrap().open(&id).await.unwrap();
    sandbox.egress().unwrap().set_rules(&rules(&[&rule])).await.unwrap();
    kill_process(getpid(), Signal::KILL).unwrap();
}

#[tokio::test]
async fn it_outlives_a_killed_host_and_counts_for_the_next() {
    let (site, machine) = (Site::start().await, Machine::new().await);
    let script = format!(
        r"read; exec 3<>/dev/tcp/127.0.0.1/{}; printf 'GET /hello\r\n\r\n' >&3; cat <&3",
        site.port
    );
    let job = Command::shell(script.replace("/hello", "/hello HTTP/1.0")).stdin(Stdin::Open);
    let job = machine.processes().unwrap().spawn(&job).await.unwrap();

    let mut host = fixture::this_binary();
    host.args(fixture::role("network::carrier::killed_host"));
    // Reading its output to the end also shows that the carrier holds none of its pipes.
    let ended = host.env("VISIT", machine.id()).env("GRANT", &site.address).output().unwrap();
    assert_eq!(ended.status.code(), None, "{ended:?}");
    job.write("\n").await.unwrap();
    assert!(job.finish().await.unwrap().stdout.ends_with(HELLO.as_bytes()));
    assert_eq!(take_counts(&machine).await, [format!("allowed {} x1", site.address)]);
}

#[tokio::test]
async fn without_it_nothing_gets_out_until_the_next_call() {
    if !named_hosts::enter() {
        return;
    }
    let site = Site::at("203.0.113.1:80").await;
    let machine = machine_allowing(&["a.test", "203.0.113.1"]).await;
    let alias = machine.sh("getent ahostsv4 a.test | head -1 | cut -d' ' -f1").await;
    let script = format!(
        "read; for to in a.test 203.0.113.1 {}; do : <>/dev/tcp/$to/80 && echo $to; done",
        alias.trim()
    );
    let job = machine
        .processes()
        .unwrap()
        .spawn(&Command::shell(script).stdin(Stdin::Open))
        .await
        .unwrap();
    kill(&machine).await;
    job.write("\n").await.unwrap();
    assert_eq!((job.finish().await.unwrap().stdout, site.connections()), (Vec::new(), 0));

    // What a program has looked up before is still right.
    assert_reaches(&machine, &format!("{}:80", alias.trim())).await;
    assert_reaches(&machine, "a.test:80").await;
    assert_eq!(take_counts(&machine).await, ["allowed a.test:80 x2"]);
}

#[tokio::test]
async fn it_has_no_privilege_and_ends_with_its_sandbox_however_that_ends() {
    for end in ["destroy", "expire", "stop", "crash"] {
        let machine = machine_allowing(&["unused.invalid"]).await;
        assert_ne!(status(&machine, "Uid:"), "0");
        let rights = ["CapPrm:", "NoNewPrivs:", "Seccomp:"].map(|field| status(&machine, field));
        assert_eq!(rights, ["0000000000000000", "1", "2"]);
        assert_eq!(machine.sh("grep -l carry-[n] /proc/[0-9]*/cmdline; true").await, "");
        match end {
            "destroy" => machine.destroy().await.unwrap(),
            "expire" => machine.set_lifetime(Duration::from_millis(1)).await.unwrap(),
            "stop" => machine.stop().await,
            _ => machine.kill_init(),
        }
        eventually(end, async || pid(&machine).is_none()).await;
    }
}

#[tokio::test]
async fn callers_that_race_to_start_it_get_one() {
    let site = Site::start().await;
    let machine = machine_allowing(&[&site.address]).await;
    kill(&machine).await;
    futures::future::join_all((0..8).map(|_| assert_reaches(&machine, &site.address))).await;
    assert_eq!(take_counts(&machine).await, [format!("allowed {} x8", site.address)]);
}
