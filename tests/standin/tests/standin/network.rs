use sandplug_standin::{Site, e2b::StandIn};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};
use serde_json::{Value, json};

use crate::wire::Rig;

const UPDATE: &str = "PUT /sandboxes/{id}/network";

fn rig_with(site: &Site) -> Rig {
    Rig::with(StandIn::builder().public_server(site.address(), Site::PUBLIC_IP))
}

fn reaches(rig: &Rig, site: &Site) -> bool {
    site.was_visited(rig.run(&site.fetch_script()).as_bytes())
}

#[test]
fn rules_are_enforced_and_allow_wins() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let (site, private) = (Site::start().unwrap(), Site::start().unwrap());
    let rig = rig_with(&site);
    assert!(reaches(&rig, &site));
    for (rules, reached) in [
        (json!({ "allow_internet_access": false }), false),
        (json!({ "denyOut": ["203.0.113.0/24"] }), false),
        (json!({ "denyOut": ["203.0.113.0/24"], "allowOut": ["203.0.113.7"] }), true),
        (json!({ "denyOut": ["0.0.0.0/0"], "allowOut": ["a.invalid", "203.0.113.8"] }), false),
        (json!({ "denyOut": ["0.0.0.0/0"], "allowOut": ["203.0.113.7:80"] }), false),
        (json!({ "denyOut": ["0.0.0.0/0"], "allowOut": ["203.0.113.0/29"] }), true),
    ] {
        assert_eq!(rig.api(UPDATE, &rules).status, 204);
        assert_eq!(reaches(&rig, &site), reached, "{rules}");
    }
    assert!(!reaches(&rig, &private));
}

#[test]
fn an_update_clears_what_it_omits_and_so_opens_the_internet() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().unwrap();
    let network = json!({
        "allowPublicTraffic": false,
        "denyOut": ["0.0.0.0/0"],
        "dnsServers": [],
        "rules": { "a.invalid": [{ "transform": { "headers": { "x": "y" } } }] },
    });
    let rig =
        rig_with(&site).create(&json!({ "network": network, "allow_internet_access": false }));
    rig.pause(&json!({ "memory": false }));
    rig.resume(&json!({}));
    assert_eq!((&rig.detail()["network"], reaches(&rig, &site)), (&network, false));

    rig.api(UPDATE, &json!({}));
    let detail = rig.detail();
    assert_eq!(detail["network"], json!({ "allowPublicTraffic": false }));
    assert_eq!((detail.get("allowInternetAccess"), reaches(&rig, &site)), (None, true));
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
