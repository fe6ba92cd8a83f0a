//! Our client and the official SDK do the same things, and their requests are compared.

use std::time::{Duration, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Url;
use sandplug_certification::Comparison;
use sandplug_e2b::{E2b, E2bFiles, E2bProcesses, E2bSandbox, Filter};
use sandplug_e2b_tests::Rig;
use sandplug_sandbox::{
    Command, Egress, Files, ForkSpec, Lifecycle, Network, NewFile, Processes, Provider, Result,
    Sandbox, SandboxPath, SandboxSpec, SandboxState, Stdin, Telemetry, Terminal, TerminalSize,
    Timers,
};
use sandplug_test_guests::PYTHON;
use serde_json::json;

use super::E2B;

const FILE: &str = "a b&é.txt";

#[tokio::test]
async fn our_requests_differ_from_the_sdks_only_as_the_table_says() {
    let Some(python) = PYTHON.for_test() else { return };
    let rig = Rig::new();
    let mut both =
        Comparison::new(&E2B, &python, &rig.standin.env(), || rig.standin.take_requests());

    let sandbox = sandboxes(&mut both, &rig.e2b).await;
    contents(&mut both, &sandbox.filesystem()).await;
    entries(&mut both, &sandbox.filesystem()).await;
    processes(&mut both, sandbox.commands()).await;
    resting(&mut both, &sandbox).await;
    copies(&mut both, &rig.e2b, &sandbox).await;
    volumes(&mut both, &rig.e2b).await;
    assert!(both.run("kill", rig.e2b.kill(sandbox.id())).await);

    both.assert_table_is_true();
}

#[tokio::test]
async fn our_signed_urls_are_the_sdks() {
    let Some(python) = PYTHON.for_test() else { return };
    let rig = Rig::new();
    let mut both =
        Comparison::new(&E2B, &python, &rig.standin.env(), || rig.standin.take_requests());
    let (sandbox, file) = (rig.sandbox().await, path(FILE));
    let decoded = |url: &str| {
        let query: Vec<_> = Url::parse(url).unwrap().query_pairs().into_owned().collect();
        (url.split('?').next().map(String::from), query)
    };

    for (user, end) in [(None, None), (Some("root"), None), (None, Some(4_000_000_000))] {
        let files = user.into_iter().fold(sandbox.filesystem(), E2bFiles::as_user);
        let time = end.map(|seconds| UNIX_EPOCH + Duration::from_secs(seconds));
        let ours = [files.download_url(&file, time), files.upload_url(&file, time)];
        for (purpose, ours) in ["download", "upload"].into_iter().zip(ours) {
            let sdk = both.ask_sdk(&json!([
                "signed_url",
                sandbox.id(),
                purpose,
                user.unwrap_or("user"),
                end
            ]));
            assert_eq!(decoded(&ours.unwrap()), decoded(sdk.as_str().unwrap()));
        }
    }
}

async fn sandboxes(both: &mut Comparison<'_>, e2b: &E2b) -> E2bSandbox {
    let (name, value) = ("k &=", "a b&c=d+%é");
    let mut spec = SandboxSpec::default().label(name, value).env("A", "b");
    spec.lifetime = Duration::from_mins(10);
    (spec.size.cpus, spec.size.memory_mib) = (Some(1), Some(512));
    let sandbox = both.run("create", e2b.create_sandbox(&spec)).await;
    let mut spec = SandboxSpec::default();
    spec.network.allow = vec!["allowed.invalid".parse().unwrap()];
    both.run("create_with_egress", e2b.create_sandbox(&spec)).await;
    let lifetime = Duration::from_mins(15);
    let sandbox = both.run("connect", e2b.connect(sandbox.id(), Some(lifetime))).await;

    let list = |filter: Filter| e2b.sandboxes(&filter).try_collect::<Vec<_>>();
    let filter = Filter::default()
        .label(name, value)
        .state(SandboxState::Running)
        .state(SandboxState::Paused)
        .started_after(UNIX_EPOCH + Duration::from_secs(1_000_000_000))
        .template("base")
        .oldest_first();
    assert_eq!(both.run("list_filtered", list(filter)).await.len(), 2);
    assert_eq!(both.run("list_pages", list(Filter::default().page_size(3))).await.len(), 4);
    both.run("info", sandbox.info()).await;
    both.run("timeout", sandbox.set_lifetime(Duration::from_mins(20))).await;
    assert!(both.run("health", sandbox.is_running()).await);
    sandbox
}

async fn processes(both: &mut Comparison<'_>, commands: &E2bProcesses) {
    let echo = Command::shell("echo hi").env("B", "c").cwd(path("/tmp")).user("root");
    assert_eq!(both.run("run", commands.run(&echo)).await.stdout, b"hi\n");

    let cat = Command::shell("cat; sleep 600").stdin(Stdin::Open);
    let process = both.run("spawn", commands.spawn(&cat)).await;
    both.run("stdin", process.write(&b"\x00\xfb\xff"[..])).await;
    both.run("close_stdin", process.close_stdin()).await;
    assert_eq!(both.run("list_processes", commands.list()).await.len(), 1);
    both.run("attach", commands.attach(process.id(), 1024)).await;
    both.run("kill_process", commands.kill(process.id())).await;

    let shell = Command::new(["/bin/bash", "-i", "-l"]).terminal(Terminal::new(24, 80));
    let terminal = both.run("pty_create", commands.spawn(&shell)).await;
    both.run("pty_input", terminal.write("true\n")).await;
    both.run("pty_resize", terminal.resize(TerminalSize { rows: 30, cols: 100 })).await;
}

async fn contents(both: &mut Comparison<'_>, files: &E2bFiles) {
    let (file, roots) = (path(FILE), files.clone().as_user("root"));
    both.run("write", files.write(&file, "text".into())).await;
    both.run("write_as_user", roots.write(&path("/tmp/roots"), "text".into())).await;
    let many = vec![NewFile::new(path("one"), "1"), NewFile::new(path("sub/é 2"), "2")];
    let many = async { files.write_many(many).await.into_iter().collect::<Result<()>>() };
    both.run("write_many", many).await;
    let chunks = stream::iter(["te", "xt"]).map(|chunk| Ok(chunk.into())).boxed();
    both.run("write_stream", files.write_stream(&file, chunks)).await;
    let zipped = files.clone().with_gzip().unwrap();
    both.run("write_gzip", zipped.write(&file, "text".into())).await;
    let labelled = files.clone().with_metadata([("made-by", "a test")]).unwrap();
    both.run("write_metadata", labelled.write(&file, "text".into())).await;

    assert_eq!(both.run("read", files.read(&file, 100)).await, b"text");
    let chunks = async { roots.read_stream(&file).await?.try_collect::<Vec<_>>().await };
    assert_eq!(both.run("read_stream", chunks).await.concat(), b"text");
    assert_eq!(both.run("read_gzip", zipped.read(&file, 100)).await, b"text");
}

async fn entries(both: &mut Comparison<'_>, files: &E2bFiles) {
    let (home, made, moved) = (SandboxPath::home(), path("made"), path("moved"));
    both.run("stat", files.clone().as_user("root").stat(&path(FILE))).await;
    both.run("list_dir", files.list(&home, 2)).await;
    both.run("make_dir", files.make_dir(&made)).await;
    both.run("move", files.rename(&made, &moved)).await;
    both.run("remove", files.remove(&moved, true)).await;
    drop(both.run("watch", files.watch(&home, false)).await);
}

async fn resting(both: &mut Comparison<'_>, sandbox: &E2bSandbox) {
    let lifetime = Duration::from_mins(15);
    both.run("pause", sandbox.pause()).await;
    both.run("resume", sandbox.resume(lifetime)).await;
    both.run("stop", sandbox.stop()).await;
    both.run("start", sandbox.resume(lifetime)).await;
    let mut timers = Timers::default();
    timers.retention = Some(Duration::from_hours(2));
    both.run("retention", sandbox.set_timers(&timers)).await;
    both.run("network", sandbox.set_rules(&Network::parse(&["b.invalid"], &[]).unwrap())).await;
    both.run("metrics", sandbox.metrics()).await;
}

async fn copies(both: &mut Comparison<'_>, e2b: &E2b, source: &E2bSandbox) {
    let (snapshots, mut spec) = (e2b.snapshots().unwrap(), ForkSpec::default());
    (spec.count, spec.lifetime) = (2, Duration::from_mins(10));
    assert_eq!(both.run("fork", snapshots.fork(source.id(), &spec)).await.len(), 2);
    let saved = both.run("snapshot", snapshots.create(source.id(), "ours", None)).await;
    assert_eq!(both.run("list_snapshots", snapshots.list("")).await.len(), 2);
    both.run("delete_snapshot", snapshots.delete(&saved.id)).await;
}

async fn volumes(both: &mut Comparison<'_>, e2b: &E2b) {
    let (volumes, file) = (e2b.volumes().unwrap(), path("/a b&é"));
    let volume = both.run("create_volume", volumes.create("ours")).await;
    let files = both.run("open_volume", volumes.files(&volume.id)).await;
    both.run("volume_write", files.write(&file, "text".into())).await;
    assert_eq!(both.run("volume_read", files.read(&file, 100)).await, b"text");
    both.run("volume_list", files.list(&path("/"), 2)).await;
    both.run("delete_volume", volumes.delete(&volume.id)).await;
}

fn path(text: &str) -> SandboxPath {
    SandboxPath::home().join(text).unwrap()
}
