//! Pauses by signal, timers with no host, and inits that die.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, future::join_all};
use sandplug_sandbox::{
    Command, Expiry, Home, Labels, Provider, SandboxSpec,
    SandboxState::{Paused, Running, Stopped},
};

use crate::fixture::{
    self, HOUR, MAX_WAIT, Machine, assert_code, entries, eventually, host_runs, local_at, path,
    public_folder, spec,
};

const MOMENT: Duration = Duration::from_millis(300);

#[tokio::test]
async fn a_shells_foreground_job_survives_pauses_and_a_stopped_process_stays_stopped() {
    let machine = Machine::new().await;
    let script = "set -m; sleep 300 & echo $! > stopped; kill -STOP $!; \
                  (touch ready; until [ -e end ]; do sleep 0.01; done)";
    let shell = machine.processes().unwrap().spawn(&Command::shell(script)).await.unwrap();
    eventually("the job runs", async || machine.fs().exists(&path("ready")).await.unwrap()).await;

    for _ in 0..30 {
        machine.pause().await;
        machine.resume().await;
    }

    assert!(machine.sh("grep State /proc/$(cat stopped)/status").await.contains("stopped"));
    machine.sh("touch end").await;
    // A shell that had seen its job stop would have gone on at once, with 147.
    assert_eq!(shell.wait().await.unwrap().code, Some(0));
}

#[tokio::test]
async fn a_commands_timeout_waits_while_the_sandbox_is_paused() {
    let machine = Machine::new().await;
    let timeout = Duration::from_secs(4);
    let command = Command::shell("until [ -e end ]; do sleep 0.01; done").timeout(timeout);
    let process = machine.processes().unwrap().spawn(&command).await.unwrap();
    machine.pause().await;
    tokio::time::sleep(timeout + MOMENT).await;
    machine.resume().await;

    machine.fs().write(&path("end"), "".into()).await.unwrap();
    assert!(process.wait().await.unwrap().success());
    let endless = machine.run(Command::shell("sleep 300").timeout(MOMENT)).await;
    assert!(endless.status.timed_out);
}

#[tokio::test]
async fn a_timer_that_pauses_it_leaves_nobody_waiting() {
    let spec = spec(|spec| spec.timers.on_timeout = Some(Expiry::Pause));
    let machine = Machine::with(&fixture::builder().build().unwrap(), &spec).await;
    machine.sh("head -c 3000000 /dev/zero > large").await;
    let process = machine.processes().unwrap().spawn(&Command::shell("sleep 300")).await.unwrap();
    let mut changes = machine.fs().watch(&path("/tmp"), false).await.unwrap();
    let mut chunks = machine.fs().read_stream(&path("large")).await.unwrap();
    chunks.next().await.unwrap().unwrap();

    machine.set_lifetime(Duration::from_millis(1)).await.unwrap();

    assert_code(process.wait().await, "sandbox.not-running");
    assert_code(changes.next().await.unwrap(), "sandbox.not-running");
    assert_code(chunks.next().await.unwrap(), "sandbox.not-running");
    machine.resume().await;
    assert_eq!(machine.processes().unwrap().list().await.unwrap().len(), 1);
}

#[tokio::test]
async fn file_calls_and_a_command_that_is_waited_for_are_not_idleness() {
    let idle = Duration::from_secs(2);
    let spec = spec(|spec| spec.timers.idle = Some((idle, Expiry::Stop)));
    let machine = Machine::with(&fixture::builder().build().unwrap(), &spec).await;
    machine.sh("sleep 2.2").await;
    for _ in 0..22 {
        machine.fs().stat(&path("/")).await.unwrap();
        tokio::time::sleep(idle / 20).await;
    }

    assert!(machine.wait_for(&Stopped, MAX_WAIT).await.unwrap());
    assert_eq!(machine.log().await, ["created", "stopped because it was idle"]);
}

