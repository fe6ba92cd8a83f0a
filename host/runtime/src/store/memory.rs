//! A store that ends with the process.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    ops::Bound,
    sync::{Arc, Mutex},
};

use sandplug_sandbox::{Result, async_trait};

use super::{StateStore, StateWrite, Usage, Written};
use crate::lock;

/// A [`StateStore`] in memory, for tests and for hosts with no disk. Clones share their content.
#[derive(Clone, Default)]
pub struct MemoryStore {
    spaces: Arc<Mutex<HashMap<String, Namespace>>>,
}

#[derive(Default)]
struct Namespace {
    entries: BTreeMap<String, Vec<u8>>,
    usage: Usage,
}

#[async_trait]
impl StateStore for MemoryStore {
    async fn get(&self, space: &str, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(lock(&self.spaces).get(space).and_then(|space| space.entries.get(key)).cloned())
    }

    async fn keys(&self, space: &str, prefix: &str) -> Result<Vec<String>> {
        let spaces = lock(&self.spaces);
        let Some(space) = spaces.get(space) else { return Ok(Vec::new()) };
        let onwards = space.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        Ok(onwards.map(|(key, _)| key).take_while(|key| key.starts_with(prefix)).cloned().collect())
    }

    async fn write(&self, write: StateWrite<'_>) -> Result<Written> {
        let mut spaces = lock(&self.spaces);
        let mut space = spaces.remove(write.space).unwrap_or_default();
        let written = space.write(&write);
        if !space.entries.is_empty() {
            spaces.insert(write.space.into(), space);
        }
        Ok(written)
    }
}

impl Namespace {
    fn write(&mut self, write: &StateWrite<'_>) -> Written {
        let current = self.entries.get(write.key).map(Vec::as_slice);
        self.usage = match write.admit(current, self.usage) {
            Ok(usage) => usage,
            Err(refusal) => return refusal,
        };
        match write.value {
            Some(value) => self.entries.insert(write.key.into(), value.into()),
            None => self.entries.remove(write.key),
        };
        Written::Done
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
