//! The runtime, through its public API, with real components and local sandboxes.

#![cfg(target_os = "linux")]
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::unwrap_used, reason = "tests")]

mod account;
mod approval;
mod audit;
mod cancellation;
mod caps;
mod cells;
mod files;
mod finding;
mod folders;
mod frozen;
mod functions;
mod git;
mod hostile;
mod http;
mod kept;
mod lent;
mod lifecycle;
mod limits;
mod loading;
mod network;
mod outcomes;
mod placeholders;
mod placement;
mod policy;
mod ports;
#[cfg(feature = "postgres")]
mod postgres;
mod processes;
mod recording;
mod renewal;
mod replay;
mod reporting;
mod reuse;
mod rig;
mod sandboxes;
mod secrets;
mod sessions;
mod sharing;
mod snapshots;
mod state;
mod stores;
mod telemetry;
mod templates;
mod volumes;
