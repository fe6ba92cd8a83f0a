//! The record, in the state store, of what each scope keeps.
//!
//! A plugin's names and keys never reach a provider. They are looked up here, in the
//! scope's own part, so another scope's are simply not there.

use std::time::{Duration, SystemTime};

use sandplug_sandbox::{Result, Stored};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Kind, SharedHostState,
    backup::{EntryCopy, LedgerBackup},
};
use crate::{
    Written,
    audit::Scope,
    policy::LastingGrants,
    store::namespace::{Namespace, decode, encode},
};

/// A key of an index that no id can be.
const RESTORED: &str = "\nrestored";

/// A kept thing: its provider's id, and what else its kind needs.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record<T> {
    pub(crate) id: String,
    /// The home that it is tied to, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) home: Option<String>,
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
    /// The policy's placeholders at that time, without their values.
    #[serde(default)]
    pub(crate) placeholders: Vec<String>,
    /// Whether a change of its rules has begun, and has not been seen to end.
    #[serde(default)]
    pub(crate) network_is_changing: bool,
    /// Whether the plugin chose its lifetime, so that use does not put its timeout off.
    #[serde(default)]
    pub(crate) has_own_lifetime: bool,
    #[serde(default)]
    pub(crate) grants: LastingGrants,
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
    /// For a snapshot, those that its source's files needed.
    #[serde(default)]
    pub(crate) grants: LastingGrants,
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
    backup: Option<LedgerBackup>,
}

impl Ledger {
    pub(crate) fn new(host: &SharedHostState, scope: &Scope, kind: Kind, max_entries: u32) -> Self {
        let parts = ["kept", host.provider.name(), kind.as_str(), &scope.plugin, &scope.tenant];
        Self::of(host, kind, Namespace::new(&host.store, &parts).max_keys(max_entries))
    }

    fn of(host: &SharedHostState, kind: Kind, entries: Namespace) -> Self {
        let backup = host.backup.as_ref().map(|backup| backup.of(&entries.name));
        Self { entries, index: index(host, kind), backup }
    }

