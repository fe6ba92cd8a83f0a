//! What a plain connection reaches, and what it does not.

use std::time::Duration;

use sandplug_sandbox::{Command, Network, Provider, SandboxState, Stdin};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use super::{
    client::{HELLO, REFUSED, UNKNOWN, ask, assert_fails, assert_reaches},
    machine_allowing, named_hosts, rules,
    site::Site,
    take_counts,
};
use crate::fixture::{self, Machine, eventually};

#[tokio::test]
async fn a_granted_name_is_reached_and_its_neighbour_is_not_even_looked_up() {
    if !named_hosts::enter() {
        return;
    }
    let asked = named_hosts::serve_dns();
    let (granted, beside) = (Site::at("203.0.113.1:80").await, Site::at("203.0.113.2:80").await);
    let other_port = Site::at("203.0.113.1:81").await;
    let machine = machine_allowing(&["a.test:80", "missing.test"]).await;
    assert_reaches(&machine, "a.test:80").await;
    assert_reaches(&machine, "A.Test.:80").await;
    let answer =
        ask(&machine, "a.test:80", "GET http://b.test/hello HTTP/1.0\r\nHost: b.test").await;
    assert!(answer.starts_with("HTTP/1.0 404"), "{answer}");

    for name in ["b.test:80", "b.test:80", "secret.a.test:80", "missing.test:80"] {
        assert_fails(&machine, name, UNKNOWN).await;
    }
    for server in ["a.test:81", "203.0.113.1:80", "203.0.113.2:80", "198.18.0.1:80"] {
        assert_fails(&machine, server, REFUSED).await;
    }
    assert_eq!([&granted, &beside, &other_port].map(|site| site.connections()), [3, 0, 0]);
    let asked = asked.lock().unwrap().clone();
    assert!(asked.contains("missing") && !asked.contains("secret"), "{asked:?}");
    let counts = [
        "allowed a.test:80 x3",
        "refused 203.0.113.1:80 x1",
        "refused 203.0.113.2:80 x1",
        "refused a.test:81 x1",
        "refused b.test x2",
        "refused secret.a.test x1",
    ];
    assert_eq!(take_counts(&machine).await, counts);
    assert_eq!(take_counts(&machine).await, [""; 0]);
}

#[tokio::test]
async fn addresses_ranges_and_wildcards_work_and_a_closed_port_refuses() {
    if !named_hosts::enter() {
        return;
    }
    let _sites = (Site::at("203.0.113.1:80").await, Site::at("203.0.113.2:80").await);
    let machine =
        machine_allowing(&["*.a.test", "203.0.113.2/31", "six.test", "[2001:db8::1]:80"]).await;
    assert_reaches(&machine, "x.a.test:80").await;
    assert_reaches(&machine, "203.0.113.2:80").await;
    assert_fails(&machine, "a.test:80", UNKNOWN).await;
    assert_fails(&machine, "x.a.test:82", REFUSED).await;
    if machine.sh("cat /proc/net/if_inet6 2>/dev/null; true").await.contains("lo") {
        let _six = Site::at("[2001:db8::1]:80").await;
        assert_reaches(&machine, "six.test:80").await;
        assert_reaches(&machine, "[2001:db8::1]:80").await;
        assert_fails(&machine, "[2001:db8::2]:80", REFUSED).await;
    }
}

#[tokio::test]
async fn a_private_address_and_the_hosts_own_each_need_their_own_rule() {
    if !named_hosts::enter() {
        return;
    }
    for (name, address) in [("private.test:80", "10.0.0.1:80"), ("own.test:80", "198.51.100.1:80")]
    {
        let (site, machine) =
            (Site::at(address).await, machine_allowing(&["*", "0.0.0.0/0"]).await);
        assert_fails(&machine, name, REFUSED).await;
        assert_fails(&machine, address, REFUSED).await;
        assert_fails(&machine, &format!("[::ffff:{}", address.replace(':', "]:")), "connect").await;
        let denying = Network::parse(&[name, address], &[address]).unwrap();
        machine.egress().unwrap().set_rules(&denying).await.unwrap();
        assert_fails(&machine, name, REFUSED).await;
        assert_eq!(site.connections(), 0);
        assert_eq!(take_counts(&machine).await, [format!("refused {address} x4")]);

        machine.egress().unwrap().set_rules(&rules(&[name, address])).await.unwrap();
        assert_reaches(&machine, name).await;
        assert_reaches(&machine, address).await;
    }
}

#[tokio::test]
async fn udp_fails_at_once_even_to_a_granted_server() {
    if !named_hosts::enter() {
        return;
    }
    let asked = named_hosts::serve_dns();
    let machine = machine_allowing(&["*"]).await;
    for server in ["203.0.113.53/53", "a.test/443"] {
        machine.refuses(&format!("echo question > /dev/udp/{server}")).await;
    }
    assert_eq!(*asked.lock().unwrap(), "");
}

