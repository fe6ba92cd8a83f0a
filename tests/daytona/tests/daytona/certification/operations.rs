//! Our client and the official SDK do the same things, and their requests are compared.

use std::time::{Duration, UNIX_EPOCH};

use futures::TryStreamExt;
use sandplug_certification::Comparison;
use sandplug_daytona::{Daytona, DaytonaFiles, DaytonaProcesses, DaytonaSandbox, Filter};
use sandplug_sandbox::{
    Command, Egress, Expiry, Files, ForkSpec, Lifecycle, Network, NewFile, Os, Ports, Processes,
    Provider, Sandbox, SandboxPath, SandboxSpec, SandboxState, SessionSpec, Sharing, Signal, Stdin,
    Telemetry, Terminal, TerminalSize, Timers, TokenSpec,
};
use sandplug_standin::daytona::StandIn;
use sandplug_test_guests::PYTHON;

use super::DAYTONA;
use crate::rig::path;

const FILE: &str = "a b&é.txt";
const LABEL: (&str, &str) = ("k &=", "a b&c=d+%é");
const TEN_MINUTES: Duration = Duration::from_mins(10);

#[tokio::test]
async fn our_requests_differ_from_the_sdks_only_as_the_table_says() {
    let Some(python) = PYTHON.for_test() else { return };
    let standin = StandIn::start().unwrap();
    standin.write_build_log(b"done\n", true);
    let daytona = Daytona::builder().vars(standin.env()).events(false).build().unwrap();
    let mut both = Comparison::new(&DAYTONA, &python, &standin.env(), || standin.take_requests());

    let sandbox = Box::pin(creating(&mut both, &daytona)).await;
    changing(&mut both, &sandbox).await;
    processes(&mut both, sandbox.commands()).await;
    files(&mut both, &sandbox.filesystem()).await;
    sharing(&mut both, &sandbox).await;
    lasting(&mut both, &daytona, &sandbox).await;
    both.run("delete", sandbox.destroy()).await;

    both.assert_table_is_true();
}

async fn creating(both: &mut Comparison<'_>, daytona: &Daytona) -> DaytonaSandbox {
    let plain = SandboxSpec::default().template("built").lifetime(TEN_MINUTES);
    let mut spec = plain.clone().env("A", "b").label(LABEL.0, LABEL.1);
    (spec.size.cpus, spec.size.memory_mib) = (Some(4), Some(512));
    spec.placement.region = Some("eu".into());
    let sandbox = both.run("create", daytona.create_sandbox(&spec)).await;

    let [mut spot, mut gpu, mut mac] = [plain.clone(), plain.clone(), plain.template("base-macos")];
    (spot.placement.spot, spot.placement.ephemeral) = (true, true);
    (gpu.placement.gpus, gpu.placement.gpu_type) = (2, Some("h100".into()));
    mac.placement.os = Os::MacOs;
    for (name, spec) in [("create_spot", spot), ("create_gpu", gpu), ("create_macos", mac)] {
        both.run(name, daytona.create_sandbox(&spec)).await;
    }

    both.run("get", daytona.get(sandbox.id())).await;
    let filter = Filter::default().label(LABEL.0, LABEL.1).state(SandboxState::Paused);
    let filter =
        filter.name_prefix("a b").created_since(UNIX_EPOCH + Duration::from_secs(1_000_000_000));
    both.run("search", daytona.sandboxes(&filter).try_collect::<Vec<_>>()).await;
    sandbox
}

async fn changing(both: &mut Comparison<'_>, sandbox: &DaytonaSandbox) {
    both.run("labels", sandbox.set_labels(&[("c".into(), "d".into())].into())).await;
    let mut timers = Timers::default();
    timers.idle = Some((Duration::from_mins(15), Expiry::Stop));
    both.run("timers", sandbox.set_timers(&timers)).await;
    both.run("reset_idle_timer", sandbox.reset_idle_timer()).await;
    both.run("update_env", sandbox.update_env(&[("B".into(), Some("c".into()))].into())).await;
    both.run("network", sandbox.set_rules(&Network::parse(&["allowed.invalid"], &[]).unwrap()))
        .await;
    both.run("metrics", sandbox.metrics()).await;
    both.run("entrypoint_log", sandbox.entrypoint_log(100)).await;
    both.run("build_log", sandbox.build_log(None, TEN_MINUTES)).await;
}

