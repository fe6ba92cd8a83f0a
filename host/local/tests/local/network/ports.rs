//! Reaching a sandbox's servers from the host.

use std::time::Duration;

use sandplug_sandbox::{Command, Expiry, PortUrl, Provider, SandboxSpec, SandboxState};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::site::read_head;
use crate::fixture::{self, Machine, eventually};

const PORT: u16 = 8000;
const LIFETIME: Duration = Duration::from_mins(5);

/// Echoes the head of a request; or, after an upgrade or at `/stream`, each line as it comes.
const SERVER: &str = r#"
import socket, socketserver, sys
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).lower()
        if b"upgrade: websocket" in head and b"connection: upgrade" in head:
            start = b"101 -\r\nConnection: Upgrade\r\nUpgrade: websocket"
        elif b"/stream" in head:
            start = b"200 -\r\nTransfer-Encoding: chunked"
        else:
            return self.wfile.write(b"HTTP/1.0 200 -\r\n\r\n" + head)
        self.wfile.write(b"HTTP/1.1 " + start + b"\r\n\r\n")
        for line in self.rfile:
            self.wfile.write(line)
class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
Server((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"#;

async fn serve(machine: &Machine, address: &str, port: u16) -> PortUrl {
    let server = Command::new(["python3", "-Sc", SERVER, address, &port.to_string()]);
    machine.processes().unwrap().spawn(&server).await.unwrap();
    let ports = machine.ports().unwrap();
    assert!(ports.wait(port, Duration::from_mins(1)).await.unwrap(), "{address}");
    ports.url(port).await.unwrap()
}

/// Sends a head that starts with these lines, and reads the answer's.
async fn begin(url: &PortUrl, lines: &str) -> (String, BufReader<TcpStream>) {
    let address = url.url.strip_prefix("http://").unwrap();
    let mut stream = BufReader::new(TcpStream::connect(address).await.unwrap());
    let mut head = vec![lines.to_owned()];
    head.extend(url.headers.iter().map(|(name, value)| format!("{name}: {value}")));
    stream.write_all((head.join("\r\n") + "\r\n\r\n").as_bytes()).await.unwrap();
    (read_head(&mut stream).await.unwrap(), stream)
}

async fn get(url: &PortUrl) -> (u16, String) {
    let (head, mut stream) = begin(url, "GET /page HTTP/1.0").await;
    let mut body = String::new();
    stream.read_to_string(&mut body).await.unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body)
}

#[tokio::test]
async fn a_server_is_reached_at_any_address_and_never_sees_the_token() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let machine = Machine::new().await;
    let has_ipv6 = machine.sh("cat /proc/net/if_inet6 2>/dev/null; true").await.contains("lo");
    let addresses = ["127.0.0.1", "0.0.0.0", "::", "::1"];
    let mut ports = Vec::new();
    for (address, port) in addresses.into_iter().take(if has_ipv6 { 4 } else { 2 }).zip(PORT..) {
        let url = serve(&machine, address, port).await;
        assert_eq!(get(&url).await, (200, "get /page http/1.0\r\n".into()), "{address}");
        ports.push(port);
    }
    assert_eq!(machine.ports().unwrap().list().await.unwrap(), ports);
}

#[tokio::test]
async fn every_request_on_a_connection_needs_the_whole_token() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let machine = Machine::new().await;
    let url = serve(&machine, "127.0.0.1", PORT).await;
    let (name, token) = url.headers.first().unwrap();
    for wrong in ["", token.split_at(31).0, &format!("{token}0"), &"0".repeat(32)] {
        let (status, body) = get(&PortUrl::new(&url.url, vec![(name.clone(), wrong.into())])).await;
        assert!(status == 403 && !body.contains(token), "{status} {body}");
    }

    let (first, mut stream) = begin(&url, "HEAD / HTTP/1.1").await;
    stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let second = read_head(&mut stream).await.unwrap();
    assert!(first.starts_with("HTTP/1.1 200"), "{first}");
    assert!(second.starts_with("HTTP/1.1 403"), "{second}");
}

