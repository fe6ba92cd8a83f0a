//! The runtime, through its public API, with real components and local sandboxes.

#![cfg(target_os = "linux")]
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::unwrap_used, reason = "tests")]

mod audit;
mod cancellation;
mod files;
mod folders;
mod limits;
mod loading;
mod policy;
mod processes;
mod recording;
mod reporting;
mod rig;
mod sandboxes;
