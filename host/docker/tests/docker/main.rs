//! The docker provider, through its public API, on an engine that the tests start.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod engines;
mod files;
mod fixture;
mod images;
mod isolation;
mod network;
mod ownership;
mod templates;

use sandplug_standin::engine::Engine;
use sandplug_test_guests::wants_slow_tests;

/// The groups that run outside `cargo xtask test --all`. Each case starts a container.
const SHORT_PASS: [&str; 5] = ["commands::", "resting::", "stopping::", "terminals::", "users::"];

sandplug_conformance::suite!(
    fixture::builder().unwrap().build().unwrap(),
    stand_in = false,
    only_if = |case| {
        (wants_slow_tests() || SHORT_PASS.iter().any(|group| case.starts_with(group)))
            && Engine::shared().is_some()
    }
);
