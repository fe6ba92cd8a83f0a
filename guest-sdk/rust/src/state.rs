//! A small key-value store that outlives the instance.
//!
//! It is private to the scope: the plugin's name and the tenant. A key is 1 to 512 bytes. A write
//! past `state.max-size` or `state.max-keys` fails as `limit`, and changes nothing.

use crate::{Failure, host::state};

/// The value of a key, if it has one.
pub fn get(key: &str) -> Result<Option<Vec<u8>>, Failure> {
    Ok(state::get(key)?)
}

/// Gives a key a value.
pub fn set(key: &str, value: impl AsRef<[u8]>) -> Result<(), Failure> {
    Ok(state::set(key, value.as_ref())?)
}

/// Removes a key. Succeeds if there is none.
pub fn remove(key: &str) -> Result<(), Failure> {
    Ok(state::remove(key)?)
}

/// Changes a key to `value` only if it is `expected` now, and says whether it was.
///
/// For both, `None` means that the key does not exist.
pub fn compare_and_swap(
    key: &str,
    expected: Option<&[u8]>,
    value: Option<&[u8]>,
) -> Result<bool, Failure> {
    Ok(state::compare_and_swap(key, expected, value)?)
}

/// The keys that start with `prefix`, in order.
pub fn keys(prefix: &str) -> Result<Vec<String>, Failure> {
    Ok(state::keys(prefix)?)
}
