//! Egress and ports. Every server here is the tests' own, on loopback or in their own namespace.
//!
//! The rules themselves are code that `local` shares, and its tests go through them in full.

mod setup;

use sandplug_docker::DockerBuilder;
use sandplug_sandbox::{Expiry, FailureKind, Placeholder, ProcessEvent, SandboxState};
use sandplug_standin::{
    engine::Engine,
    network::{
        named_hosts,
        site::{Site, read_head},
    },
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    time::timeout,
};

use self::setup::{
    HELLO, MAX_WAIT, Setup, assert_gets, connecting, download, fetching, get, has_named_hosts,
    listen, output, rules, serve_web, sh, spawn, take_counts,
};
use crate::fixture::eventually;

#[tokio::test]
async fn names_and_addresses_are_reached_or_refused_by_the_rules_and_counted() {
    if !has_named_hosts() {
        return;
    }
    let asked = named_hosts::serve_dns();
    let (named, numbered) = (Site::at("203.0.113.1:80").await, Site::at("203.0.113.2:80").await);
    let (private, on_loopback) = (Site::at("10.0.0.1:80").await, Site::start().await);
    let allow = ["a.test", "203.0.113.2:80", "private.test"];
    let (_setup, sandbox) = Setup::allowing(&allow).await.unwrap();
    assert_gets(&sandbox, "a.test:80", HELLO).await;
    assert_gets(&sandbox, "203.0.113.2:80", HELLO).await;
    assert_gets(&sandbox, "secret.a.test:80", "Name or service not known").await;
    for server in ["a.test:81", "203.0.113.1:80", "private.test:80", &on_loopback.address] {
        assert_gets(&sandbox, server, "connect: Connection refused").await;
    }
    let said = sh(&sandbox, "echo question > /dev/udp/203.0.113.53/53").await;
    assert!(said.contains("not permitted"), "{said}");

    let sites = [&named, &numbered, &private, &on_loopback];
    assert_eq!(sites.map(|site| site.connections()), [1, 1, 0, 0]);
    assert_eq!(*asked.lock().unwrap(), "");
    let counts = [
        "allowed 203.0.113.2:80 x1",
        "allowed a.test:80 x1",
        "allowed a.test:81 x1",
        "refused 10.0.0.1:80 x1",
        "refused 203.0.113.1:80 x1",
        "refused secret.a.test x1",
    ];
    assert_eq!(take_counts(&sandbox).await, counts);
    assert_eq!(take_counts(&sandbox).await, [""; 0]);
}

#[tokio::test]
async fn a_sandbox_with_no_rules_has_no_carrier_and_still_tells_what_it_asked_for() {
    let Some((_setup, sandbox)) = Setup::allowing(&[]).await else { return };
    assert_gets(&sandbox, "a.test:80", "Name or service not known").await;
    // Only a carrier gives it a route.
    assert_gets(&sandbox, "203.0.113.1:80", "Network is unreachable").await;
    assert_eq!(take_counts(&sandbox).await, ["refused a.test x1"]);
}

#[tokio::test]
async fn another_hosts_rules_reset_only_the_connections_that_they_refuse() {
    let ((kept, kept_address), (cut, cut_address)) = (listen().await, listen().await);
    let Some((setup, sandbox)) = Setup::allowing(&[&kept_address, &cut_address]).await else {
        return;
    };
    let (kept_client, mut kept) = download(&sandbox, &kept).await;
    let (cut_client, mut cut) = download(&sandbox, &cut).await;

    drop(setup.other_host(&[&kept_address]).await);
    let _ = cut.write_all(b"too late").await;
    assert_eq!(output(cut_client).await, "cat: -: Connection reset by peer\n");
    assert_gets(&sandbox, &cut_address, "connect: Connection refused").await;
    kept.write_all(b"all of it").await.unwrap();
    drop(kept);
    assert_eq!(output(kept_client).await, "all of it");
}