    pub(crate) async fn names(&self) -> Result<Vec<String>> {
        let names = self.entries.keys("").await?;
        let Some(backup) = &self.backup else { return Ok(names) };
        let missing = backup.other_than(&names).await?;
        for copy in &missing {
            self.restore(backup, &copy.name).await?;
        }
        if missing.is_empty() { Ok(names) } else { self.entries.keys("").await }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<Entry<T>>> {
        let entry = read(&self.entries, name).await?;
        match &self.backup {
            Some(backup) if entry.is_none() && backup.has(name) => {
                self.restore(backup, name).await?;
                read(&self.entries, name).await
            }
            Some(backup) if entry.is_some() && !backup.has(name) => {
                if let Ok(_lock) = backup.lock().await {
                    self.back_up(backup, name).await;
                }
                Ok(entry)
            }
            _ => Ok(entry),
        }
    }

    pub(crate) async fn all<T: DeserializeOwned>(&self) -> Result<Vec<Entry<T>>> {
        let mut entries = Vec::new();
        for name in self.names().await? {
            entries.extend(self.get(&name).await?);
        }
        Ok(entries)
    }

    pub(crate) async fn find<T: DeserializeOwned>(&self, id: &str) -> Result<Option<Entry<T>>> {
        let mut found = locate(&self.index, id).await?;
        if found.is_none() && self.backup.is_some() {
            // That restores whatever the store has lost.
            self.names().await?;
            found = locate(&self.index, id).await?;
        }
        Ok(found.filter(|(space, _)| *space == self.entries.name).map(|(_, entry)| entry))
    }

    /// Changes the facts of a sandbox, if it is still kept.
    pub(crate) async fn update(&self, id: &str, change: impl Fn(&mut SandboxFacts)) -> Result<()> {
        while let Some(entry) = self.find::<SandboxFacts>(id).await? {
            let mut record = entry.record.clone();
            change(&mut record.facts);
            if encode(&record)? == entry.raw
                || self.swap(&entry.name, Some(&entry), Some(&record)).await? != Written::Mismatch
            {
                break;
            }
        }
        Ok(())
    }

    /// Replaces the entry for `name`, if it is still `old`.
    pub(crate) async fn swap<T: Serialize>(
        &self,
        name: &str,
        old: Option<&Entry<T>>,
        new: Option<&Record<T>>,
    ) -> Result<Written> {
        let Some(backup) = &self.backup else { return self.swap_in_store(name, old, new).await };
        let _lock = backup.lock().await?;
        backup.remove(name).await?;
        let written = self.swap_in_store(name, old, new).await;
        self.back_up(backup, name).await;
        written
    }

    /// The caller holds the lock. If this fails, the next read of the entry tries again.
    async fn back_up(&self, backup: &LedgerBackup, name: &str) {
        let copying = async {
            let Some(Entry { name, record, raw }) = read::<NoFacts>(&self.entries, name).await?
            else {
                return Ok(());
            };
            backup.put(&EntryCopy { name, id: record.id, entry: decode(&raw)? }).await
        };
        if let Err(failure) = copying.await {
            tracing::warn!(%failure, "cannot back up the record of something that is kept");
        }
    }

    /// Puts an entry back that the store has lost, whatever the quota.
    async fn restore(&self, backup: &LedgerBackup, name: &str) -> Result<()> {
        let _lock = backup.lock().await?;
        let (None, Some(copy)) = (self.entries.get(name).await?, backup.get(name).await?) else {
            return Ok(());
        };
        tracing::warn!("the state store has lost the record of something kept; restoring it");
        self.index.put(RESTORED, Some(&[])).await?;
        self.point_to(&copy.id, name).await?;
        let unlimited = self.entries.sibling(self.entries.name.clone());
        unlimited.swap(name, None, Some(&encode(&copy.entry)?)).await.map(drop)
    }

    async fn point_to(&self, id: &str, name: &str) -> Result<()> {
        let pointer = Pointer { space: self.entries.name.clone(), name: name.into() };
        self.index.put(id, Some(&encode(&pointer)?)).await.map(drop)
    }

    /// A pointer is written before its entry and removed after it, so
    /// no crash can make something that is kept look like an orphan.
    async fn swap_in_store<T: Serialize>(
        &self,
        name: &str,
        old: Option<&Entry<T>>,
        new: Option<&Record<T>>,
    ) -> Result<Written> {
        let (old_id, new_id) = (old.map(|old| &old.record.id), new.map(|new| &new.id));
        if let Some(id) = new_id {
            self.point_to(id, name).await?;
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
    let index = index(host, kind);
    let Some((space, entry)) = locate::<NoFacts>(&index, id).await? else { return Ok(false) };
    // Reading it through its ledger backs it up.
    Ledger::of(host, kind, index.sibling(space)).get::<NoFacts>(&entry.name).await.and(Ok(true))
}

/// Like [`is_kept`], after a write of its entry has failed. That write may still be under way.
pub(crate) async fn is_kept_all_the_same(
    host: &SharedHostState,
    kind: Kind,
    id: &str,
) -> Result<bool> {
    let index = index(host, kind);
    let Some(pointer) = index.get(id).await? else { return Ok(false) };
    let Pointer { space, name } = decode(&pointer)?;
    // No entry is empty, so this changes nothing. Unlike a read, it waits for other writes.
    index.sibling(space).swap(&name, Some(&[]), None).await?;
    is_kept(host, kind, id).await
}

/// Whether the store has ever been found to have lost an entry.
pub(super) async fn was_restored(host: &SharedHostState) -> Result<bool> {
    let mut was = false;
    for kind in [Kind::Sandbox, Kind::Snapshot, Kind::Volume, Kind::Template] {
        was |= index(host, kind).get(RESTORED).await?.is_some();
    }
    Ok(was)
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
