//! What a container is given, what its commands may do, and its caps.

use std::time::Duration;

use sandplug_sandbox::{Command, Provider, SandboxSpec, feature};
use serde_json::{Value, json};

use crate::fixture::{Machine, assert_code, eventually};

#[tokio::test]
async fn a_container_has_no_privilege_network_or_folder_of_the_host() {
    let Some(machine) = Machine::new().await else { return };
    let described: Value =
        serde_json::from_str(&machine.engine.docker(["inspect", &machine.container()])).unwrap();
    let (container, config) = (&described[0], &described[0]["HostConfig"]);
    assert_eq!((&config["Privileged"], &config["NetworkMode"]), (&json!(false), &json!("none")));
    assert_eq!(container["Mounts"], json!([]));
    assert!(container["Config"]["Labels"]["sandplug.home"].is_string());

    let capabilities = "grep -E 'Cap(Eff|Bnd|Inh)' /proc/self/status | cut -f2 | xargs";
    let (none, apt) = ("0000000000000000", "00000000000000fb");
    assert_eq!(machine.sh(capabilities).await, format!("{none} {none} {apt}\n"));
    assert_eq!(machine.as_root(capabilities).await, format!("{none} {apt} {apt}\n"));
    assert_eq!(
        machine.sh("sudo id -un; id -un; echo $HOME $PWD").await,
        "root\nuser\n/home/user /home/user\n"
    );
}

#[tokio::test]
async fn root_can_neither_reach_the_init_nor_keep_it_from_its_work() {
    let Some(machine) = Machine::new().await else { return };
    machine.as_root("! readlink /proc/1/fd/0 && ! cat /proc/1/environ && ! ls /dev/sandplug").await;
    machine
        .as_root("kill -STOP 1; kill -KILL 1; cd /etc; rm group /dev/null; mkfifo group /dev/null")
        .await;
    assert_eq!(machine.run(Command::new(["echo", "alive"])).await.stdout, b"alive\n");
}

#[tokio::test]
async fn a_timeout_ends_processes_that_have_changed_their_user_or_their_mark() {
    let Some(machine) = Machine::new().await else { return };
    let script = "sudo -b setsid sleep 900; (ulimit -x 5; exec setsid sleep 900) & sleep 900";
    assert!(
        machine.run(Command::shell(script).timeout(Duration::from_secs(2))).await.status.timed_out
    );
    eventually("none is left", async || machine.processes().unwrap().is_idle().await.unwrap())
        .await;
}

#[tokio::test]
async fn the_command_that_passes_the_memory_cap_is_stopped_and_the_others_go_on() {
    let capped = Machine::try_with(|builder| builder, |spec| spec.max_size.memory_mib = Some(64));
    let machine = match capped.await {
        Some(Ok(machine)) => machine,
        Some(refused) => return drop(assert_code(refused, feature::SANDBOX_MEMORY)),
        None => return,
    };
    machine.sh("sleep 600 & echo $! > neighbour").await;
    let hog =
        Command::shell("head -c 1G /dev/zero | tail; sleep 600").timeout(Duration::from_mins(1));
    let output = machine.run(hog).await;
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.timed_out && said.contains("memory cap of 64 MiB"), "{said}");
    machine.sh("kill -0 $(cat neighbour)").await;
}

#[tokio::test]
async fn a_sandbox_that_has_used_up_its_processes_can_still_be_freed() {
    let machine = match Machine::try_with(|builder| builder.max_processes(20), |_| ()).await {
        Some(Ok(machine)) => machine,
        Some(refused) => return drop(assert_code(refused, "docker.max-processes")),
        None => return,
    };
    let script = "import os, time\ncount = 0\ntry:\n  while count < 200:\n    os.fork() or time.sleep(900)\n    count += 1\nfinally:\n  print(count, flush=True)\n  time.sleep(900)";
    let processes = machine.processes().unwrap();
    let hog = processes.spawn(&Command::new(["python3", "-c", script])).await.unwrap();
    hog.readable().await;

    assert_code(processes.run(&Command::new(["true"])).await, "process.too-many");
    processes.kill(hog.id()).await.unwrap();
    let count: u32 =
        String::from_utf8(hog.finish().await.unwrap().stdout).unwrap().trim().parse().unwrap();
    assert!((19..40).contains(&count), "{count}");
    eventually("it runs commands", async || processes.run(&Command::new(["true"])).await.is_ok())
        .await;
}

#[tokio::test]
async fn a_cap_on_disk_is_unsupported() {
    let Some(builder) = crate::fixture::builder() else { return };
    let mut spec = SandboxSpec::default();
    spec.max_size.disk_mib = Some(100);
    assert_code(builder.build().unwrap().create(&spec).await, feature::SANDBOX_MAX_DISK);
}