#[tokio::test]
async fn it_fails_closed_with_no_host_and_another_takes_over_from_one_that_is_killed() {
    let (site, (server, address)) = (Site::start().await, listen().await);
    let Some((setup, first)) = Setup::allowing(&[&site.address]).await else { return };
    serve_web(&first).await;
    let url = first.ports().unwrap().url(8000).await.unwrap();
    assert_gets(&first, &site.address, HELLO).await;
    drop(first);
    assert!(setup.exec(&fetching(&site.address)).await.unwrap_err().contains("refused"));
    assert_eq!((site.connections(), get(&url, true).await), (1, String::new()));

    let carrying = setup.other_host(&[&site.address, &address]).await;
    let sandbox = setup.open().await;
    assert_eq!(take_counts(&sandbox).await, [format!("allowed {} x1", site.address)]);
    let (client, _server) = download(&sandbox, &server).await;
    drop(carrying);
    assert!(output(client).await.contains("reset by peer"));
    eventually("it is carried", async || setup.exec(&fetching(&site.address)).await.is_ok()).await;
    eventually("the URL answers", async || get(&url, true).await.ends_with("inside")).await;
}

#[tokio::test]
async fn a_connection_outlives_the_handle_that_started_its_carrier() {
    let (server, address) = listen().await;
    let Some((setup, first)) = Setup::allowing(&[&address]).await else { return };
    let second = setup.open().await;
    let (client, mut server) = download(&second, &server).await;
    drop(first);
    server.write_all(b"all of it").await.unwrap();
    drop(server);
    assert_eq!(output(client).await, "all of it");
}

#[tokio::test]
async fn it_is_carried_again_once_the_runtime_of_its_first_handle_has_ended() {
    let site = Site::start().await;
    let address = site.address.clone();
    let creating = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.unwrap().block_on(Setup::allowing(&[&address]))
    });
    let Some((_setup, sandbox)) = creating.await.unwrap() else { return };
    eventually("it is carried", async || {
        sh(&sandbox, &fetching(&site.address)).await.contains(HELLO)
    })
    .await;
}

#[tokio::test]
async fn it_works_again_after_a_stop_and_after_its_relay_is_killed() {
    let site = Site::start().await;
    let Some((setup, sandbox)) = Setup::allowing(&[&site.address]).await else { return };
    let (url, lifecycle) =
        (sandbox.ports().unwrap().url(8000).await.unwrap(), sandbox.lifecycle().unwrap());
    assert_gets(&sandbox, &site.address, HELLO).await;
    lifecycle.stop().await.unwrap();
    lifecycle.resume(MAX_WAIT * 5).await.unwrap();
    assert_gets(&sandbox, &site.address, HELLO).await;

    setup.exec("pkill -KILL --full --exact '/proc/1/exe relay'").await.unwrap();
    eventually("it is carried", async || setup.exec(&fetching(&site.address)).await.is_ok()).await;
    serve_web(&sandbox).await;
    assert!(get(&url, true).await.ends_with("inside"));
    assert_eq!(sandbox.ports().unwrap().list().await.unwrap(), [8000]);
    assert_eq!(site.requests(), 3);
    // A client that is refused as a carrier starts may still have had its connection made for it.
    let count = format!("allowed {} x{}", site.address, site.connections());
    assert_eq!(take_counts(&sandbox).await, [count]);
}

