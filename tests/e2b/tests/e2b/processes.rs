//! Commands on E2B: the wrapper, broken streams, other clients' processes and old versions.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use sandplug_e2b::E2bSandbox;
use sandplug_e2b_tests::Rig;
use sandplug_sandbox::{
    Command, ExitStatus, Failure, FailureKind, Output, Process, ProcessEvent, ProcessInfo,
    Processes, Sandbox, SandboxSpec, Signal, Stdin, Terminal,
};
use sandplug_standin::e2b::{Fault, Rule, StandIn};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

const START: &str = "/process.Process/Start";
const CONNECT: &str = "/process.Process/Connect";
const SEND_INPUT: &str = "/process.Process/SendInput";
const LIST: &str = "/process.Process/List";
const MAX_WAIT: Duration = Duration::from_secs(90);
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.05; done";
const TOKEN: &str = "0123456789abcdef0123456789abcdef";

fn exit(code: i32) -> ExitStatus {
    ExitStatus { code: Some(code), ..ExitStatus::default() }
}

fn killed(signal: i32) -> ExitStatus {
    ExitStatus { signal: Some(signal), ..ExitStatus::default() }
}

fn inject(rig: &Rig, path: &str, fault: Fault) {
    rig.standin.inject(Rule::on("POST", path), fault);
}

fn count(rig: &Rig, path: &str) -> usize {
    rig.standin.requests().iter().filter(|request| request.path == path).count()
}

fn frame(flag: u8, message: &Value) -> Vec<u8> {
    let payload = message.to_string().into_bytes();
    [&[flag][..], &u32::try_from(payload.len()).unwrap().to_be_bytes(), &payload].concat()
}

/// An answer of these events, and a clean end.
fn events(events: impl IntoIterator<Item = Value>) -> Fault {
    let frames = events.into_iter().map(|event| frame(0, &json!({ "event": event })));
    let body: Vec<u8> = frames.chain([frame(2, &json!({}))]).flatten().collect();
    Fault::status(200).header("content-type", "application/connect+json").body(body)
}

fn started() -> Value {
    json!({ "start": { "pid": 3_999_999 } })
}

fn data(stream: &str, bytes: &[u8]) -> Value {
    json!({ "data": { stream: BASE64_STANDARD.encode(bytes) } })
}

async fn try_run(sandbox: &E2bSandbox, command: Command) -> Result<Output, Failure> {
    timeout(MAX_WAIT, sandbox.commands().run(&command)).await.expect("the command hung")
}

async fn sh(sandbox: &E2bSandbox, script: &str) -> String {
    let output = try_run(sandbox, Command::shell(script)).await.unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn next(process: &Process) -> ProcessEvent {
    timeout(MAX_WAIT, process.read(1 << 16)).await.expect("nothing came").unwrap()
}

async fn expect(process: &Process, wanted: &[u8]) {
    let mut seen = Vec::new();
    while !seen.ends_with(wanted) {
        match next(process).await {
            ProcessEvent::Stdout(chunk) => seen.extend(chunk),
            other => panic!("after {:?} came {other:?}", String::from_utf8_lossy(&seen)),
        }
    }
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(MAX_WAIT, polling).await.expect("it never happened");
}

/// Starts a process as E2B's own SDK does, with no wrapper, and returns how it is listed.
async fn start_foreign(rig: &Rig, sandbox: &E2bSandbox, request: Value) -> ProcessInfo {
    sh(sandbox, "true").await;
    let headers = rig.standin.requests().pop().unwrap().headers;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let url = format!("{}{START}", rig.standin.env()["E2B_SANDBOX_URL"]);
    let mut post = client.build().unwrap().post(url);
    for name in ["content-type", "e2b-sandbox-id", "e2b-sandbox-port", "x-access-token"] {
        post = post.header(name, &headers[name]);
    }
    post.body(frame(0, &request)).send().await.unwrap().chunk().await.unwrap();
    sandbox.commands().list().await.unwrap().pop().unwrap()
}

#[tokio::test]
async fn a_plain_command_is_one_request() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    rig.standin.take_requests();
    let command = Command::shell("sleep 900 & echo up").timeout(Duration::from_mins(9));
    assert_eq!(try_run(&sandbox, command).await.unwrap().stdout, b"up\n");

    let requests = rig.standin.requests();
    assert_eq!(requests.iter().map(|request| &*request.path).collect::<Vec<_>>(), [START]);
    assert!(!requests[0].headers.contains_key("connect-timeout-ms"));
}

