//! The client's rules, as the stand-in enforces them on real connections.

use sandplug_e2b_tests::Rig;
use sandplug_sandbox::{Command, Egress, Network, Processes, SandboxSpec};
use sandplug_standin::{Site, e2b::StandIn};
use sandplug_test_guests::{PYTHON_PROBE, machine_has};

#[tokio::test]
async fn a_server_is_reached_exactly_while_the_rules_allow_it() {
    if !machine_has(PYTHON_PROBE) {
        return;
    }
    let (site, private) = (Site::start().unwrap(), Site::start().unwrap());
    let standin = StandIn::builder().public_server(site.address(), Site::PUBLIC_IP);
    let (rig, mut spec) = (Rig::with(standin, |client| client), SandboxSpec::default());
    spec.network = Network::parse(&["203.0.113.7"], &[]).unwrap();
    let sandbox = rig.e2b.create_sandbox(&spec).await.unwrap();
    let reaches = async |site: &Site| {
        let output = sandbox.commands().run(&Command::shell(site.fetch_script())).await.unwrap();
        site.was_visited(&output.stdout)
    };
    assert!(reaches(&site).await);

    for (allow, deny, reached) in [
        (&[][..], &[][..], false),
        (&["203.0.113.0/24"], &[], true),
        (&["203.0.113.0/24"], &["203.0.113.7"], false),
        (&["203.0.113.8"], &[], false),
        (&["*"], &["203.0.113.0/25"], false),
        (&["*"], &[], true),
    ] {
        sandbox.set_rules(&Network::parse(allow, deny).unwrap()).await.unwrap();
        assert_eq!(reaches(&site).await, reached, "{allow:?} but for {deny:?}");
    }
    assert!(!reaches(&private).await);
}