#[tokio::test]
async fn websockets_and_bodies_flow_both_ways_as_they_come() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let machine = Machine::new().await;
    let url = serve(&machine, "127.0.0.1", PORT).await;
    for (request, status) in [
        ("GET / HTTP/1.1\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket", "101"),
        ("POST /stream HTTP/1.1\r\nTransfer-Encoding: chunked", "200"),
    ] {
        let (head, mut stream) = begin(&url, request).await;
        assert_eq!(head.split(' ').nth(1), Some(status), "{head}");
        assert_eq!(head.to_lowercase().contains("upgrade: websocket"), status == "101", "{head}");
        for chunk in ["4\r\nping\r\n", "4\r\npong\r\n"] {
            stream.write_all(chunk.as_bytes()).await.unwrap();
            let mut echo = String::new();
            while echo.len() < chunk.len() && stream.read_line(&mut echo).await.unwrap() > 0 {}
            assert_eq!(echo, chunk);
        }
    }
}

#[test]
fn a_url_outlives_its_handle_and_its_runtime() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let machine = runtime().block_on(Machine::new());
    let url = runtime().block_on(async {
        let other = fixture::builder().build().unwrap().open(machine.id()).await.unwrap();
        other.ports().unwrap().url(PORT).await.unwrap()
    });
    runtime().block_on(async {
        assert_eq!(get(&url).await.0, 502);
        assert_eq!(serve(&machine, "127.0.0.1", PORT).await, url);
        assert_eq!(get(&url).await.0, 200);
    });
}

#[tokio::test]
async fn a_url_is_the_same_after_a_stop_and_its_connections_end_with_the_sandbox() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let machine = Machine::new().await;
    let url = serve(&machine, "127.0.0.1", PORT).await;
    machine.lifecycle().unwrap().stop().await.unwrap();
    let address = url.url.strip_prefix("http://").unwrap();
    eventually("it is closed", async || TcpStream::connect(address).await.is_err()).await;
    assert_eq!(machine.ports().unwrap().url(PORT).await.unwrap(), url);
    machine.lifecycle().unwrap().resume(LIFETIME).await.unwrap();
    assert_eq!(serve(&machine, "127.0.0.1", PORT).await, url);

    let (head, mut kept_alive) = begin(&url, "HEAD / HTTP/1.1").await;
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");
    machine.destroy().await.unwrap();
    let _ = kept_alive.write_all(b"GET / HTTP/1.1\r\n\r\n").await;
    let is_cut =
        async || !kept_alive.read_line(&mut String::new()).await.is_ok_and(|read| read > 0);
    eventually("the connection is cut", is_cut).await;
}

#[tokio::test]
async fn only_a_request_with_the_token_wakes_a_sandbox() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let mut spec = SandboxSpec::default();
    (spec.timers.on_timeout, spec.timers.wake_on_request) = (Some(Expiry::Pause), Some(true));
    let machine = Machine::with(&fixture::builder().build().unwrap(), &spec).await;
    let url = serve(&machine, "127.0.0.1", PORT).await;
    machine.lifecycle().unwrap().pause().await.unwrap();

    assert_eq!(get(&PortUrl::new(&url.url, Vec::new())).await.0, 403);
    assert_eq!(machine.info().await.unwrap().state, SandboxState::Paused);
    assert_eq!(get(&url).await.0, 200);
    assert_eq!(machine.info().await.unwrap().state, SandboxState::Running);
}

#[tokio::test]
async fn the_carriers_port_and_too_many_urls_are_refused() {
    let machine = Machine::new().await;
    let ports = machine.ports().unwrap();
    assert_eq!(ports.url(61080).await.unwrap_err().code(), "port.reserved");
    for port in (1..=64).chain([1]) {
        ports.url(port).await.unwrap();
    }
    assert_eq!(ports.url(65).await.unwrap_err().code(), "port.too-many");
}