#[tokio::test]
async fn a_background_child_can_go_on_writing_and_is_not_listed() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    sh(&sandbox, &format!("({AWAIT_GO}; seq 99999 && seq 99999 >&2 && touch done; sleep 900) &"))
        .await;
    sh(&sandbox, "touch go; until [ -e done ]; do sleep 0.05; done").await;
    assert_eq!(sandbox.commands().list().await.unwrap(), []);

    let chatty = try_run(&sandbox, Command::shell("yes & sleep 0.1; exit 3")).await;
    assert_eq!(chatty.unwrap().status, exit(3));
}

#[tokio::test]
async fn a_job_that_keeps_the_terminal_does_not_delay_its_end() {
    let rig = Rig::new();
    let script = "set -m; trap '' HUP; sleep 900 & printf '%s' $TERM:$LANG; exit 130";
    let command = Command::shell(script).terminal(Terminal::new(24, 80));
    let output = try_run(&rig.sandbox().await, command).await.unwrap();
    assert_eq!((output.status, &*output.stdout), (exit(130), &b"xterm-256color:C.UTF-8"[..]));
}

#[tokio::test]
async fn an_interactive_shell_has_job_control() {
    let rig = Rig::new();
    let shell = Command::new(["bash", "--norc", "-i"]).env("PS1", "<$?>");
    let shell = shell.terminal(Terminal::new(24, 80));
    let process = rig.sandbox().await.commands().spawn(&shell).await.unwrap();
    expect(&process, b"<0>").await;
    for (key, prompt) in [("\x03", b"<130>"), ("\x1a", b"<148>")] {
        process.write("sh -c 'printf %s u p; exec sleep 900'\r").await.unwrap();
        expect(&process, b"up").await;
        process.write(key).await.unwrap();
        expect(&process, prompt).await;
    }
    process.signal(Signal::Kill).await.unwrap();
    assert_eq!(process.wait().await.unwrap(), killed(9));
}

#[tokio::test]
async fn variables_reach_the_command_but_not_the_wrapper_or_any_argument() {
    let rig = Rig::new();
    let spec = SandboxSpec::default().env("PATH", "/nowhere").env("BASH_ENV", "/tmp/noisy");
    let spec = spec.env("SHELLOPTS", "errexit:xtrace").env("status", "kept");
    let sandbox = rig.e2b.create_sandbox(&spec).await.unwrap();
    let write = Command::new(["/bin/sh", "-c", "echo 'echo noise' > /tmp/noisy"]);
    try_run(&sandbox, write).await.unwrap();

    let command = Command::new(["/usr/bin/env"]).env("LD_PRELOAD", "/absent.so");
    let output = try_run(&sandbox, command.env("a.b", "s3cret ${HOME} '")).await.unwrap();
    assert_eq!(output.status, exit(0));
    let printed = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<_> = printed.lines().collect();
    for line in ["PATH=/nowhere", "status=kept", "a.b=s3cret ${HOME} '"] {
        assert!(lines.contains(&line), "{printed}");
    }
    assert!(!printed.contains("SANDPLUG") && !lines.contains(&"noise"), "{printed}");
    // The loader complains once for each program that it reaches.
    assert_eq!(String::from_utf8(output.stderr).unwrap().lines().count(), 1);

    let start = rig.standin.requests().pop().unwrap();
    let start: Value = serde_json::from_slice(&start.body[5..]).unwrap();
    assert!(!start["process"]["args"].to_string().contains("s3cret"));
}

#[tokio::test]
async fn the_most_variables_fit_and_more_are_refused() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let mut most = Command::shell("echo ${#V0} $V2047");
    most.env.extend((0..2048).map(|n| (format!("V{n}"), n.to_string())));
    let most = most.env("V0", "x".repeat(131_054));
    assert_eq!(try_run(&sandbox, most.clone()).await.unwrap().stdout, b"131054 2047\n");
    for command in [most.clone().env("MORE", ""), most.env("V0", "x".repeat(131_055))] {
        assert_eq!(try_run(&sandbox, command).await.unwrap_err().code(), "env.invalid");
    }
}

