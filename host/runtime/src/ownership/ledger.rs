//! The record, in the state store, of what each scope keeps.
//!
//! A plugin's names and keys never reach a provider. They are looked up here, in the
//! scope's own part, so another scope's are simply not there.

use std::time::{Duration, SystemTime};

use sandplug_sandbox::{Result, Stored};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Kind, SharedHostState};
use crate::{
    Written,
    audit::Scope,
    store::namespace::{Namespace, decode, encode},
};

/// A kept thing: its provider's id, and what else its kind needs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record<T> {
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) facts: T,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SandboxFacts {
    pub(crate) created_at: SystemTime,
    /// What a resume gives it by default.
    pub(crate) lifetime: Duration,
    pub(crate) max_lifetime: Duration,
    /// The policy's allow and deny lists when its rules were last set.
    pub(crate) network: [Vec<String>; 2],
}

impl SandboxFacts {
    pub(crate) fn age(&self) -> Duration {
        self.created_at.elapsed().unwrap_or_default()
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.age() > self.max_lifetime
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredFacts {
    pub(crate) provider_name: String,
}

impl From<Record<StoredFacts>> for Stored {
    fn from(record: Record<StoredFacts>) -> Self {
        Self::new(record.id, record.facts.provider_name)
    }
}

/// A record as it was read.
#[derive(Clone)]
pub(crate) struct Entry<T> {
    pub(crate) name: String,
    pub(crate) record: Record<T>,
    raw: Vec<u8>,
}

/// Where the entry for a provider's id is. It may be stale; the entry decides.
#[derive(Serialize, Deserialize)]
struct Pointer {
    space: String,
    name: String,
}

#[derive(Deserialize)]
struct NoFacts {}

/// One scope's kept things of one kind, on one provider.
#[derive(Clone)]
pub(crate) struct Ledger {
    entries: Namespace,
    index: Namespace,
}

impl Ledger {
    pub(crate) fn new(host: &SharedHostState, scope: &Scope, kind: Kind, max_entries: u32) -> Self {
        let parts = ["kept", host.provider.name(), kind.as_str(), &scope.plugin, &scope.tenant];
        let entries = Namespace::new(&host.store, &parts).max_keys(max_entries);
        Self { entries, index: index(host, kind) }
    }

    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        self.entries.keys("").await
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<Entry<T>>> {
        read(&self.entries, name).await
    }

    pub(crate) async fn all<T: DeserializeOwned>(&self) -> Result<Vec<Entry<T>>> {
        let mut entries = Vec::new();
        for name in self.names().await? {
            entries.extend(self.get(&name).await?);
        }
        Ok(entries)
    }

    pub(crate) async fn find<T: DeserializeOwned>(&self, id: &str) -> Result<Option<Entry<T>>> {
        let found = locate(&self.index, id).await?;
        Ok(found.filter(|(space, _)| *space == self.entries.name).map(|(_, entry)| entry))
    }

    /// Replaces the entry for `name`, if it is still `old`.
    ///
    /// A pointer is written before its entry and removed after it, so
    /// no crash can make something that is kept look like an orphan.
    pub(crate) async fn swap<T: Serialize>(
        &self,
        name: &str,
        old: Option<&Entry<T>>,
        new: Option<&Record<T>>,
    ) -> Result<Written> {
        let (old_id, new_id) = (old.map(|old| &old.record.id), new.map(|new| &new.id));
        if let Some(id) = new_id {
            let pointer = Pointer { space: self.entries.name.clone(), name: name.into() };
            self.index.put(id, Some(&encode(&pointer)?)).await?;
        }
        let value = new.map(encode).transpose()?;
        let written = self.entries.swap(name, old.map(|old| &*old.raw), value.as_deref()).await?;
        let unused = if matches!(written, Written::Done) { old_id } else { new_id };
        if let Some(id) = unused.filter(|_| old_id != new_id) {
            let _ = self.index.put(id, None).await;
        }
        Ok(written)
    }
}

/// Whether any scope keeps it.
pub(crate) async fn is_kept(host: &SharedHostState, kind: Kind, id: &str) -> Result<bool> {
    Ok(locate::<NoFacts>(&index(host, kind), id).await?.is_some())
}

/// Whether it is a kept sandbox that is past its `max-lifetime`. Not every provider ends those.
pub(crate) async fn is_overdue(host: &SharedHostState, id: &str) -> Result<bool> {
    let found = locate::<SandboxFacts>(&index(host, Kind::Sandbox), id).await?;
    Ok(found.is_some_and(|(_, entry)| entry.record.facts.is_overdue()))
}

fn index(host: &SharedHostState, kind: Kind) -> Namespace {
    Namespace::new(&host.store, &["kept-ids", host.provider.name(), kind.as_str()])
}

async fn locate<T: DeserializeOwned>(
    index: &Namespace,
    id: &str,
) -> Result<Option<(String, Entry<T>)>> {
    let Some(pointer) = index.get(id).await? else { return Ok(None) };
    let Pointer { space, name } = decode(&pointer)?;
    let entry = read(&index.sibling(space.clone()), &name).await?;
    Ok(entry.filter(|entry| entry.record.id == id).map(|entry| (space, entry)))
}

async fn read<T: DeserializeOwned>(space: &Namespace, name: &str) -> Result<Option<Entry<T>>> {
    let Some(raw) = space.get(name).await? else { return Ok(None) };
    Ok(Some(Entry { name: name.into(), record: decode(&raw)?, raw }))
}