#[tokio::test]
async fn large_bodies_arrive_whole_and_an_end_or_a_reset_is_passed_on() {
    const CLIENT: &str = "import socket, sys
def connect(): return socket.create_connection(('127.0.0.1', int(sys.argv[1])))
with connect() as server:
    server.sendall(b'u' * 20_000_000); server.shutdown(socket.SHUT_WR)
    print(len(server.makefile('rb').read()))
with connect() as server:
    server.shutdown(socket.SHUT_WR); server.recv(1)
with connect() as server:
    server.sendall(b'x'); server.makefile('rb').read()";
    let (listener, address) = listen().await;
    let Some((_setup, sandbox)) = Setup::allowing(&[&address]).await else { return };
    let port = listener.local_addr().unwrap().port();
    let client = spawn(&sandbox, &format!("python3 -c \"{CLIENT}\" {port}")).await;
    let serving = async {
        let (mut server, mut upload) = (listener.accept().await.unwrap().0, Vec::new());
        assert_eq!(server.read_to_end(&mut upload).await.unwrap(), 20_000_000);
        server.write_all(&upload).await.unwrap();
        drop(server);
        // A client that has left is not sent to for ever.
        let mut server = listener.accept().await.unwrap().0;
        tokio::io::copy(&mut tokio::io::repeat(b'd'), &mut server).await.unwrap_err();
        let mut server = listener.accept().await.unwrap().0;
        server.read_u8().await.unwrap();
        server.set_zero_linger().unwrap();
    };
    timeout(MAX_WAIT, serving).await.unwrap();
    let said = output(client).await;
    assert!(said.starts_with("20000000\n") && said.contains("ConnectionResetError"), "{said}");
}

#[tokio::test]
async fn more_connections_than_the_limit_all_get_through_after_a_flood_of_queries() {
    const CLIENT: &str = "import asyncio, socket, sys
for size in range(20_000):
    socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(size % 2000), ('127.0.0.1', 53))
async def fetch():
    answer, server = await asyncio.open_connection('127.0.0.1', int(sys.argv[1]))
    server.write(b'GET /hello HTTP/1.0\\r\\n\\r\\n')
    try: return (await answer.read()).endswith(b'host')
    finally: server.close()
async def main(): print(sum(await asyncio.gather(*(fetch() for _ in range(600)))))
asyncio.run(main())";
    let site = Site::start().await;
    let Some((_setup, sandbox)) = Setup::allowing(&[&site.address]).await else { return };
    assert_eq!(sh(&sandbox, &format!("python3 -c \"{CLIENT}\" {}", site.port)).await, "600\n");
}

#[tokio::test]
async fn it_carries_for_a_sandbox_that_has_used_up_its_processes() {
    const CLIENT: &str = "import os, socket, sys, time
try:
    while True:
        if os.fork() == 0: os.close(1); os.close(2); time.sleep(300)
except BlockingIOError: print('full', flush=True)
input()
server = socket.create_connection(('127.0.0.1', int(sys.argv[1])))
server.sendall(b'GET /hello HTTP/1.0\\r\\n\\r\\n'); print(server.makefile().read())";
    if Engine::shared().is_none_or(Engine::is_rootless) {
        return eprintln!("SKIPPED: this engine may have no cap on processes");
    }
    let site = Site::start().await;
    let (_setup, sandbox) = Setup::with(|it| it.max_processes(32), |_| ()).await.unwrap();
    let client = spawn(&sandbox, &format!("exec python3 -c \"{CLIENT}\" {}", site.port)).await;
    assert!(matches!(client.read(4).await.unwrap(), ProcessEvent::Stdout(said) if said == "full"));
    sandbox.egress().unwrap().set_rules(&rules(&[&site.address])).await.unwrap();
    client.write("\n").await.unwrap();
    let said = output(client).await;
    assert!(said.contains(HELLO), "{said}");
}

#[tokio::test]
async fn only_a_request_with_the_token_wakes_a_sandbox() {
    let Some((_setup, sandbox)) = Setup::with(
        |it| it,
        |spec| {
            (spec.timers.on_timeout, spec.timers.wake_on_request) =
                (Some(Expiry::Pause), Some(true));
        },
    )
    .await
    else {
        return;
    };
    let url = sandbox.ports().unwrap().url(8000).await.unwrap();
    assert!(get(&url, true).await.contains("502 Sandplug: no server answers on port 8000"));
    serve_web(&sandbox).await;
    sandbox.lifecycle().unwrap().pause().await.unwrap();
    assert!(get(&url, false).await.contains("403 Sandplug: this port is private"));
    assert_eq!(sandbox.info().await.unwrap().state, SandboxState::Paused);
    assert!(get(&url, true).await.ends_with("inside"));
}