async fn processes(both: &mut Comparison<'_>, commands: &DaytonaProcesses) {
    let echo = Command::new(["echo", "hi"]).env("B", "c").timeout(Duration::from_mins(1));
    both.run("run", commands.run(&echo)).await;
    let sleep = Command::new(["sleep", "600"]).stdin(Stdin::Open).retain();
    let spawn = async { commands.spawn(&sleep).await.inspect(sandplug_sandbox::Process::detach) };
    let process = both.run("spawn", spawn).await;
    both.run("stdin", process.write(&b"\xff"[..])).await;
    both.run("close_stdin", process.close_stdin()).await;
    both.run("list_processes", commands.list()).await;
    both.run("signal", process.signal(Signal::Terminate)).await;
    both.run("replay", async { commands.replay(process.id(), 100).await?.finish().await }).await;
    both.run("forget", commands.forget(process.id())).await;

    let mut spec = SessionSpec::default();
    spec.env.insert("B".into(), "c".into());
    let session = both.run("open_session", commands.open_session(&spec)).await;
    both.run("run_in_session", commands.run(&Command::shell("echo hi").session(&session))).await;
    both.run("close_session", commands.close_session(&session)).await;

    let cat = Command::new(["cat"]).terminal(Terminal::new(24, 80));
    let spawn = async { commands.spawn(&cat).await.inspect(sandplug_sandbox::Process::detach) };
    let terminal = both.run("terminal", spawn).await;
    both.run("resize", terminal.resize(TerminalSize { rows: 40, cols: 120 })).await;
    both.run("terminal_socket", commands.terminal_socket(terminal.id(), false)).await;
}

async fn files(both: &mut Comparison<'_>, files: &DaytonaFiles) {
    let (file, home) = (path(FILE), SandboxPath::home());
    both.run("write", files.write(&file, "text".into())).await;
    both.run("read", files.read(&file, 100)).await;
    let many = vec![NewFile::new(file.clone(), "text"), NewFile::new(path("b"), "more")];
    both.run("write_many", async { files.write_many(many).await.remove(1) }).await;
    let paths = [file, path("b")];
    both.run("read_many", async { files.read_many(&paths, 100).await.remove(1) }).await;
    both.run("find_text", files.find_text(&home, "t&x", 100)).await;
    both.run("find_names", files.find_names(&home, "a *")).await;
    both.run("replace_text", files.replace_text(&paths[..1], "t", "é")).await;
    drop(both.run("watch", files.watch(&home, true)).await);
}

async fn sharing(both: &mut Comparison<'_>, sandbox: &DaytonaSandbox) {
    both.run("list_ports", sandbox.list()).await;
    both.run("port_url", sandbox.url(8000)).await;
    both.run("signed_port_url", sandbox.port_url(8000, TEN_MINUTES)).await;
    both.run("signed_file_url", sandbox.download_url(&path(FILE), TEN_MINUTES)).await;
    both.run("revoke_urls", sandbox.revoke_urls()).await;
    let mut token = TokenSpec::default();
    (token.files, token.ports) = (true, vec![8000]);
    both.run("access_token", sandbox.access_token(&token)).await;
}

async fn lasting(both: &mut Comparison<'_>, daytona: &Daytona, sandbox: &DaytonaSandbox) {
    both.run("pause", sandbox.pause()).await;
    both.run("resume", sandbox.resume(TEN_MINUTES)).await;
    both.run("stop", sandbox.stop()).await;
    both.run("start", sandbox.resume(TEN_MINUTES)).await;

    let (snapshots, volumes) = (daytona.snapshots().unwrap(), daytona.volumes().unwrap());
    let mut fork = ForkSpec::default();
    fork.memory = Some(false);
    both.run("fork", async { snapshots.fork(sandbox.id(), &fork).await?.remove(0) }).await;
    let snapshot = both.run("take_snapshot", snapshots.create(sandbox.id(), "ours", None)).await;
    both.run("capture", snapshots.create(sandbox.id(), "ours", Some(false))).await;
    let mut restored = SandboxSpec::default().lifetime(TEN_MINUTES);
    restored.snapshot = Some(snapshot.id.clone());
    both.run("restore", daytona.create_sandbox(&restored)).await;
    both.run("delete_snapshot", snapshots.delete(&snapshot.id)).await;
    let volume = both.run("create_volume", volumes.create("ours")).await;
    both.run("delete_volume", volumes.delete(&volume.id)).await;
}
