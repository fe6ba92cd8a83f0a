//! The first-party plugins and the guest SDKs, as real components in real sandboxes.

#![cfg(target_os = "linux")]
#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "test helpers fail by panicking too"
)]

mod repo_check;
mod rig;
mod sdk;
mod toolbox;
