//! Where plugins' state, and the record of what they keep, is stored.

#[cfg(feature = "sqlite")]
pub(crate) mod copy;
mod memory;
pub(crate) mod namespace;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use sandplug_sandbox::{Result, async_trait};

pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

/// A key-value store, divided into spaces that share nothing.
///
/// Hosts that share a store share their scopes' state and kept sandboxes. Plugins read its
/// failures, so those must hold no value and no path of the host.
#[async_trait]
pub trait StateStore: Send + Sync + 'static {
    /// The value of a key, if it has one.
    async fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>>;

    /// The keys that start with `prefix`, in the order of their bytes.
    async fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>>;

    /// Checks and makes one change: atomic among all who share the store, and durable once it
    /// returns.
    async fn write(&self, write: StateWrite<'_>) -> Result<Written>;
}

/// A change to one key, and the conditions for making it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct StateWrite<'a> {
    /// The space that holds the key.
    pub space: &'a str,
    /// The key to change.
    pub key: &'a str,
    /// Its new value. `None` removes it.
    pub value: Option<&'a [u8]>,
    /// `None`: whatever it is now. `Some(None)`: only if it is absent. `Some(Some(value))`: only
    /// if it is `value`.
    pub expected: Option<Option<&'a [u8]>>,
    /// The most keys that the space may grow to.
    pub max_keys: u64,
    /// The most that the space's keys and values together may grow to.
    pub max_bytes: u64,
}

/// What became of a [`StateWrite`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// The change was made.
    Done,
    /// The key was not as expected, so nothing changed.
    Mismatch,
    /// The space would have grown past a limit, so nothing changed.
    ///
    /// A write that doesn't grow the space is never refused, so one that is over a lowered limit
    /// can be tidied up.
    OverQuota,
}

/// How much a space holds.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    keys: u64,
    bytes: u64,
}

impl StateWrite<'_> {
    /// The space's usage after this write replaces `current`, or why it must not.
    fn admit(&self, current: Option<&[u8]>, before: Usage) -> Result<Usage, Written> {
        if self.expected.is_some_and(|expected| expected != current) {
            return Err(Written::Mismatch);
        }
        let (old, new) = (self.usage_of(current), self.usage_of(self.value));
        let after = Usage {
            keys: before.keys.saturating_sub(old.keys) + new.keys,
            bytes: before.bytes.saturating_sub(old.bytes) + new.bytes,
        };
        if after.keys > self.max_keys.max(before.keys)
            || after.bytes > self.max_bytes.max(before.bytes)
        {
            return Err(Written::OverQuota);
        }
        Ok(after)
    }

    fn usage_of(&self, value: Option<&[u8]>) -> Usage {
        let entry = |value: &[u8]| Usage { keys: 1, bytes: (self.key.len() + value.len()) as u64 };
        value.map(entry).unwrap_or_default()
    }
}
