//! The network policy: its `ETag`, and its rules as the stand-in enforces them on real connections.

use sandplug_sandbox::{
    Command, Egress,
    FailureKind::{Conflict, Unsupported},
    Network, Processes, Sandbox, SandboxSpec,
};
use sandplug_standin::{
    Site,
    daytona::{Rule, StandIn},
};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

use crate::rig::{Rig, assert_fails, refusal};

fn allowing(destination: &str) -> Network {
    Network::parse(&[destination], &[]).unwrap()
}

#[tokio::test]
async fn a_stale_etag_is_a_conflict_and_changes_nothing() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let read = sandbox.network_policy().await.unwrap();
    let first = sandbox.update_network_policy(&read, &allowing("a.invalid")).await.unwrap();
    assert!(first.is_applied);

    let second = sandbox.update_network_policy(&read, &allowing("b.invalid")).await;

    assert_fails(second, Conflict, "network.conflict");
    assert_eq!(sandbox.rules().await.unwrap(), allowing("a.invalid"));
}

#[tokio::test]
async fn replacing_all_rules_reads_again_after_a_conflict_but_not_for_ever() {
    let rig = Rig::new();
    let sandbox = rig.sandbox().await;
    let update = Rule::on("PUT", format!("/sandboxes/{}/network-policy", sandbox.id()));
    let stale = refusal(412, "STALE_NETWORK_POLICY_REVISION", "stale");

    rig.standin.inject(update.clone(), stale.clone());
    sandbox.set_rules(&allowing("a.invalid")).await.unwrap();
    rig.standin.inject(update.always(), stale);
    assert_fails(sandbox.set_rules(&allowing("b.invalid")).await, Conflict, "network.conflict");
    assert_eq!(sandbox.rules().await.unwrap(), allowing("a.invalid"));
}

#[tokio::test]
async fn a_server_is_reached_exactly_while_the_rules_allow_it() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let site = Site::start().unwrap();
    let standin = StandIn::builder().public_server(site.address(), Site::PUBLIC_IP);
    let (rig, mut spec) = (Rig::with(standin, |client| client), SandboxSpec::default());
    spec.network = allowing("203.0.113.7");
    let sandbox = rig.daytona.create_sandbox(&spec).await.unwrap();
    let reaches = async || {
        let output = sandbox.commands().run(&Command::shell(site.fetch_script())).await.unwrap();
        site.was_visited(&output.stdout)
    };
    assert!(reaches().await);

    for (allow, deny, reached) in [
        (&[][..], &[][..], false),
        (&["203.0.113.0/24"], &[], true),
        (&["203.0.113.0/24"], &["203.0.113.7"], false),
        (&["*"], &[], true),
        (&["203.0.113.8"], &[], false),
    ] {
        sandbox.set_rules(&Network::parse(allow, deny).unwrap()).await.unwrap();
        assert_eq!(reaches().await, reached, "{allow:?} but for {deny:?}");
    }
    let exception = Network::parse(&["*"], &["198.51.100.1"]).unwrap();
    assert_fails(sandbox.set_rules(&exception).await, Unsupported, "sandbox.network");
    assert!(!reaches().await);
}
