//! The cases. One that the index does not name is reported as dead code.

pub(crate) mod attaching;
pub(crate) mod commands;
pub(crate) mod contents;
pub(crate) mod copying;
pub(crate) mod egress;
pub(crate) mod entries;
pub(crate) mod finding;
pub(crate) mod forks;
pub(crate) mod lifecycle;
pub(crate) mod ports;
pub(crate) mod refusals;
pub(crate) mod replays;
pub(crate) mod resting;
pub(crate) mod sessions;
pub(crate) mod sharing;
pub(crate) mod snapshots;
pub(crate) mod stopping;
pub(crate) mod streams;
pub(crate) mod telemetry;
pub(crate) mod terminals;
pub(crate) mod text;
pub(crate) mod timers;
pub(crate) mod users;
pub(crate) mod variables;
pub(crate) mod volumes;
pub(crate) mod watching;
