//! Egress and ports. Every server here is the tests' own, on a loopback address.

mod client;
mod egress;
mod hosts;
mod ports;
mod site;
mod tools;

use sandplug_sandbox::{Network, SandboxSpec};

use crate::fixture::{self, Machine};

fn rules(allow: &[&str]) -> Network {
    Network::parse(allow, &[]).unwrap()
}

fn spec_allowing(allow: &[&str]) -> SandboxSpec {
    let mut spec = SandboxSpec::default();
    spec.network = rules(allow);
    spec
}

async fn machine_allowing(allow: &[&str]) -> Machine {
    Machine::with(&fixture::builder().build().unwrap(), &spec_allowing(allow)).await
}
