use std::io::Read;

use sandplug_standin::e2b::StandIn;
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::json;

use crate::wire::{Headers, Response, Rig, eventually, shell};

/// Answers with the request's host, path and body, or upgrades to an echo.
const SERVER: &str = r#"
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.0 202 Accepted\r\nx-own: yes\r\n\r\n")
        self.wfile.write(f"{self.headers['host']} {self.path} ".encode() + body)

    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n")
        while chunk := self.rfile.read1():
            self.wfile.write(chunk)

server = ThreadingHTTPServer(("127.0.0.1", 8000), Echo)
print("ready", flush=True)
server.serve_forever()
"#;

fn serve(rig: &Rig) {
    let mut stream = rig.start(&json!({ "process": { "cmd": "python3", "args": ["-c", SERVER] } }));
    stream.started();
    assert!(stream.frame()["event"]["data"]["stdout"].is_string());
}

fn request(rig: &Rig, line: &str, more: Headers, body: &[u8]) -> Response {
    rig.envd(line, &[more, &[("e2b-sandbox-port", "8000")]].concat(), body)
}

#[test]
fn a_private_port_needs_its_token_and_envd_does_not() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let rig = Rig::new();
    let network = json!({ "allowPublicTraffic": false, "maskRequestHost": "localhost:${PORT}" });
    let created = rig.try_create(&json!({ "network": network })).json();
    let rig = rig.adopt(&created);
    let post =
        |token| request(&rig, "POST /a%20b?c", &[("e2b-traffic-access-token", token)], b"hi");
    let token = created["trafficAccessToken"].as_str().unwrap();
    assert_eq!(post(token).json()["message"], "The sandbox is running but port is not open");

    serve(&rig);
    assert_eq!([post("wrong").status, request(&rig, "POST /", &[], b"").status], [403, 403]);
    let mut answer = post(token);
    assert_eq!((answer.status, answer.header("x-own")), (202, Some("yes")));
    assert_eq!(answer.text(), "localhost:8000 /a%20b?c hi");
    assert_eq!(rig.envd("POST /init", &[], b"").json()["sandboxId"], rig.id);
}

#[test]
fn a_pause_cuts_an_upgraded_connection_and_a_request_wakes_the_server() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let rig = Rig::new().create(&json!({ "autoPause": true, "autoResume": { "enabled": true } }));
    serve(&rig);
    let mut socket = request(&rig, "GET /", &[("connection", "upgrade"), ("upgrade", "echo")], b"");
    let mut echo = [0; 4];
    socket.say(b"ping");
    socket.read_exact(&mut echo).unwrap();
    assert_eq!((socket.status, &echo), (101, b"ping"));

    assert_eq!(rig.pause(&json!({})), 204);
    assert_eq!(socket.rest().unwrap(), b"");
    let expected = format!("8000-{}.sbx.invalid / up", rig.id);
    assert_eq!(request(&rig, "POST /", &[], b"up").text(), expected);
}

#[test]
fn one_connection_too_many_is_429() {
    let rig = Rig::with(StandIn::builder().max_connections(1));
    let mut stream = rig.start(&shell("sleep 600"));
    stream.started();
    assert_eq!(rig.health(), 429);
    drop(stream);
    eventually(|| rig.health() == 204);
}
