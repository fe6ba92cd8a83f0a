//! Reaching a web server in a sandbox.

use std::time::Duration;

use sandplug_sandbox::{Command, FailureKind::Invalid, PortUrl, Process};

use crate::{
    machine::{MAX_WAIT, Machine, assert_fails, eventually, noise, web},
    trial::Trial,
};

pub(super) const PORT: u16 = 8123;
const PATH: &str = "/a%20b?c=d";
const CREATED: u16 = 201;

pub(super) async fn serve(machine: &Machine, port: u16) -> Process {
    let server = ["python3", "-c", include_str!("echo_server.py"), &port.to_string()];
    let server = machine.spawn(Command::new(server)).await;
    let listens = machine.ports().unwrap().wait(port, MAX_WAIT).await.unwrap();
    assert!(listens, "the server never listened; does the template have python3?");
    server
}

async fn url_of(machine: &Machine) -> PortUrl {
    machine.ports().unwrap().url(PORT).await.unwrap()
}

pub(super) async fn post(to: &PortUrl, body: &[u8]) -> (u16, Vec<u8>) {
    let mut request = web().post(format!("{}{PATH}", to.url)).body(body.to_vec());
    for (name, value) in &to.headers {
        request = request.header(name, value);
    }
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.bytes().await.unwrap().into())
}

pub(super) async fn assert_echoes(to: &PortUrl, body: &[u8]) {
    let (status, echo) = post(to, body).await;
    assert_eq!(status, CREATED, "{:.200}", String::from_utf8_lossy(&echo));
    assert!(echo == [PATH.as_bytes(), body].join(&b' '), "the echo differs");
}

pub(crate) async fn listening_ports_are_listed_and_awaited(trial: &Trial) {
    let machine = trial.machine().await;
    let ports = machine.ports().unwrap();
    assert_eq!(ports.list().await.unwrap(), [0_u16; 0]);
    assert!(!ports.wait(PORT, Duration::from_millis(50)).await.unwrap());
    assert_fails(ports.url(0).await, Invalid, "port.reserved");

    let first = serve(&machine, 10_000).await;
    serve(&machine, PORT).await;
    assert_eq!(ports.list().await.unwrap(), [PORT, 10_000]);
    machine.processes().unwrap().kill(first.id()).await.unwrap();
    eventually("one is left", async || ports.list().await.unwrap() == [PORT]).await;
}

pub(crate) async fn a_web_server_answers_at_its_url(trial: &Trial) {
    let machine = trial.machine().await;
    let url = url_of(&machine).await;
    assert!(!url.url.ends_with('/'), "{url:?}");
    let (status, _) = post(&url, b"early").await;
    assert!(status >= 500, "{status} from a port with no server");

    serve(&machine, PORT).await;
    assert_echoes(&url, &noise(300_000)).await;
    assert_echoes(&url_of(&trial.reopen(&machine).await).await, b"again").await;
}

pub(crate) async fn only_a_public_port_answers_without_its_token(trial: &Trial) {
    let public = trial.machine_with(|spec| spec.public_ports = true).await;
    let (private, neighbour) = (trial.machine().await, trial.machine().await);
    serve(&public, PORT).await;
    serve(&private, PORT).await;
    let (open, guarded) = (url_of(&public).await, url_of(&private).await);
    assert_echoes(&open, b"anyone").await;

    // Where sandboxes share an address, even a public port has headers, which only route.
    let routes = |(name, _): &(String, String)| open.headers.iter().any(|(open, _)| open == name);
    let routing: Vec<_> = guarded.headers.clone().into_iter().filter(routes).collect();
    let mut borrowed = url_of(&neighbour).await.headers;
    borrowed.retain(|header| !routes(header));
    borrowed.extend(routing.clone());
    for headers in [Vec::new(), routing, borrowed] {
        let (status, _) = post(&PortUrl::new(&guarded.url, headers), b"stranger").await;
        assert!((400..500).contains(&status), "{status} without the token");
    }
    assert_echoes(&guarded, b"owner").await;
    assert_eq!(private.sh("cat served").await, "x");
}

pub(crate) async fn a_url_answers_again_after_a_pause(trial: &Trial) {
    let machine = trial.machine().await;
    serve(&machine, PORT).await;
    let url = url_of(&machine).await;
    machine.pause().await;
    let (status, _) = post(&url, b"resting").await;
    assert!(status >= 400, "{status} from a paused sandbox");

    machine.resume().await;
    assert_echoes(&url, b"back").await;
    assert_eq!(machine.sh("cat served").await, "x");
}