#[tokio::test]
async fn age_and_retention_end_a_resting_sandbox_that_nobody_asks_about() {
    let home = public_folder();
    let local = local_at(home.path());
    let resting = |expiry, retention, max_age| {
        spec(|spec| {
            (spec.lifetime, spec.max_age) = (Duration::from_millis(1), max_age);
            (spec.timers.on_timeout, spec.timers.retention) = (Some(expiry), retention);
        })
    };
    let mut machines = Vec::new();
    for expiry in [Expiry::Pause, Expiry::Stop] {
        machines.push(Machine::with(&local, &resting(expiry, Some(MOMENT), None)).await);
        machines.push(Machine::with(&local, &resting(expiry, Some(HOUR), Some(MOMENT))).await);
    }
    let kept = Machine::with(&local, &resting(Expiry::Stop, None, None)).await;

    eventually("no init is left", async || !machines.iter().any(|m| host_runs(m.id()))).await;
    eventually("they are swept", async || {
        local.list(&Labels::new()).await.unwrap().len() == 1 && entries(home.path(), "local") == 2
    })
    .await;
    assert!(kept.wait_for(&Stopped, MAX_WAIT).await.unwrap());
}

#[tokio::test]
async fn a_sandbox_that_was_meant_to_last_is_found_stopped_after_its_init_dies() {
    let home = public_folder();
    let local = local_at(home.path());
    for on_timeout in [None, Some(Expiry::Pause), Some(Expiry::Stop)] {
        let spec = spec(|spec| spec.timers.on_timeout = on_timeout).env("A", "b").label("c", "d");
        let machine = Machine::with(&local, &spec).await;
        machine.sh("echo kept | tee note /usr/local/note; rm /etc/hostname").await;
        if on_timeout.is_none() {
            machine.pause().await;
        }

        machine.kill_init();

        let other = local_at(home.path());
        let listed = other.list(&spec.labels).await.unwrap();
        assert_eq!(listed.iter().map(|info| &info.state).collect::<Vec<_>>(), [&Stopped]);
        assert_code(machine.fs().stat(&path("note")).await, "sandbox.not-running");
        let found = other.open(machine.id()).await.unwrap();
        found.lifecycle().unwrap().resume(HOUR).await.unwrap();
        let check = "cat note /usr/local/note; echo $A; test ! -e /etc/hostname";
        assert_eq!(machine.sh(check).await, "kept\nkept\nb\n");
        assert!(machine.log().await.iter().any(|line| line.contains("its init died")));
    }
}

#[tokio::test]
async fn a_stop_leaves_no_process_and_racing_resumes_start_one_init() {
    let home = public_folder();
    let machine = Machine::on(&local_at(home.path())).await;
    let old = machine.processes().unwrap().spawn(&Command::shell("sleep 300")).await.unwrap();
    machine.stop().await;
    assert!(!host_runs(machine.id()));
    // As after an upgrade of the host's software.
    fs::remove_dir_all(home.path().join("state/local-base")).unwrap();

    join_all((0..8).map(|_| machine.resume())).await;

    assert_eq!(machine.log().await, ["created", "stopped", "resumed"]);
    let new = machine.processes().unwrap().spawn(&Command::shell("sleep 300")).await.unwrap();
    assert_ne!(old.id(), new.id());
}

#[tokio::test]
async fn a_sandbox_stays_stopped_until_its_creators_folders_are_back() {
    let (home, shown) = (public_folder(), public_folder());
    let (tools, away) = (shown.path().join("tools"), shown.path().join("away"));
    fs::create_dir(&tools).unwrap();
    fs::write(tools.join("tool"), "found").unwrap();
    let builder = fixture::builder().home(Home::at(home.path()));
    let machine = Machine::on(&builder.read_only(&tools).build().unwrap()).await;
    machine.stop().await;
    let found = local_at(home.path()).open(machine.id()).await.unwrap();

    fs::rename(&tools, &away).unwrap();
    let failure = found.lifecycle().unwrap().resume(HOUR).await.unwrap_err();
    assert!(failure.message().contains("read-only folder"), "{failure}");
    assert_eq!(machine.info().await.unwrap().state, Stopped);

    fs::rename(&away, &tools).unwrap();
    found.lifecycle().unwrap().resume(HOUR).await.unwrap();
    assert_eq!(machine.sh(&format!("cat {}/tool", tools.display())).await, "found");
}