#[tokio::test]
async fn a_programs_name_is_never_an_option_or_a_variable() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    sh(&sandbox, "for f in a=b -i; do echo 'echo ran' > ./$f; chmod +x ./$f; done").await;
    for name in ["a=b", "-i"] {
        let output = try_run(&sandbox, Command::new([name]).env("PATH", "/home/user")).await;
        assert_eq!(output.unwrap().stdout, b"ran\n", "{name}");
    }
    assert_eq!(try_run(&sandbox, Command::new(["-"])).await.unwrap().status, exit(127));
}

#[tokio::test]
async fn the_end_is_true_whether_or_not_its_notice_arrives() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let timed_out = ExitStatus { timed_out: true, ..killed(9) };
    for (script, status) in [
        ("true", exit(0)),
        ("exit 137", exit(137)),
        ("exit 142", exit(142)),
        ("kill -KILL $$", killed(9)),
        ("kill -INT $$", killed(2)),
        ("kill 0", killed(15)),
        ("exec sh -c 'kill -QUIT $$'", killed(3)),
        ("sleep 900", timed_out),
    ] {
        let limit = Duration::from_secs(if status.timed_out { 1 } else { 900 });
        let command = Command::shell(script).timeout(limit);
        assert_eq!(try_run(&sandbox, command.clone()).await.unwrap().status, status, "{script}");

        inject(&rig, START, Fault::End { after_frames: 1 });
        let output = try_run(&sandbox, command).await.unwrap();
        assert_eq!((output.status, output.interrupted), (status, true), "{script}");
        assert!(output.stdout.is_empty() && output.stderr.is_empty(), "{script}: {output:?}");
    }
}

#[tokio::test]
async fn a_later_handle_learns_of_a_timeout_though_a_child_escaped() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let command = Command::shell("setsid -f sleep 900; sleep 900").timeout(Duration::from_secs(5));
    let id = sandbox.commands().spawn(&command).await.unwrap().id().to_owned();

    let other = rig.e2b.connect(sandbox.id(), None).await.unwrap();
    let output = other.commands().attach(&id, 1024).await.unwrap().finish().await.unwrap();
    assert!(output.status.timed_out && output.stdout.is_empty() && output.stderr.is_empty());
}

#[tokio::test]
async fn an_end_that_nobody_saw_does_not_hang_a_later_handle() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let command = Command::shell(format!("{AWAIT_GO}; sleep 900 & echo $! > child"));
    let id = sandbox.commands().spawn(&command).await.unwrap().id().to_owned();
    sh(&sandbox, "touch go").await;
    eventually(async || sandbox.commands().list().await.unwrap().is_empty()).await;

    let process = sandbox.commands().attach(&id, 1024).await.unwrap();
    let failure = timeout(MAX_WAIT, process.wait()).await.unwrap().unwrap_err();
    assert_eq!(failure.code(), "process.connection-lost");

    process.signal(Signal::Kill).await.unwrap();
    sh(&sandbox, "while grep -qs '(sleep) S' /proc/$(cat child)/stat; do sleep 0.05; done").await;
}

#[tokio::test]
async fn a_broken_stream_is_reattached_and_the_command_runs_once() {
    let rig = Rig::with(StandIn::builder(), |client| client.keepalive(Duration::from_secs(1)));
    let sandbox = rig.sandbox().await;
    let after_frames = 2;
    for fault in
        [Fault::Cut { after_frames }, Fault::End { after_frames }, Fault::Stall { after_frames }]
    {
        inject(&rig, START, fault);
        inject(&rig, CONNECT, Fault::status(502));
        let command = Command::shell("printf x >> runs; read word; printf $word; exit 4");
        let process = sandbox.commands().spawn(&command.stdin(Stdin::Open)).await.unwrap();
        assert_eq!(next(&process).await, ProcessEvent::Interrupted);
        process.write("after\n").await.unwrap();
        let output = process.finish().await.unwrap();
        assert_eq!((output.status, &*output.stdout), (exit(4), &b"after"[..]));
    }
    assert_eq!(sh(&sandbox, "cat runs").await, "xxx");
}

