//! The host processes that carry a sandbox's connections, and what that costs them.

use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    process::{self, Stdio},
    time::Duration,
};

use sandplug_sandbox::{Command, Provider, Stdin};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use tokio::task::spawn_blocking;

use super::{
    client::{HELLO, asking, assert_forbidden, get, output_of},
    machine_allowing, rules,
    site::Site,
    spec_allowing,
};
use crate::fixture::{self, Machine, eventually};

/// Another process, which opens a sandbox and gives it a rule. It is killed when this is dropped.
struct Visitor {
    process: process::Child,
    /// What its commands are told.
    proxy: String,
}

impl Visitor {
    async fn grant(machine: &Machine, rule: &str) -> Self {
        let mut command = fixture::this_binary();
        command.args(fixture::role("network::hosts::visitor"));
        command.env("VISIT", machine.id()).env("GRANT", rule);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let proxy = spawn_blocking(move || lines.next()).await.unwrap().unwrap().unwrap();
        Self { process, proxy }
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[tokio::test]
#[ignore = "a part of the tests with a Visitor"]
async fn visitor() {
    let (Ok(id), Ok(rule)) = (env::var("VISIT"), env::var("GRANT")) else { return };
    let sandbox = fixture::builder().build().unwrap().open(&id).await.unwrap();
    sandbox.egress().unwrap().set_rules(&rules(&[&rule])).await.unwrap();
    let told = sandbox.processes().unwrap().run(&Command::shell("echo $http_proxy")).await;
    eprint!("{}", String::from_utf8(told.unwrap().stdout).unwrap());
    io::stdin().read_line(&mut String::new()).unwrap();
}

#[tokio::test]
async fn opening_a_sandbox_takes_over_the_commands_of_a_killed_process() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let machine = Machine::new().await;
    let visitor = Visitor::grant(&machine, &site.address).await;
    // As if the visitor had started it.
    let command = asking(&[&get(&site.address)]).env("http_proxy", &visitor.proxy);
    drop(visitor);

    fixture::builder().build().unwrap().open(machine.id()).await.unwrap();
    assert_eq!(output_of(&machine, command).await, HELLO);
}

#[tokio::test]
async fn another_process_changes_the_rules_and_its_end_cuts_no_connection_of_ours() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let (old, new) = (Site::start().await, Site::start().await);
    let machine = machine_allowing(&[&old.address]).await;
    let visitor = Visitor::grant(&machine, &new.address).await;
    assert_forbidden(&machine, &old.address, "add `").await;
    let theirs = asking(&[&get(&new.address)]).env("http_proxy", &visitor.proxy);
    assert_eq!(output_of(&machine, theirs).await, HELLO);

    let script = r#"proxy=${http_proxy#http://}
        for fd in {10..25}; do
            eval "exec $fd<>/dev/tcp/${proxy/:/\/}"; printf 'CONNECT %s HTTP/1.1\r\n\r\n' $TO >&$fd
        done
        read
        for fd in {10..25}; do printf 'GET /hello HTTP/1.1\r\n\r\n' >&$fd; cat <&$fd; done"#;
    let tunnels = Command::shell(script).env("TO", &new.address).stdin(Stdin::Open);
    let tunnels = machine.processes().unwrap().spawn(&tunnels).await.unwrap();
    eventually("the tunnels are open", async || new.connections() == 17).await;
    drop(visitor);
    tunnels.write("\n").await.unwrap();
    let output = String::from_utf8(tunnels.finish().await.unwrap().stdout).unwrap();
    assert_eq!((output.matches("from the host").count(), old.connections()), (16, 0));
}

#[test]
fn connections_are_bounded_and_all_is_freed_with_the_sandbox() {
    // Descriptors can be counted only in a process that runs nothing else.
    let mut alone = fixture::this_binary();
    let output = alone.args(fixture::role("network::hosts::counter")).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
#[ignore = "a part of connections_are_bounded_and_all_is_freed_with_the_sandbox"]
async fn counter() {
    const FLOOD: &str = r"proxy=${http_proxy#http://}
        for _ in {1..200}; do
            exec {fd}<>/dev/tcp/${proxy/:/\/}; printf 'CONNECT %s HTTP/1.1\r\n\r\n' $TO >&$fd
        done
        sleep 300 &";
    /// What first use leaves: the init's program, and the background thread's runtime.
    const LASTING: usize = 6;
    const HANDLE: usize = 1;
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let local = fixture::builder().build().unwrap();
    let rounds = [(Site::start().await, false), (Site::start().await, true)];
    let at_first = descriptors();

    for (site, expires) in rounds {
        let spec = spec_allowing(&[&site.address]).env("TO", &site.address);
        let machine = Machine::with(&local, &spec).await;
        machine.ports().unwrap().url(8000).await.unwrap();
        machine.sh(FLOOD).await;
        eventually("the proxy is full", async || site.connections() >= 128).await;
        // Time for one too many to arrive. Later, each that closes would rightly make room for one.
        machine.sh("sleep 0.2").await;
        assert_eq!(site.connections(), 128);
        if expires {
            machine.set_lifetime(Duration::from_millis(1)).await.unwrap();
            // Its handle is still here, and has not been told.
            eventually("it is freed at its end", async || {
                descriptors() <= at_first + LASTING + HANDLE
            })
            .await;
        }
        drop(machine);
        eventually("all is freed", async || descriptors() <= at_first + LASTING).await;
    }
}
