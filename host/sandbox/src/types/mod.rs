//! The values that cross the provider traits.

pub(crate) mod account;
pub(crate) mod command;
pub(crate) mod connections;
pub(crate) mod failure;
pub(crate) mod files;
pub(crate) mod lifecycle;
pub(crate) mod network;
pub(crate) mod origin;
pub(crate) mod outbound;
pub(crate) mod path;
pub(crate) mod placeholder;
pub(crate) mod placement;
pub(crate) mod ports;
pub(crate) mod processes;
pub(crate) mod search;
pub(crate) mod service;
pub(crate) mod sharing;
pub(crate) mod snapshots;
pub(crate) mod spec;
pub(crate) mod telemetry;
pub(crate) mod volumes;
