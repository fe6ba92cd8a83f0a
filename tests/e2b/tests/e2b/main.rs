//! The E2B client against the stand-in, and the stand-in against E2B's own SDK.

#![cfg(target_os = "linux")]
#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "test helpers fail by panicking too"
)]

mod account;
mod certification;
mod control;
mod egress;
mod files;
mod lasting;
mod processes;
mod real_service;
mod services;
mod templates;
mod transport;

use std::cell::OnceCell;

use sandplug_e2b::E2b;
use sandplug_e2b_tests::Rig;
use sandplug_standin::{Certificate, e2b::StandIn};

sandplug_conformance::suite!(conformance_client(), stand_in = !is_live());

/// The live service is used, at the user's cost, only if they ask for it by name.
fn is_live() -> bool {
    std::env::var_os("SANDPLUG_LIVE_E2B").is_some_and(|value| value == "1")
}

fn conformance_client() -> E2b {
    thread_local! {
        /// Each test has a thread, whose end stops its stand-in.
        static RIG: OnceCell<Rig> = const { OnceCell::new() };
    }
    if is_live() {
        return E2b::from_env().unwrap();
    }
    let certificate = Certificate::new().unwrap();
    sandplug_conformance::trust(&certificate.pem());
    let start =
        || Rig::with(StandIn::builder().interpreter_everywhere().tls(certificate), |client| client);
    RIG.with(|rig| rig.get_or_init(start).e2b.clone())
}