#[tokio::test]
async fn a_stalled_stream_fails_after_the_timeout_with_the_output_so_far() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    // The start, the wrapper's first notice, and `a`.
    inject(&rig, START, Fault::Stall { after_frames: 3 });
    let command = Command::shell("printf $(head -c 1); sleep 900");
    let command = command.stdin(Stdin::Bytes("a".into())).timeout(Duration::from_secs(3));
    let failure = try_run(&sandbox, command).await.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Timeout, "{failure}");
    assert_eq!(failure.partial_output().unwrap().stdout, b"a");
}

#[tokio::test]
async fn a_stream_with_no_end_is_a_lost_connection() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    // envd has forgotten the process; then no stream lasts; then none opens.
    for (fault, tries) in [(None, 1), (Some(events([started()])), 4), (Some(Fault::status(502)), 4)]
    {
        rig.standin.clear_faults();
        rig.standin.take_requests();
        inject(&rig, START, events([started(), data("stdout", b"a")]));
        if let Some(fault) = fault {
            rig.standin.inject(Rule::on("POST", CONNECT).always(), fault);
        }
        let failure = try_run(&sandbox, Command::new(["true"])).await.unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Unavailable);
        assert_eq!(failure.code(), "process.connection-lost");
        assert_eq!(failure.partial_output().unwrap().stdout, b"a");
        assert_eq!(count(&rig, CONNECT), tries);
    }
}

#[tokio::test]
async fn a_start_or_an_input_whose_answer_is_lost_is_not_sent_again() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    inject(&rig, START, Fault::DropAnswer);
    let failure = try_run(&sandbox, Command::new(["true"])).await.unwrap_err();
    assert_eq!((failure.kind(), count(&rig, START)), (FailureKind::Unavailable, 1));

    let cat = Command::new(["cat"]).stdin(Stdin::Open);
    let process = sandbox.commands().spawn(&cat).await.unwrap();
    inject(&rig, SEND_INPUT, Fault::DropAnswer);
    assert_eq!(process.write("once").await.unwrap_err().kind(), FailureKind::Unavailable);
    process.close_stdin().await.unwrap();
    assert_eq!(process.finish().await.unwrap().stdout, b"once");
}

#[tokio::test]
async fn unknown_events_are_skipped_and_an_empty_end_is_no_success() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let novel = [json!({ "novel": [1] }), json!({ "data": { "novel": "YQ==" } }), json!({})];
    for (end, status) in
        [(json!({ "exited": true, "novel": 1 }), exit(0)), (json!({}), ExitStatus::default())]
    {
        let rest = [data("stdout", b"a"), json!({ "keepalive": {} }), json!({ "end": end })];
        inject(&rig, START, events([started()].into_iter().chain(novel.clone()).chain(rest)));
        let output = try_run(&sandbox, Command::new(["true"])).await.unwrap();
        assert_eq!((output.status, &*output.stdout), (status, &b"a"[..]));
    }
}

#[tokio::test]
async fn a_notice_is_found_wherever_it_is_split() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let notice = |word: &str| [b"\xf8", TOKEN.as_bytes(), word.as_bytes()].concat();
    let own = [b"a\xf8\xf8012", &*notice("exit;"), &notice("exit0 with no end"), b"\xf8"].concat();
    let stream = [notice("ready;"), own.clone(), notice("exit137;"), b"late".into()].concat();
    let args = ["sandplug-wrapper-1", "run", TOKEN, "terminal", "", "--", "true"];
    let listing = json!({ "processes": [{ "pid": 3_999_999, "config": { "args": args } }] });

    for size in 1..=stream.len() {
        inject(&rig, LIST, Fault::status(200).body(listing.to_string()));
        let chunks = stream.chunks(size).map(|chunk| data("pty", chunk));
        inject(&rig, CONNECT, events([started()].into_iter().chain(chunks)));
        let process = sandbox.commands().attach("3999999", 1024).await.unwrap();
        let output = process.finish().await.unwrap();
        assert_eq!((output.status, &output.stdout), (exit(137), &own), "chunks of {size}");
    }
}

