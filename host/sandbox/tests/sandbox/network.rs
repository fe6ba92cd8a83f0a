//! Rules are only parsed and asked here. Nothing connects.

use std::net::SocketAddr;

use proptest::{collection::vec, prelude::*, sample::select};
use sandplug_sandbox::{Destination, Network};

use crate::seeded;

fn rule(text: &str) -> Destination {
    text.parse().unwrap()
}

fn network(allow: &[&str], deny: &[&str]) -> Network {
    Network::parse(allow, deny).unwrap()
}

fn at(address: &str) -> SocketAddr {
    address.parse().unwrap()
}

#[test]
fn a_rule_has_one_spelling() {
    for (text, expected) in [
        ("*:443", "*:443"),
        ("Example.COM.:80", "example.com:80"),
        ("*.Example.com", "*.example.com"),
        ("203.0.113.7/24", "203.0.113.0/24"),
        ("203.0.113.7/32:80", "203.0.113.7:80"),
        ("2001:db8::1:80", "2001:db8::1:80"),
        ("[2001:DB8::/32]:80", "[2001:db8::/32]:80"),
        ("[::ffff:203.0.113.7]:80", "203.0.113.7:80"),
        ("::ffff:203.0.113.0/120", "203.0.113.0/24"),
    ] {
        assert_eq!(rule(text).to_string(), expected);
    }
}

#[test]
fn what_is_no_rule_or_could_be_read_two_ways_is_refused() {
    let names = ["", ".", "a..b", "a b", "é.com", "*.", "a.*.b", "*a.b", "[a.b]", "https://a.b"];
    let ports = ["a.b:", "a.b:0", "a.b:65536", "a.b:+80", ":80"];
    let addresses = ["127.1", "0x7f000001", "2130706433", "010.0.0.1", "010.0.0.0/8", "1.2.3.4/33"];
    let long = "a.".repeat(127) + "a";
    for text in [&names[..], &ports, &addresses, &[&long]].concat() {
        let parsed = text.parse::<Destination>();
        assert!(parsed.is_err_and(|failure| failure.code() == "network.rule"), "{text}");
    }
}

#[test]
fn too_many_rules_or_an_allowed_private_range_is_refused() {
    assert!(Network::parse(&["a.b"; 256], &["10.0.0.0/8"; 256]).is_ok());
    assert!(Network::parse(&[], &["a.b"; 257]).is_err());
    for allow in [&["a.b"; 257][..], &["10.0.0.0/8:80"], &["127.0.0.1"], &["::ffff:10.0.0.1"]] {
        assert_eq!(Network::parse(allow, &[]).unwrap_err().code(), "network.rule");
    }
}

#[test]
fn a_name_is_matched_by_whole_labels_and_its_port() {
    let rules = network(&["a.test:443", "*.b.test"], &["no.b.test"]);
    for name in ["a.test", "A.Test.", "x.b.test", "x.no.b.test"] {
        assert!(rules.permits_name(name, 443), "{name}");
    }
    for name in ["x.a.test", "b.test", "xb.test", ".b.test", "NO.b.test.", "a.test/.b.test"] {
        assert!(!rules.permits_name(name, 443), "{name}");
    }
    assert!(!rules.permits_name("a.test", 80));
    assert!(!rules.permits(None, at("203.0.113.7:443")), "a name grants no bare address");
}

#[test]
fn a_private_address_needs_its_own_rule_whatever_name_led_to_it() {
    let open = network(&["*", "0.0.0.0/0", "::/0"], &[]);
    let ipv4 = ["0.0.0.0", "127.0.0.1", "10.1.2.3", "100.64.0.1", "169.254.0.1", "192.168.0.1"];
    let ipv6 =
        ["[::]", "[::1]", "[::ffff:127.0.0.1]", "[64:ff9b::a00:1]", "[fd00::1]", "[fe80::1]"];
    for host in ipv4.into_iter().chain(ipv6) {
        let address = format!("{host}:80");
        let granted = network(&["a.test", &address], &[]);
        for name in [None, Some("a.test")] {
            assert!(!open.permits(name, at(&address)), "{address}");
            assert!(granted.permits(name, at(&address)), "{address}");
            assert!(!granted.permits(name, at(&format!("{host}:81"))), "{address}");
        }
        assert!(!granted.permits(Some("b.test"), at(&address)), "{address}");
    }
}

