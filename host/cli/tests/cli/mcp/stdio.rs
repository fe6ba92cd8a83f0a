use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command},
};

use rustix::process::Signal;
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use super::{READY, TOOLBOX, assert_refuses_zeros, call, exec, hello, many_zeros, request, stdout};
use crate::user::{Ended, User, eventually, send};

pub(super) struct Server {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    notifications: Vec<Value>,
}

impl Server {
    fn spawn(user: &User, args: &[&str]) -> Self {
        let mut child = user.spawn(args);
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines, notifications: Vec::new() }
    }

    pub(super) fn greeted(user: &User, args: &[&str]) -> Self {
        let mut server = Self::spawn(user, args);
        assert_eq!(server.ask(&hello())["result"]["serverInfo"]["name"], "sandplug");
        server.tell(READY);
        server
    }

    fn tell(&self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Also proves that each line on the way is MCP.
    pub(super) fn ask(&mut self, line: &str) -> Value {
        self.tell(line);
        loop {
            let message: Value =
                serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            assert_eq!(message["jsonrpc"], "2.0");
            if message["method"].is_null() {
                return message;
            }
            self.notifications.push(message["params"].clone());
        }
    }

    pub(super) fn end(self) -> Ended {
        Ended::of(self.child)
    }
}

#[test]
fn mistakes_are_protocol_errors_and_cost_nothing() {
    let user = User::new();
    let mut server = Server::spawn(&user, &TOOLBOX);
    assert_eq!(server.ask(&request("no/such", &json!({})))["error"]["code"], -32601);
    assert!(server.ask(&hello())["result"].is_object());
    server.ask(&exec("echo kept > note"));

    assert_refuses_zeros(&server.ask(&many_zeros()));
    let half = server.ask(r#"{"params": {"command": "\ud83d"}, "id": 77}"#);
    assert_eq!((&half["id"], &half["error"]["code"]), (&json!(77), &json!(-32700)));
    for (line, code, words) in [
        ("{not json", -32700, ""),
        (&"[".repeat(100_000), -32600, "64 levels"),
        (r#"{"jsonrpc": "2.0", "id": 1}"#, -32600, ""),
        (&call("no_such", &json!({})), -32602, "no tool `no_such`"),
        (&call("exec", &json!([])), -32602, ""),
    ] {
        let error = &server.ask(line)["error"];
        assert_eq!(error["code"], code, "{line:.50}: {error}");
        assert!(error["message"].as_str().unwrap().contains(words), "{error}");
    }
    for (line, code) in [
        (call("read_file", &json!({ "path": "absent" })), "file.not-found: "),
        (call("exec", &json!({ "command": 7 })), "tool.input: "),
    ] {
        let failed = &server.ask(&line)["result"];
        assert_eq!(failed["isError"], true);
        assert!(failed["content"][0]["text"].as_str().unwrap().starts_with(code));
    }

    assert_eq!(stdout(&server.ask(&format!("\n{}\r", exec("cat note")))), "kept\n");
    server.end().ok();
    user.assert_nothing_is_left();
}

#[test]
fn the_handshake_does_not_wait_for_the_plugin() {
    let user = User::new();
    assert!(Command::new("mkfifo").arg(user.path("slow.wasm")).status().unwrap().success());
    let mut pipe = File::options().read(true).write(true).open(user.path("slow.wasm")).unwrap();
    let mut server = Server::greeted(&user, &["mcp", "slow.wasm", "--policy", "toolbox.toml"]);

    pipe.write_all(&fs::read(user.path("toolbox.wasm")).unwrap()).unwrap();
    drop(pipe);
    let listed = server.ask(&request("tools/list", &json!({})))["result"]["tools"].take();
    let inspected = user.run(&["inspect", "toolbox.wasm", "--json"]).json()["tools"].take();
    let (listed, inspected) = (listed.as_array().unwrap(), inspected.as_array().unwrap());
    assert_eq!(listed.len(), inspected.len());
    for (listed, own) in listed.iter().zip(inspected) {
        assert_eq!((&listed["name"], &listed["annotations"]), (&own["name"], &own["annotations"]));
        let tool: sandplug::Tool = serde_json::from_value(own.clone()).unwrap();
        assert_eq!(listed["inputSchema"], tool.portable_input_schema());
    }
    server.end().ok();
}

#[test]
fn what_a_plugin_prints_is_a_log_and_its_progress_always_rises() {
    let user = User::new();
    user.add_probe("");
    let mut server = Server::greeted(&user, &["mcp", "probe.wasm", "--policy", "probe.toml"]);
    let steps = ["print", "progress", "progress"].map(|step| json!({ "do": step, "text": "é" }));
    let params = json!({ "name": "steps", "arguments": { "steps": steps }, "_meta": { "progressToken": 5 } });

    server.ask(&request("tools/call", &params));
    let [printed, first, second] = &server.notifications[..] else {
        panic!("{:?}", server.notifications)
    };
    assert_eq!((&printed["data"], &printed["level"]), (&json!("é"), &json!("info")));
    assert_eq!((&first["progress"], &first["message"]), (&json!(1.0), &json!("é")));
    assert!(second["progress"].as_f64() > Some(1.0));

    server.ask(&request("logging/setLevel", &json!({ "level": "warning" })));
    server.ask(&call("steps", &json!({ "steps": steps })));
    assert_eq!(server.notifications.len(), 3);
    server.end().ok();
}

#[test]
fn an_image_is_content_of_its_own() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let user = User::new();
    let mut server = Server::greeted(&user, &TOOLBOX);
    let code = "class Dot:\n  def _repr_png_(self): return b'PNG'\nDot()";
    let result = &server.ask(&call("run_code", &json!({ "code": code })))["result"];
    assert_eq!(
        result["content"][1],
        json!({ "type": "image", "data": "UE5H", "mimeType": "image/png" })
    );
    assert!(result["content"][0]["text"].as_str().unwrap().contains(r#""image/png":"[image 1]""#));
    assert_eq!(result["structuredContent"]["results"][0]["image/png"], "UE5H");
    server.end().ok();
}

#[test]
fn the_end_of_stdin_or_a_signal_during_a_call_leaves_nothing() {
    for signal in [None, Some(Signal::TERM)] {
        let user = User::new();
        let server = Server::greeted(&user, &TOOLBOX);
        server.tell(&exec(&user.sleeper()));
        eventually(|| user.sleeper_runs());
        if let Some(signal) = signal {
            send(signal, &server.child);
        }
        assert_eq!(server.end().0.status.code(), Some(signal.map_or(0, |_| 143)));
        user.assert_nothing_is_left();
    }
}

#[test]
fn a_plugin_that_cannot_load_or_start_ends_the_server() {
    let user = User::new();
    user.write("text.wasm", "hello");
    for (args, words) in [
        (&["absent.wasm"][..], "cannot read absent.wasm"),
        (&["text.wasm"], "not WebAssembly"),
        (&["toolbox.wasm", "--dir=repo=absent"], "cannot use absent"),
    ] {
        let mut child = user.spawn(&[&["mcp", "--policy=toolbox.toml"], args].concat());
        let _open = child.stdin.take();
        Ended::of(child).assert_refused(2, &[words]);
    }
}

#[test]
fn calls_that_are_sent_together_run_in_their_order() {
    let user = User::new();
    let mut server = Server::greeted(&user, &TOOLBOX);
    let append = |n: u32| {
        exec(&format!("echo {n} >> log")).replacen(r#""id":1"#, &format!(r#""id":{n}"#), 1)
    };
    server.tell(&(1..=60).map(append).collect::<Vec<_>>().join("\n"));
    assert_eq!(server.lines.by_ref().take(60).count(), 60);
    assert_eq!(stdout(&server.ask(&exec("seq 60 | diff - log; wc -l < log"))), "60\n");
    server.end().ok();
}
