//! Egress and ports of Sandplug's local and Docker sandboxes. This crate's API may change in any
//! release.
//!
//! A sandbox has only a loopback interface. Its [`carrier`] relays between sockets inside and its
//! own, and starts at first need. Each handle to the sandbox has a [`Networking`], which gives the
//! carrier its orders. A provider supplies the two ends: a [`SandboxLink`] for the handle, and a
//! [`carrier::Inside`] for the carrier.

pub mod carrier;
mod control;
pub mod diversion;
mod link;
mod listening;
pub mod messages;
mod networking;
mod proxy;
mod query;
mod tally;
mod trust;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use link::{CarrierConnection, SandboxLink, StoredSettings};
pub use listening::listening_port;
pub use networking::Networking;
pub use proxy::ProxySettings;
pub use tally::Tally;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads bytes as each thing that a sandbox can send.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    let _ =
        query::Query::parse(bytes).map(|query| (query.name(), query.answer(query::Answer::Empty)));
    carrier::fuzz(bytes);
}