#[test]
fn a_denied_range_holds_in_either_form_and_behind_an_allowed_name() {
    for denied in ["203.0.113.0/24", "::ffff:203.0.113.0/120"] {
        let rules = network(&["*"], &[denied]);
        assert!(rules.permits(Some("a.test"), at("198.51.100.1:80")));
        assert!(!rules.permits(Some("a.test"), at("203.0.113.7:80")), "{denied}");
        assert!(!rules.permits(None, at("[::ffff:203.0.113.7]:80")), "{denied}");
    }
}

const NAMES: &[&str] = &["a.test", "x.a.test", "y.x.a.test", "xa.test", "localhost"];
const ADDRESSES: &[&str] =
    &["203.0.113.7", "11.0.0.1", "10.0.0.1", "127.0.0.1", "::1", "::ffff:10.0.0.1", "2001:db8::1"];
const WIDE: &[&str] = &[
    "*",
    "*.test",
    "*.a.test",
    "0.0.0.0/0",
    "10.0.0.0/7",
    "10.0.0.0/8",
    "203.0.113.0/24",
    "::/0",
    "::ffff:0:0/96",
    "::ffff:10.0.0.1/128",
];

/// Every rule that these hosts and two ports make. They overlap in every way.
fn all_rules() -> Vec<Destination> {
    let with_ports = |hosts: &str| {
        let hosts = if hosts.contains(':') { format!("[{hosts}]") } else { hosts.into() };
        ["", ":80", ":443"].map(|port| rule(&format!("{hosts}{port}")))
    };
    [NAMES, ADDRESSES, WIDE].concat().into_iter().flat_map(with_ports).collect()
}

fn all_connections() -> impl Iterator<Item = (Option<&'static str>, SocketAddr)> {
    let addresses = |ip: &&str| [80, 443].map(|port| SocketAddr::new(ip.parse().unwrap(), port));
    let names = NAMES.iter().copied().map(Some).chain([None]);
    names.flat_map(move |name| ADDRESSES.iter().flat_map(addresses).map(move |to| (name, to)))
}

fn any_network() -> impl Strategy<Value = Network> {
    (vec(select(all_rules()), 0..5), vec(select(all_rules()), 0..3)).prop_map(|(allow, deny)| {
        let mut network = Network::default();
        (network.allow, network.deny) = (allow, deny);
        network
    })
}

#[test]
fn every_rule_covers_itself_and_survives_being_written_down() {
    for written in all_rules() {
        assert!(written.covers(&written), "{written}");
        assert_eq!(rule(&written.to_string()), written);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn covered_rules_permit_nothing_new(policy in any_network()) {
        let mut narrowed = policy.clone();
        narrowed.allow = all_rules();
        narrowed.allow.retain(|rule| policy.allow.iter().any(|granted| granted.covers(rule)));
        for (name, address) in all_connections() {
            prop_assert_eq!(narrowed.permits(name, address), policy.permits(name, address));
            if let Some(name) = name {
                prop_assert_eq!(narrowed.permits_name(name, 80), policy.permits_name(name, 80));
            }
        }
    }

    #[test]
    fn a_denial_beats_all_that_it_matches(mut rules in any_network(), denied in select(all_rules())) {
        let before = rules.clone();
        rules.deny.push(denied.clone());
        for (name, address) in all_connections() {
            let named = name.map(|name| format!("{name}:{}", address.port()));
            let is_hit = named.into_iter().chain([address.to_string()]).any(|to| denied.matches(&rule(&to)));
            prop_assert_eq!(rules.permits(name, address), before.permits(name, address) && !is_hit);
        }
    }

    #[test]
    fn any_text_is_refused_or_has_a_stable_spelling(
        text in r"(\*|\.|:|::|::ffff:|\[|\]|/|a|B|0|1|80|96|1\.2\.3\.4|é){1,6}",
    ) {
        match text.parse::<Destination>() {
            Ok(parsed) => prop_assert_eq!(rule(&parsed.to_string()), parsed),
            Err(failure) => prop_assert_eq!(failure.code(), "network.rule"),
        }
    }
}
