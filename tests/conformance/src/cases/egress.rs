//! A sandbox's network rules, as its provider reports them.
//!
//! No server can be reached from every provider, so nothing here connects. That the rules are
//! enforced is for each provider's own tests to show.

use std::net::SocketAddr;

use sandplug_sandbox::{FailureKind::Unsupported, Network};

use crate::{machine::Machine, trial::Trial};

const NAMES: [&str; 4] = ["a.invalid", "x.a.invalid", "b.invalid", "x.b.invalid"];
const ADDRESSES: [&str; 5] =
    ["203.0.113.7", "203.0.113.200", "198.51.100.1", "2001:db8::1", "10.0.0.1"];

fn allow(rules: &[&str]) -> Network {
    Network::parse(rules, &[]).unwrap()
}

/// Which of some destinations are permitted, since rules may come back in other words.
fn permitted(rules: &Network) -> Vec<String> {
    let mut found = Vec::new();
    for port in [80, 443] {
        let names = NAMES.into_iter().filter(|name| rules.permits_name(name, port));
        let is_open = |ip: &&str| rules.permits(None, SocketAddr::new(ip.parse().unwrap(), port));
        let hosts = names.chain(ADDRESSES.into_iter().filter(is_open));
        found.extend(hosts.map(|host| format!("{host} at {port}")));
    }
    found
}

async fn assert_held_to(machine: &Machine, expected: &Network) {
    let rules = machine.egress().unwrap().rules().await.unwrap();
    assert_eq!(permitted(&rules), permitted(expected), "{rules:?} is not {expected:?}");
}

pub(crate) async fn rules_are_closed_at_first_and_replaced_as_a_whole(trial: &Trial) {
    let machine = trial.machine().await;
    let (egress, other) = (machine.egress().unwrap(), trial.reopen(&machine).await);
    assert!(egress.rules().await.unwrap().is_closed());
    for rules in [&["a.invalid", "203.0.113.0/25"][..], &["*.b.invalid"], &["*"], &[]] {
        egress.set_rules(&allow(rules)).await.unwrap();
        assert_held_to(&other, &allow(rules)).await;
    }
    assert!(egress.rules().await.unwrap().is_closed());
}

pub(crate) async fn rules_are_kept_exactly_or_refused(trial: &Trial) {
    let usual = allow(&["b.invalid"]);
    let machine = trial.machine_with(|spec| spec.network = usual.clone()).await;
    let egress = machine.egress().unwrap();
    for (allowed, denied) in [
        (&["a.invalid:443"][..], &[][..]),
        (&["10.0.0.1:80"], &[]),
        (&["2001:db8::/32"], &[]),
        (&["*"], &["203.0.113.0/25"]),
        (&["*"], &["a.invalid"]),
        (&["203.0.113.0/24"], &["203.0.113.7"]),
        (&["*.a.invalid", "a.invalid"], &["x.a.invalid"]),
    ] {
        let rules = Network::parse(allowed, denied).unwrap();
        let changed = egress.set_rules(&rules).await;
        assert_held_to(&machine, if changed.is_ok() { &rules } else { &usual }).await;
        egress.set_rules(&usual).await.unwrap();

        let created = trial.try_machine(|spec| spec.network = rules.clone()).await;
        if let Ok(created) = &created {
            assert_held_to(created, &rules).await;
            created.destroy().await.unwrap();
        }
        for failure in [changed.err(), created.err()].into_iter().flatten() {
            assert_eq!(failure.kind(), Unsupported, "{failure}");
        }
    }
    assert_eq!(trial.listed(&[]).await, [machine.id()]);
}

pub(crate) async fn rules_survive_a_rest(trial: &Trial) {
    let machine = trial.machine_with(|spec| spec.network = allow(&["a.invalid"])).await;
    let rules = allow(&["b.invalid"]);
    machine.egress().unwrap().set_rules(&rules).await.unwrap();
    machine.pause().await;
    machine.resume().await;
    assert_held_to(&machine, &rules).await;
    machine.stop().await;
    machine.resume().await;
    assert_held_to(&machine, &rules).await;
}

pub(crate) async fn a_fork_has_its_sources_rules_and_a_restore_its_own(trial: &Trial) {
    let source = trial.machine_with(|spec| spec.network = allow(&["*"])).await;
    let narrowed = allow(&["a.invalid"]);
    source.egress().unwrap().set_rules(&narrowed).await.unwrap();
    assert_held_to(&trial.fork(&source, |_| ()).await.unwrap()[0], &narrowed).await;

    let snapshot = trial.snapshot(&source, "a", None).await.unwrap();
    for rules in [allow(&[]), allow(&["b.invalid"])] {
        let restored = trial.machine_with(|spec| {
            (spec.snapshot, spec.network) = (Some(snapshot.id.clone()), rules.clone());
        });
        assert_held_to(&restored.await, &rules).await;
    }
}