#[tokio::test]
async fn the_sandboxs_own_servers_neither_shadow_a_granted_one_nor_are_shadowed() {
    if !machine_has(PYTHON_PROBE) || !named_hosts::enter() {
        return;
    }
    let (named, granted) = (Site::at("203.0.113.1:8000").await, Site::start().await);
    let shadowed = Site::at("127.0.0.1:8000").await;
    let machine = machine_allowing(&["a.test", &granted.address]).await;
    machine.sh("printf inside > hello; python3 -m http.server 8000 &>/dev/null &").await;
    assert!(machine.ports().unwrap().wait(8000, Duration::from_mins(1)).await.unwrap());
    assert_eq!(machine.ports().unwrap().list().await.unwrap(), [8000]);

    assert!(ask(&machine, "localhost:8000", "GET /hello HTTP/1.0").await.ends_with("inside"));
    assert_reaches(&machine, "a.test:8000").await;
    assert_reaches(&machine, &granted.address).await;
    assert_eq!([&named, &shadowed].map(|site| site.connections()), [1, 0]);
}

#[tokio::test]
async fn only_a_granted_port_of_the_hosts_loopback_is_reached() {
    let (granted, other) = (Site::start().await, Site::start().await);
    let machine = machine_allowing(&[&granted.address]).await;
    assert_reaches(&machine, &granted.address).await;
    assert_fails(&machine, &other.address, REFUSED).await;
    assert_fails(&machine, "127.0.0.1:61080", REFUSED).await;
    assert_eq!((granted.connections(), other.connections()), (1, 0));
    assert_eq!(machine.sh("env | grep -i proxy; true").await, "");
}

#[tokio::test]
async fn a_change_of_rules_from_any_handle_resets_only_the_connections_that_it_refuses() {
    let (kept, lost) = (Site::start().await, Site::start().await);
    let machine = machine_allowing(&[&kept.address, &lost.address]).await;
    let script = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/{} 4<>/dev/tcp/127.0.0.1/{}; touch ready; read
        cat <&4; printf 'GET /hello HTTP/1.0\r\n\r\n' >&3; cat <&3",
        kept.port, lost.port
    );
    let waiting = Command::shell(script).stdin(Stdin::Open);
    let waiting = machine.processes().unwrap().spawn(&waiting).await.unwrap();
    eventually("both are open", async || machine.fs().stat(&fixture::path("ready")).await.is_ok())
        .await;

    let other = fixture::builder().build().unwrap().open(machine.id()).await.unwrap();
    other.egress().unwrap().set_rules(&rules(&[&kept.address])).await.unwrap();
    waiting.write("\n").await.unwrap();
    let output = waiting.finish().await.unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("Connection reset"));
    assert!(String::from_utf8(output.stdout).unwrap().ends_with(HELLO));
    assert_fails(&machine, &lost.address, REFUSED).await;
}

#[tokio::test]
async fn a_sandbox_with_no_network_has_no_carrier_and_still_tells_what_it_asked_for() {
    let (site, machine) = (Site::start().await, Machine::new().await);
    for _ in 0..2 {
        assert_fails(&machine, "wanted.invalid:443", UNKNOWN).await;
    }
    assert!(super::carrier::pid(&machine).is_none());
    assert_eq!(take_counts(&machine).await, ["refused wanted.invalid x2"]);

    // A second caller, who had a command running too, learns of it but does not count it again.
    let other = fixture::builder().build().unwrap().open(machine.id()).await.unwrap();
    let again = other.egress().unwrap().take_connections().await.unwrap();
    assert_eq!(
        again.iter().map(|it| (&*it.destination, it.count)).collect::<Vec<_>>(),
        [("wanted.invalid", 0)]
    );

    other.egress().unwrap().set_rules(&rules(&[&site.address])).await.unwrap();
    assert_reaches(&machine, &site.address).await;
    assert_eq!(machine.ports().unwrap().list().await.unwrap(), [0_u16; 0]);
}

#[tokio::test]
async fn egress_works_again_after_a_rest_and_no_count_is_lost() {
    let site = Site::start().await;
    let machine = machine_allowing(&["unused.invalid"]).await;
    let lifecycle = machine.lifecycle().unwrap();
    for state in [SandboxState::Stopped, SandboxState::Paused, SandboxState::Stopped] {
        let rest = if state == SandboxState::Paused { lifecycle.pause() } else { lifecycle.stop() };
        rest.await.unwrap();
        machine.egress().unwrap().set_rules(&rules(&[&site.address])).await.unwrap();
        assert_eq!(machine.info().await.unwrap().state, state);
        lifecycle.resume(Duration::from_mins(5)).await.unwrap();
        assert_reaches(&machine, &site.address).await;
    }
    assert_eq!(take_counts(&machine).await, [format!("allowed {} x3", site.address)]);
}
