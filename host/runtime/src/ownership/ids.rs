//! Random ids for names, labels and locks.

use std::hash::{BuildHasher, RandomState};

/// Up to 32 random hex digits. Every `RandomState` has keys of its own.
pub(crate) fn random_id(digits: usize) -> String {
    let state = RandomState::new();
    let mut id = format!("{:016x}{:016x}", state.hash_one(0), state.hash_one(1));
    id.truncate(digits);
    id
}
