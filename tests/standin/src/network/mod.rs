//! Servers for a sandbox's egress to reach, on loopback or in a namespace of the test's own.

#![allow(
    clippy::indexing_slicing,
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "only tests call this"
)]

pub mod named_hosts;
pub mod site;
