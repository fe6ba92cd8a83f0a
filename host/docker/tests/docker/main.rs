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

/// The cases whose programs only the image of `cargo xtask test --all` has.
const NEED_FULL_IMAGE: [&str; 3] = ["desktop::", "::pylsp_", "::a_frame_with_nan"];

sandplug_conformance::suite!(
    fixture::builder().unwrap().build().unwrap(),
    stand_in = false,
    only_if = |case| {
        (wants_slow_tests() || !NEED_FULL_IMAGE.iter().any(|part| case.contains(part)))
            && Engine::shared().is_some()
    }
);
