use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
    sync::mpsc,
    thread,
};

use sandplug_standin::e2b::StandIn;
use serde_json::{Value, json};

use crate::wire::Rig;

const UPDATE: &str = "PUT /sandboxes/{id}/network";

/// A web server on loopback, which reports each connection before it answers.
struct Site {
    address: SocketAddr,
    visits: mpsc::Receiver<()>,
}

impl Site {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        let (address, (visit, visits)) = (listener.local_addr().unwrap(), mpsc::channel());
        thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                visit.send(()).unwrap();
                BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
                socket.write_all(b"HTTP/1.0 200 OK\r\n\r\nhello").unwrap();
            }
        });
        Self { address, visits }
    }

    fn is_reached_from(&self, rig: &Rig) -> bool {
        let fetch = format!("print(urlopen('http://{}').read())", self.address);
        let output = rig.run(&format!(r#"python3 -c "from urllib.request import *; {fetch}""#));
        let visited = self.visits.try_recv().is_ok();
        assert_eq!(output == "b'hello'\n", visited, "{output}");
        visited
    }
}

#[test]
fn rules_are_enforced_and_allow_wins() {
    let (site, private) = (Site::start(), Site::start());
    let rig = Rig::with(StandIn::builder().public_server(site.address));
    assert!(site.is_reached_from(&rig));
    for (rules, reached) in [
        (json!({ "allow_internet_access": false }), false),
        (json!({ "denyOut": ["127.0.0.0/24"] }), false),
        (json!({ "denyOut": ["127.0.0.0/24"], "allowOut": ["127.0.0.2"] }), true),
        (json!({ "denyOut": ["0.0.0.0/0"], "allowOut": ["a.invalid", "127.0.0.3"] }), false),
        (json!({ "denyOut": ["0.0.0.0/0"], "allowOut": [site.address] }), false),
        (json!({ "denyOut": ["0.0.0.0/0"], "allowOut": ["127.0.0.0/30"] }), true),
    ] {
        assert_eq!(rig.api(UPDATE, &rules).status, 204);
        assert_eq!(site.is_reached_from(&rig), reached, "{rules}");
    }
    assert!(!private.is_reached_from(&rig));
}

#[test]
fn an_update_clears_what_it_omits_and_so_opens_the_internet() {
    let site = Site::start();
    let network = json!({
        "allowPublicTraffic": false,
        "denyOut": ["0.0.0.0/0"],
        "dnsServers": [],
        "rules": { "a.invalid": [{ "transform": { "headers": { "x": "y" } } }] },
    });
    let rig = Rig::with(StandIn::builder().public_server(site.address))
        .create(&json!({ "network": network, "allow_internet_access": false }));
    rig.pause(&json!({ "memory": false }));
    rig.resume(&json!({}));
    assert_eq!((&rig.detail()["network"], site.is_reached_from(&rig)), (&network, false));

    rig.api(UPDATE, &json!({}));
    let detail = rig.detail();
    assert_eq!(detail["network"], json!({ "allowPublicTraffic": false }));
    assert_eq!((detail.get("allowInternetAccess"), site.is_reached_from(&rig)), (None, true));
}

#[test]
fn bad_rules_are_400_and_change_nothing() {
    let rig = Rig::new().create(&json!({ "network": { "denyOut": ["203.0.113.0/24"] } }));
    let eleven: Value = (0..11).map(|number| (format!("h{number}.invalid"), json!([]))).collect();
    for network in [
        json!({ "denyOut": ["a.invalid"] }),
        json!({ "denyOut": ["203.0.113.0/33"] }),
        json!({ "allowOut": ["*"] }),
        json!({ "allowOut": ["a.invalid"], "denyOut": ["203.0.113.0/24"] }),
        json!({ "dnsServers": ["2001:db8::1"] }),
        json!({ "egressProxy": { "address": "a.invalid" } }),
        json!({ "rules": eleven }),
        json!({ "rules": { "*": [] } }),
        json!({ "rules": { "a.invalid": [], "A.invalid": [] } }),
        json!({ "rules": { "a.invalid": [{}, {}] } }),
    ] {
        let answers = [rig.api(UPDATE, &network), rig.try_create(&json!({ "network": network }))];
        assert_eq!(answers.map(|answer| answer.status), [400, 400], "{network}");
    }
    assert_eq!(rig.try_create(&json!({ "network": { "httpsPorts": [49983] } })).status, 400);
    assert_eq!(rig.detail()["network"], json!({ "denyOut": ["203.0.113.0/24"] }));
    assert_eq!(rig.standin.sandbox_ids().len(), 2);
}
