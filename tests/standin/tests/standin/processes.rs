use sandplug_standin::e2b::StandIn;
use serde_json::{Value, json};

use crate::wire::{JSON, Rig, data, envelope, eventually, shell};

const START: &str = "process.Process/Start";
const ROOT: (&str, &str) = ("authorization", "Basic cm9vdDo=");

fn line_for(process: &Value) -> Value {
    json!({ "process": process, "input": { "stdin": "aGkK" } })
}

#[test]
fn end_events_leave_out_zeros_and_never_say_137() {
    let rig = Rig::new();
    let end = |request| rig.start(&request).finish().1;
    assert_eq!(end(shell("true")), json!({ "exited": true, "status": "exit status 0" }));
    let text = "exit status 3";
    let failed = json!({ "exitCode": 3, "exited": true, "status": text, "error": text });
    assert_eq!(end(shell("exit 3")), failed);
    let killed = json!({ "exitCode": -1, "status": "signal: killed", "error": "signal: killed" });
    assert_eq!(end(shell("kill -9 $$")), killed);
    assert_eq!(end(json!({ "process": { "cmd": "missing" } }))["exitCode"], 127);
    let lost = rig.start(&json!({ "process": { "cmd": "true", "cwd": "/missing" } })).frame();
    assert_eq!(lost["error"]["code"], "invalid_argument");
    assert_eq!(rig.process("List", &json!({})), json!({}));
}

#[test]
fn piped_commands_share_envds_group_and_a_terminal_has_a_session() {
    let rig = Rig::new();
    let script = "read -ra s </proc/$$/stat; echo $$ ${s[4]} ${s[5]} $PPID";
    let numbers = |request: Value| {
        let mut stream = rig.start(&request);
        let pid = stream.started()["pid"].to_string();
        let seen: Vec<_> = stream.finish().0.split_whitespace().map(String::from).collect();
        assert_eq!(seen[0], pid);
        seen
    };
    let piped = numbers(shell(script));
    assert_eq!([&piped[1], &piped[2]], [&piped[3]; 2]);
    let mut request = shell(&format!("{script}; stty size </dev/tty"));
    request["pty"] = json!({ "size": { "rows": 11, "cols": 22 } });
    let terminal = numbers(request);
    assert_eq!([&terminal[1], &terminal[2]], [&terminal[0]; 2]);
    assert_eq!(terminal[4..], ["11", "22"]);

    rig.run("kill 0");
    let masks = rig.run("exec grep -E 'Sig(Ign|Blk)' /proc/self/status");
    assert_eq!(masks.matches("0000000000000000").count(), 2, "{masks}");
    assert_eq!(rig.stream(START, &[ROOT], &shell("id -u; pwd")).finish().0, "0\n/root\n");
}

#[test]
fn a_signal_reaches_one_pid_and_the_end_waits_for_the_pipes() {
    let rig = Rig::new();
    let script = "mkfifo go; (echo ready; read <go; echo survived) & wait";
    let mut stream = rig.start(&shell(script));
    let process = stream.started();
    assert_eq!(data(&stream.frame()), "ready\n");
    rig.process("SendSignal", &json!({ "process": process, "signal": "SIGNAL_SIGTERM" }));
    eventually(|| rig.run(&format!("cat /proc/{}/stat", process["pid"])).contains(") Z "));
    assert_eq!(rig.process("List", &json!({}))["processes"][0]["pid"], process["pid"]);
    rig.run("echo >go");
    let (output, end) = stream.finish();
    assert_eq!((&*output, &end["status"]), ("survived\n", &json!("signal: terminated")));
}

#[test]
fn a_deadline_kills_on_start_but_not_on_connect() {
    let (rig, soon) = (Rig::new(), [("connect-timeout-ms", "1000")]);
    let mut doomed = rig.stream(START, &soon, &shell("exec sleep 600"));
    doomed.started();
    assert_eq!(doomed.frame()["error"]["code"], "deadline_exceeded");
    eventually(|| rig.process("List", &json!({})) == json!({}));

    let process = rig.start(&shell("exec sleep 600")).started();
    let mut watcher = rig.stream("process.Process/Connect", &soon, &json!({ "process": process }));
    while watcher.frame()["error"]["code"] != "deadline_exceeded" {}
    assert_eq!(rig.process("List", &json!({}))["processes"][0]["pid"], process["pid"]);
}