#[tokio::test]
async fn a_secret_reaches_only_its_server_and_never_the_sandbox() {
    if !has_named_hosts() {
        return;
    }
    let (own, other) =
        (Site::secure("203.0.113.1:443", "a.test").await, Site::at("203.0.113.2:80").await);
    let (setup, first) = Setup::allowing(&["a.test", "b.test"]).await.unwrap();
    drop(first);
    let carrying = setup.other_host(&["a.test", "b.test"]).await;
    let sandbox = setup.open().await;
    let secret = Placeholder::new("TOKEN", "a.test".parse().unwrap(), "Authorization", "hunter2");
    sandbox.egress().unwrap().set_placeholders(std::slice::from_ref(&secret)).await.unwrap();
    let logging_in = |url| format!(r#"curl -sS {url}/echo -H "Authorization: Bearer $TOKEN""#);
    let logs_in = async || {
        let echoed = sh(&sandbox, &logging_in("https://a.test")).await;
        assert!(echoed.contains("Bearer [redacted]\r\n"), "{echoed}");
        assert!(own.last_head().contains("Bearer hunter2\r\n"));
    };
    logs_in().await;
    drop(carrying);
    logs_in().await;
    sh(&sandbox, &logging_in("http://b.test")).await;
    assert!(other.last_head().contains(&secret.text()));
    assert!(!sh(&sandbox, "env").await.contains("hunter2"));

    sandbox.egress().unwrap().set_placeholders(&[]).await.unwrap();
    let proxy = sandbox.egress().unwrap().open_secret_proxy(&secret).await.unwrap();
    let options = format!("https://a.test/echo -x {} --cacert {}", proxy.url, proxy.certificates);
    let script = format!("curl -sS {options} -H 'Authorization: Proxied {}'", secret.text());
    assert!(sh(&sandbox, &script).await.contains("Proxied [redacted]"));
    assert!(own.last_head().contains("Proxied hunter2\r\n"));
}

#[tokio::test]
async fn connections_go_through_the_company_proxy() {
    if !has_named_hosts() {
        return;
    }
    let (proxy, address) = listen().await;
    let choose = |builder: DockerBuilder| builder.proxy(format!("http://{address}"));
    let (_setup, sandbox) =
        Setup::with(choose, |it| it.network = rules(&["a.test"])).await.unwrap();
    let client = spawn(&sandbox, &format!("{}; cat <&3", connecting("a.test:80"))).await;
    let mut tunnel = BufReader::new(timeout(MAX_WAIT, proxy.accept()).await.unwrap().unwrap().0);
    assert!(read_head(&mut tunnel).await.unwrap().starts_with("CONNECT a.test:80 "));
    tunnel.write_all(b"HTTP/1.1 200 OK\r\n\r\nby proxy").await.unwrap();
    drop(tunnel);
    assert_eq!(output(client).await, "by proxy");
}

#[tokio::test]
async fn under_gvisor_rules_are_unsupported_and_ports_work() {
    let has_gvisor =
        |it: &Engine| it.docker(["info", "--format", "{{.Runtimes}}"]).contains("runsc");
    if !Engine::shared().is_some_and(|engine| !engine.is_podman() && has_gvisor(engine)) {
        return eprintln!("SKIPPED: this engine has no gVisor");
    }
    let (_setup, sandbox) = Setup::with(|builder| builder.runtime("runsc"), |_| ()).await.unwrap();
    let egress = sandbox.egress().unwrap();
    let failure = egress.set_rules(&rules(&["a.test"])).await.unwrap_err();
    assert_eq!((failure.kind(), failure.code()), (FailureKind::Unsupported, "sandbox.network"));
    assert!(egress.rules().await.unwrap().is_closed());
    serve_web(&sandbox).await;
    assert!(
        get(&sandbox.ports().unwrap().url(8000).await.unwrap(), true).await.ends_with("inside")
    );
}