#[tokio::test]
async fn frames_may_be_split_anywhere() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let numbers = sh(&sandbox, "seq 3000").await.into_bytes();
    for seed in 0..4 {
        inject(&rig, START, Fault::Split { seed });
        let command = Command::shell("sleep 900 & seq 3000; seq 3000 >&2; exit 9");
        let output = try_run(&sandbox, command).await.unwrap();
        assert_eq!((output.status, output.interrupted), (exit(9), false));
        assert!(output.stdout == numbers && output.stderr == numbers);
    }
}

#[tokio::test]
async fn output_that_starts_like_a_notice_arrives_without_more() {
    let rig = Rig::new();
    let cat = Command::new(["cat"]).stdin(Stdin::Open);
    let process = rig.sandbox().await.commands().spawn(&cat).await.unwrap();
    for _ in 0..2 {
        process.write(&b"a\xf8"[..]).await.unwrap();
        expect(&process, b"a\xf8").await;
    }
    process.close_stdin().await.unwrap();
    assert_eq!(next(&process).await, ProcessEvent::Exited(exit(0)));
}

#[tokio::test]
async fn a_signal_straight_after_the_start_is_not_missed() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    for signal in [Signal::Kill, Signal::Terminate, Signal::Interrupt, Signal::Quit] {
        let command = Command::new(["sleep", "900"]).timeout(Duration::from_mins(1));
        let process = sandbox.commands().spawn(&command).await.unwrap();
        process.signal(signal).await.unwrap();
        assert_eq!(process.wait().await.unwrap(), killed(signal as i32));
    }
}

#[tokio::test]
async fn a_detach_closes_its_stream() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let process = sandbox.commands().spawn(&Command::new(["sleep", "900"])).await.unwrap();
    assert_eq!(rig.standin.open_streams(), 1);
    process.detach();
    eventually(async || rig.standin.open_streams() == 0).await;
}

#[tokio::test]
async fn another_clients_command_is_listed_attached_to_and_killed_with_its_children() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let script = "read word; sleep 900 & printf $word; wait";
    let request = json!({ "process": { "cmd": "/bin/bash", "args": ["-c", script] } });
    let listed = start_foreign(&rig, &sandbox, request).await;
    assert_eq!((listed.argv.join(" "), listed.terminal), (format!("/bin/bash -c {script}"), false));

    let process = sandbox.commands().attach(&listed.id, 1024).await.unwrap();
    process.write("hello\n").await.unwrap();
    expect(&process, b"hello").await;
    sandbox.commands().kill(&listed.id).await.unwrap();
    // envd reports the end only once the child has gone too.
    assert_eq!(next(&process).await, ProcessEvent::Exited(killed(9)));
}

#[tokio::test]
async fn another_clients_terminal_is_known_as_one() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let size = json!({ "rows": 24, "cols": 80 });
    let request = json!({ "process": { "cmd": "cat" }, "pty": { "size": size } });
    let listed = start_foreign(&rig, &sandbox, request).await;
    let process = sandbox.commands().attach(&listed.id, 1024).await.unwrap();
    assert!(listed.terminal && process.is_terminal());
    process.write("\x04").await.unwrap();
    assert_eq!(process.wait().await.unwrap(), exit(0));
}

#[tokio::test]
async fn an_old_envd_gives_an_empty_stdin_and_refuses_to_close_one() {
    let rig = Rig::with(StandIn::builder().envd_version("0.2.9"), |client| client);
    let sandbox = rig.sandbox().await;
    assert_eq!(sh(&sandbox, "wc -c").await, "0\n");

    let fed = Command::shell("touch ran").stdin(Stdin::Bytes("x".into()));
    assert_eq!(try_run(&sandbox, fed).await.unwrap_err().code(), "envd.too-old");
    sh(&sandbox, "test ! -e ran").await;

    let cat = Command::new(["cat"]).stdin(Stdin::Open);
    let process = sandbox.commands().spawn(&cat).await.unwrap();
    assert_eq!(process.close_stdin().await.unwrap_err().kind(), FailureKind::Unsupported);
}
