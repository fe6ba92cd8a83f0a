//! What all of a host's instances share, apart from WebAssembly.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
};

use sandplug_sandbox::Provider;

use crate::{StateStore, presence::Presence, quota::HostCaps};

pub(crate) struct Site {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) store: Arc<dyn StateStore>,
    pub(crate) caps: Mutex<HostCaps>,
    pub(crate) presence: Presence,
}

/// Up to 32 random hex digits. Every `RandomState` has keys of its own.
pub(crate) fn random_id(digits: usize) -> String {
    let state = RandomState::new();
    let mut id = format!("{:016x}{:016x}", state.hash_one(0), state.hash_one(1));
    id.truncate(digits);
    id
}