#[tokio::test]
async fn a_stopped_sandbox_that_is_damaged_or_of_another_version_is_left_alone() {
    let home = public_folder();
    let local = local_at(home.path());
    let machine = Machine::on(&local).await;
    machine.stop().await;
    let life = home.path().join(format!("state/local/{}.lock", machine.id()));
    let ours = fs::read(&life).unwrap();
    let newer = [&[99], &ours[1..]].concat();

    for (bytes, code) in [(&*newer, "local.version"), (&ours[..9], "local.damaged")] {
        fs::write(&life, bytes).unwrap();
        assert!(local.list(&Labels::new()).await.unwrap().is_empty());
        assert_code(local.open(machine.id()).await, code);
    }

    fs::write(&life, ours).unwrap();
    machine.resume().await;
}

#[tokio::test]
async fn the_log_keeps_the_latest_events_and_metrics_are_measured() {
    let machine = Machine::new().await;
    for _ in 0..140 {
        machine.pause().await;
        machine.resume().await;
    }
    let since = SystemTime::now();
    machine.stop().await;
    let telemetry = machine.telemetry().unwrap();
    assert_eq!(machine.log().await.len(), 256);
    assert_eq!(telemetry.logs(since, 9).await.unwrap().len(), 1);
    assert_eq!(telemetry.metrics().await.unwrap(), None);

    machine.resume().await;
    let metrics = async || telemetry.metrics().await.unwrap().unwrap();
    assert!(metrics().await.memory_used_bytes < Some(20_000_000));
    machine.sh("(printf -v large %20000000s; while :; do :; done) &").await;
    eventually("it is busy and large", async || {
        let metrics = metrics().await;
        metrics.cpu_load > Some(0.0) && metrics.memory_used_bytes > Some(20_000_000)
    })
    .await;
    machine.pause().await;
    assert_eq!(metrics().await.cpu_load, Some(0.0));
    assert_eq!(machine.info().await.unwrap().state, Paused);
}

#[tokio::test]
async fn two_hundred_sandboxes_run_at_once() {
    let home = public_folder();
    let local = local_at(home.path());
    let mut machines = Vec::new();
    for _ in 0..20 {
        let spec = SandboxSpec::default();
        machines.extend(join_all((0..10).map(|_| Machine::with(&local, &spec))).await);
    }
    for machine in &machines {
        assert!(machine.run(Command::new(["true"])).await.status.success());
    }
    let listed = local.list(&Labels::new()).await.unwrap();
    assert_eq!(listed.iter().filter(|info| info.state == Running).count(), 200);
}

#[tokio::test]
async fn a_durable_sandbox_survives_a_crash_until_its_timeout() {
    let local = fixture::builder().build().unwrap();
    let machine = Machine::with(&local, &spec(|spec| spec.durable = true)).await;
    machine.sh("echo kept > note").await;

    machine.kill_init();
    let is_stopped = async || machine.info().await.unwrap().state == Stopped;
    eventually("it is found stopped", is_stopped).await;
    machine.resume().await;
    assert_eq!(machine.sh("cat note").await, "kept\n");

    machine.set_lifetime(Duration::from_secs(3)).await.unwrap();
    machine.kill_init();
    eventually("it ends", async || machine.info().await.is_err()).await;
}

#[tokio::test]
async fn nothing_that_a_sandbox_needs_is_in_the_cache() {
    let home = fixture::public_folder();
    let machine = Machine::on(&fixture::local_at(home.path())).await;
    let _ = std::fs::remove_dir_all(home.path().join("cache"));
    assert_eq!(machine.sh("id -un; test -d /var/log").await, "user\n");
}
