//! Sending a sandbox's connections through a company's proxy.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use super::{
    client::{REFUSED, UNKNOWN, assert_fails, assert_reaches},
    named_hosts,
    site::{Site, read_head},
    spec_allowing,
};
use crate::fixture::{self, Machine};

/// Takes every client that logs in to `a.test`'s address. Returns what each has asked for.
async fn start_proxy() -> Arc<Mutex<Vec<String>>> {
    let (listener, asked) =
        (TcpListener::bind("10.0.0.9:3128").await.unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let log = Arc::clone(&asked);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let mut client = BufReader::new(client);
            let head = read_head(&mut client).await.unwrap();
            log.lock().unwrap().push(head.split(' ').nth(1).unwrap().to_owned());
            // That is `me:p@ss`.
            if head.contains("Proxy-Authorization: Basic bWU6cEBzcw==\r\n") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                let mut server = TcpStream::connect("203.0.113.1:80").await.unwrap();
                let _ = copy_bidirectional(&mut client, &mut server).await;
            } else {
                client.write_all(b"HTTP/1.1 407 Log in\r\n\r\n").await.unwrap();
            }
        }
    });
    asked
}

#[tokio::test]
async fn what_the_rules_allow_goes_through_it_but_for_its_exceptions() {
    if !named_hosts::enter() {
        return;
    }
    let (_dns, asked) = (named_hosts::serve_dns(), start_proxy().await);
    let (_site, direct) = (Site::at("203.0.113.1:80").await, Site::at("203.0.113.2:80").await);
    let spec = spec_allowing(&["a.test", "b.test", "private.test", "outside.test"]);
    let through = |url| fixture::builder().proxy(url).no_proxy("c.test, b.test").build().unwrap();
    let machine = Machine::with(&through("http://me:p%40ss@10.0.0.9:3128"), &spec).await;
    for server in ["a.test:80", "outside.test:80", "b.test:80"] {
        assert_reaches(&machine, server).await;
    }
    assert_fails(&machine, "private.test:80", REFUSED).await;
    assert_fails(&machine, "other.test:80", UNKNOWN).await;
    assert_eq!(*asked.lock().unwrap(), ["a.test:80", "outside.test:80"]);
    assert_eq!(direct.connections(), 1);

    // It is never gone round.
    let stranger = Machine::with(&through("http://10.0.0.9:3128"), &spec).await;
    assert_fails(&stranger, "a.test:80", REFUSED).await;
}

#[test]
fn one_that_cannot_be_used_is_refused_without_its_password() {
    for url in
        ["socks5://me:hunter2@proxy.invalid:1", "me:hunter2@proxy.invalid", "http://me:hunter2@/"]
    {
        let failure = fixture::builder().proxy(url).build().unwrap_err();
        assert!(failure.code() == "local.proxy" && !failure.message().contains("hunter2"));
    }
    let builder = fixture::builder().proxy("http://me:hunter2@proxy.invalid");
    assert!(!format!("{builder:?} {:?}", builder.clone().build()).contains("hunter2"));
    fixture::assert_code(builder.no_proxy("http://a").build(), "network.rule");
}
