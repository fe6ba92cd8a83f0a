//! One part of the state store, and the records that the host keeps in such parts.

use std::sync::Arc;

use sandplug_sandbox::{Failure, FailureKind, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{StateStore, StateWrite, Written};

const VERSION: u32 = 1;

#[derive(Clone)]
pub(crate) struct Namespace {
    store: Arc<dyn StateStore>,
    pub(crate) name: String,
    max_keys: u64,
    max_bytes: u64,
}

impl Namespace {
    /// As a JSON array, no two lists of parts give the same name.
    pub(crate) fn new(store: &Arc<dyn StateStore>, parts: &[&str]) -> Self {
        let name = Value::from(parts).to_string();
        Self { store: Arc::clone(store), name, max_keys: u64::MAX, max_bytes: u64::MAX }
    }

    /// Another namespace of the same store, by its whole name.
    pub(crate) fn sibling(&self, name: String) -> Self {
        Self { name, ..Self::new(&self.store, &[]) }
    }

    pub(crate) fn max_keys(self, max_keys: u32) -> Self {
        Self { max_keys: max_keys.into(), ..self }
    }

    pub(crate) fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    pub(crate) async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.store.get(&self.name, key).await
    }

    pub(crate) async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.store.keys(&self.name, prefix).await
    }

    pub(crate) async fn put(&self, key: &str, value: Option<&[u8]>) -> Result<Written> {
        self.store.write(self.unconditional(key, value)).await
    }

    pub(crate) async fn swap(
        &self,
        key: &str,
        expected: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Written> {
        let write = StateWrite { expected: Some(expected), ..self.unconditional(key, value) };
        self.store.write(write).await
    }

    fn unconditional<'a>(&'a self, key: &'a str, value: Option<&'a [u8]>) -> StateWrite<'a> {
        let &Self { max_keys, max_bytes, .. } = self;
        StateWrite { space: &self.name, key, value, expected: None, max_keys, max_bytes }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

pub(crate) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { version: VERSION, record }).map_err(|_| unreadable())
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match serde_json::from_slice(bytes) {
        Ok(Versioned { version: VERSION, record }) => Ok(record),
        _ => Err(unreadable()),
    }
}

fn unreadable() -> Failure {
    let message = "the state store holds a record that this host cannot read; upgrade the host";
    Failure::new(FailureKind::Failed, "state.version", message)
}
