//! Copying an SQLite store into the one that a host uses.

use sandplug_sandbox::Result;
use serde_json::Value;

use super::namespace::{Namespace, decode, encode};
use crate::{Error, Host, SqliteStore, StateStore, Written, ownership::SharedHostState};

/// What [`Host::copy_state_from`] has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopiedState {
    /// How many entries it has copied.
    pub copied: u64,
    /// How many were there already.
    pub unchanged: u64,
    /// The space and the key of each that has another value there, which it keeps.
    pub conflicts: Vec<(String, String)>,
}

impl Host {
    /// Copies plugins' state, and the record of what they keep, into this host's store.
    ///
    /// It overwrites nothing and leaves `source` as it is, so it is safe to repeat. What `source`
    /// keeps on the local provider is taken to be in the home of this host's provider.
    pub async fn copy_state_from(&self, source: &SqliteStore) -> Result<CopiedState, Error> {
        if !source.path().is_file() {
            let path = source.path().display();
            return Err(Error::Setting(format!(
                "there is no state store at {path}; check the path"
            )));
        }
        copy(&self.0.state, source).await.map_err(Error::Provider)
    }
}

async fn copy(host: &SharedHostState, source: &SqliteStore) -> Result<CopiedState> {
    let (mut outcome, home) = (CopiedState::default(), host.home_to_record().await?);
    // Backwards, since `kept-ids` must have a pointer before `kept` has its entry.
    for name in source.spaces().await?.into_iter().rev() {
        let parts: Vec<String> = serde_json::from_str(&name).unwrap_or_default();
        let home = match parts.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            // Locks, and the store's own id.
            ["claims" | "pins" | "turns" | "store", ..] => continue,
            ["kept", provider, ..] if *provider == host.provider.name() => home.as_deref(),
            _ => None,
        };
        let target = Namespace::new(&host.store, &[]).sibling(name.clone());
        for key in source.keys(&name, "").await? {
            let Some(mut value) = source.get(&name, &key).await? else { continue };
            if let Some(home) = home {
                let mut record: serde_json::Map<String, Value> = decode(&value)?;
                record.entry("home").or_insert(home.into());
                value = encode(&record)?;
            }
            match target.swap(&key, None, Some(&value)).await? {
                Written::Done => outcome.copied += 1,
                _ if target.get(&key).await? == Some(value) => outcome.unchanged += 1,
                _ => outcome.conflicts.push((name.clone(), key)),
            }
        }
    }
    Ok(outcome)
}
