//! What the proxy lets out.

use std::time::Duration;

use sandplug_sandbox::{Command, Network, Provider, SandboxState};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use super::{
    client::{ASK, HELLO, ask, asking, assert_forbidden, connect, get, output_of},
    machine_allowing, rules,
    site::Site,
};
use crate::fixture::{self, Machine};

#[tokio::test]
async fn only_a_granted_address_is_reached_even_on_a_shared_connection() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let (granted, other) = (Site::start().await, Site::start().await);
    let machine = machine_allowing(&[&granted.address]).await;
    let (yes, no) = (&granted.address, &other.address);
    let answers = ask(&machine, &[&get(yes), &get(no), &get(yes), &connect(yes)]).await;
    let statuses: Vec<_> = answers.lines().map(|line| line.split_at(3).0).collect();
    assert_eq!(statuses, ["200", "403", "200", "200"], "{answers}");
    assert!(answers.ends_with(HELLO), "{answers}");

    assert_forbidden(&machine, no, &format!("add `{no}`")).await;
    machine.refuses(&format!("echo > /dev/tcp/127.0.0.1/{}", granted.port)).await;
    assert_eq!((granted.connections(), other.connections()), (3, 0));
}

#[tokio::test]
async fn a_name_and_its_private_address_each_need_a_rule() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let (name, address) = (format!("localhost:{}", site.port), site.address.as_str());
    let machine = machine_allowing(&[address]).await;
    let egress = machine.egress().unwrap();
    assert_forbidden(&machine, &name, &format!("add `{name}`")).await;

    egress.set_rules(&rules(&["*", "0.0.0.0/0", "localhost"])).await.unwrap();
    for host in [&name, address, &format!("[::ffff:127.0.0.1]:{}", site.port)] {
        assert_forbidden(&machine, host, &format!(":{}` to", site.port)).await;
    }
    for denied in ["localhost", "127.0.0.0/8"] {
        let network = Network::parse(&[&name, address], &[denied, "::1"]).unwrap();
        egress.set_rules(&network).await.unwrap();
        assert_forbidden(&machine, &name, "rules deny `").await;
    }
    assert_eq!(site.connections(), 0);

    egress.set_rules(&rules(&[&name, address])).await.unwrap();
    assert_eq!(ask(&machine, &[&get(&name), &connect(&name)]).await, format!("{HELLO}\n{HELLO}"));
}

#[tokio::test]
async fn a_server_is_asked_for_the_site_that_was_checked_and_learns_nothing_of_the_proxy() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let machine = machine_allowing(&[&site.address]).await;
    let headers = "Host: other.invalid\r\nProxy-Authorization: x\r\nX-Kept: yes";
    let request = format!("GET http://me@{}/hello?a=%20 HTTP/1.1\r\n{headers}", site.address);
    assert_eq!(ask(&machine, &[&request]).await, HELLO);

    let head = site.last_head();
    let mut lines: Vec<_> = head.trim().lines().collect();
    lines.sort_unstable();
    let host = format!("host: {}", site.address);
    assert_eq!(lines, ["get /hello?a=%20 http/1.1", &host, "x-kept: yes"]);
}

#[tokio::test]
async fn a_malformed_or_huge_request_goes_nowhere() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let (address, port) = (site.address.as_str(), site.port);
    let machine = machine_allowing(&[address]).await;
    let requests = [
        &format!("GET /hello HTTP/1.1\r\nHost: {address}"),
        &format!("GET https://{address}/hello HTTP/1.1"),
        &get(&format!("127.1:{port}")),
        &get(&format!("127.0.0.1:{}", u32::from(port) + 65536)),
        &connect("127.0.0.1"),
        "nonsense",
    ];
    let answers = ask(&machine, &requests).await;
    assert_eq!(answers.lines().filter(|line| line.starts_with("400")).count(), 6, "{answers}");

    let long = ASK.replace("request.encode()", r#"request.encode() + b"\r\nX: " + b"x" * 2**20"#);
    let output = machine.run(Command::new(["python3", "-Sc", &long, &get(address)])).await;
    // The connection may be reset before the answer is read.
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let signs = ["431", "ConnectionResetError", "BrokenPipeError"];
    assert!(signs.iter().any(|sign| said.contains(sign)), "{said}");
    assert_eq!(site.connections(), 0);
    assert_eq!(ask(&machine, &[&get(address)]).await, HELLO);
}

#[tokio::test]
async fn a_sandbox_without_egress_has_no_proxy_until_any_handle_grants_some() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let machine = Machine::new().await;
    let traces = "env | grep -i _proxy; tail -n +2 /proc/net/tcp";
    assert_eq!(machine.sh(traces).await, "");

    let other = fixture::builder().build().unwrap().open(machine.id()).await.unwrap();
    other.egress().unwrap().set_rules(&rules(&[&site.address])).await.unwrap();
    assert_eq!(ask(&machine, &[&get(&site.address)]).await, HELLO);
    assert_eq!(machine.ports().unwrap().list().await.unwrap(), [0_u16; 0]);

    // What is already running still knows where the proxy is.
    let proxy = machine.sh("printf $http_proxy").await;
    other.egress().unwrap().set_rules(&Network::default()).await.unwrap();
    let late = output_of(&machine, asking(&[&get(&site.address)]).env("http_proxy", proxy)).await;
    assert!(late.starts_with("403"), "{late}");
    assert_eq!(site.connections(), 1);
}

#[tokio::test]
async fn the_sandboxs_own_servers_stay_in_reach_beside_a_granted_one() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let (granted, shadowed) = (Site::start().await, Site::start().await);
    let machine = machine_allowing(&["unused.invalid"]).await;
    let port = shadowed.port;
    machine
        .sh(&format!("printf inside > hello; python3 -m http.server {port} &>/dev/null &"))
        .await;
    assert!(machine.ports().unwrap().wait(port, Duration::from_mins(1)).await.unwrap());
    let fetch = async |hosts: &[&str]| {
        let script = "import sys, urllib.request as web\n\
            for host in sys.argv[1:]: print(web.urlopen(f'http://{host}/hello').read().decode())";
        output_of(&machine, Command::new([&["python3", "-Sc", script], hosts].concat())).await
    };
    let own = [&format!("localhost:{port}"), shadowed.address.as_str()];
    assert_eq!(fetch(&own).await, "inside\ninside\n");

    machine.egress().unwrap().set_rules(&rules(&[&granted.address])).await.unwrap();
    let all = [&own[..], &[&granted.address]].concat();
    assert_eq!(fetch(&all).await, "inside\ninside\nfrom the host\n");
    assert_eq!(shadowed.connections(), 0);
}

#[tokio::test]
async fn egress_works_again_after_a_rest() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().await;
    let machine = machine_allowing(&["unused.invalid"]).await;
    let lifecycle = machine.lifecycle().unwrap();
    for state in [SandboxState::Stopped, SandboxState::Paused, SandboxState::Stopped] {
        let rest = if state == SandboxState::Paused { lifecycle.pause() } else { lifecycle.stop() };
        rest.await.unwrap();
        machine.egress().unwrap().set_rules(&rules(&[&site.address])).await.unwrap();
        assert_eq!(machine.info().await.unwrap().state, state);
        lifecycle.resume(Duration::from_mins(5)).await.unwrap();
        assert_eq!(ask(&machine, &[&get(&site.address)]).await, HELLO);
    }
}
