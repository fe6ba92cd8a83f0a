//! What this crate promises on its own. With a real provider, the conformance suite takes over.

#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "test code")]

mod backlog;
#[cfg(unix)]
mod copies;
#[cfg(unix)]
mod folders;
mod network;
mod paths;
mod recipes;
#[cfg(unix)]
mod repositories;
#[cfg(unix)]
mod scripted;
mod search;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
