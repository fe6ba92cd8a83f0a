//! Egress and ports. Every server here is the tests' own, on loopback or in their own namespace.

mod carrier;
mod client;
mod egress;
mod limits;
mod ports;
mod proxy;
mod secrets;
mod tools;

use sandplug_sandbox::{Network, SandboxSpec};
use sandplug_standin::network::{named_hosts, site};

use crate::fixture::{self, Machine};

fn rules(allow: &[&str]) -> Network {
    Network::parse(allow, &[]).unwrap()
}

fn spec_allowing(allow: &[&str]) -> SandboxSpec {
    fixture::spec(|spec| spec.network = rules(allow))
}

async fn machine_allowing(allow: &[&str]) -> Machine {
    Machine::with(&fixture::builder().build().unwrap(), &spec_allowing(allow)).await
}

/// The counts that no caller has had yet, such as `refused b.test x2`.
async fn take_counts(machine: &Machine) -> Vec<String> {
    let counts = machine.egress().unwrap().take_connections().await.unwrap().into_iter();
    let describe = |it: sandplug_sandbox::ConnectionCount| {
        let outcome = if it.is_refused { "refused" } else { "allowed" };
        format!("{outcome} {} x{}", it.destination, it.count)
    };
    counts.filter(|it| it.count > 0).map(describe).collect()
}
