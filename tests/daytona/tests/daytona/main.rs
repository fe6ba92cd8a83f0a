//! The Daytona client against the stand-in, and the stand-in against Daytona's own SDK.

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
mod creating;
mod credentials;
mod egress;
mod files;
mod finding;
mod real_service;
mod resting;
mod rig;
mod services;
mod streams;
mod telemetry;

use std::{
    cell::OnceCell,
    env,
    hash::{DefaultHasher, Hash, Hasher},
    thread,
};

use sandplug_daytona::Daytona;
use sandplug_standin::{Certificate, daytona::StandIn};

use crate::rig::Rig;

sandplug_conformance::suite!(conformance_client(), stand_in = !is_live());

/// The live service is used, at the user's cost, only if they ask for it by name.
fn is_live() -> bool {
    env::var_os("SANDPLUG_LIVE_DAYTONA").is_some_and(|value| value == "1")
}

/// Each test meets its own mix of what Daytona does not publish, unless one is asked for.
fn seed() -> u64 {
    env::var("SANDPLUG_STANDIN_SEED").map_or_else(
        |_| {
            let mut hasher = DefaultHasher::new();
            thread::current().name().hash(&mut hasher);
            hasher.finish()
        },
        |seed| seed.parse().unwrap(),
    )
}

fn conformance_client() -> Daytona {
    thread_local! {
        /// Each test has a thread, whose end stops its stand-in.
        static RIG: OnceCell<Rig> = const { OnceCell::new() };
    }
    if is_live() {
        return Daytona::from_env().unwrap();
    }
    let certificate = Certificate::new().unwrap();
    sandplug_conformance::trust(&certificate.pem());
    // One case counts every byte of a GiB.
    let rig = || {
        Rig::with(StandIn::builder().max_log_bytes(usize::MAX).tls(certificate), |client| client)
    };
    RIG.with(|cell| cell.get_or_init(rig).daytona.clone())
}