#[test]
fn output_with_nobody_attached_is_lost_and_the_end_is_kept() {
    let rig = Rig::new();
    let process = rig.start(&shell("read; head -c 9000000 /dev/zero; exit 4")).started();
    assert_eq!(rig.process("SendInput", &line_for(&process)), json!({}));
    eventually(|| rig.process("List", &json!({})) == json!({}));
    let (output, end) = rig.connect(&process).finish();
    assert_eq!((&*output, &end["exitCode"]), ("", &json!(4)));
    assert_eq!(rig.process("SendInput", &line_for(&process))["code"], "not_found");
    assert_eq!(rig.connect(&json!({ "pid": 99_999 })).frame()["error"]["code"], "not_found");
}

#[test]
fn a_stalled_reader_holds_up_the_process_and_the_other_readers() {
    let rig = Rig::new();
    let mut stalled = rig.start(&shell("read; head -c 40000000 /dev/zero"));
    let process = stalled.started();
    let often = [("keepalive-ping-interval", "1")];
    let mut eager = rig.stream("process.Process/Connect", &often, &json!({ "process": process }));
    eager.started();
    rig.process("SendInput", &line_for(&process));
    let mut frames = 0;
    loop {
        let frame = eager.frame();
        assert!(frame["event"].get("end").is_none());
        match data(&frame).len() {
            0 if frames > 0 => break,
            length => assert!(length <= 32 << 10),
        }
        frames += usize::from(frame["event"].get("data").is_some());
    }
    drop((stalled, eager));
    eventually(|| rig.process("List", &json!({})) == json!({}));
}

#[test]
fn stdin_is_open_unless_it_is_refused() {
    let rig = Rig::new();
    let mut stream = rig.start(&shell("cat"));
    let process = stream.started();
    let typed = json!({ "process": process, "input": { "pty": "aGkK" } });
    assert_eq!(rig.process("SendInput", &typed)["code"], "internal");
    let frames =
        [json!({ "start": { "process": process } }), json!({ "data": line_for(&process) })];
    let headers = [("content-type", "application/connect+json")];
    let body = frames.map(|frame| envelope(&frame)).concat();
    assert_eq!(rig.envd("POST /process.Process/StreamInput", &headers, &body).frame(), json!({}));
    rig.process("CloseStdin", &json!({ "process": process }));
    assert_eq!(stream.finish().0, "hi\n");

    let closed = json!({ "process": { "cmd": "sleep", "args": ["600"] }, "stdin": false });
    assert_eq!(
        rig.process("SendInput", &line_for(&rig.start(&closed).started()))["code"],
        "internal"
    );
}

#[test]
fn an_old_envd_needs_a_user_and_cannot_close_stdin() {
    let rig = Rig::with(StandIn::builder().envd_version("0.2.9"));
    let request = json!({ "process": { "cmd": "cat" }, "stdin": false });
    assert_eq!(rig.start(&request).frame()["error"]["code"], "unauthenticated");
    let process = rig.stream(START, &[ROOT], &request).started();
    assert_eq!(rig.process("SendInput", &line_for(&process)), json!({}));
    assert_eq!(rig.envd("POST /process.Process/CloseStdin", &[JSON], b"{}").status, 404);
}

#[test]
fn five_hundred_commands_run_at_once() {
    let rig = Rig::new();
    let mut streams: Vec<_> = (0..500).map(|_| rig.start(&shell("head -n1 | cat"))).collect();
    assert_eq!(rig.standin.open_streams(), 500);
    for stream in &mut streams {
        rig.process("SendInput", &line_for(&stream.started()));
        assert_eq!(stream.finish().0, "hi\n");
    }
    eventually(|| rig.standin.open_streams() == 0);
}
