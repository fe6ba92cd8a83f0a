//! Snapshots and volumes at the provider, which the host treats alike.
//!
//! They take no labels, so their names say who made them: `sandplug-MARK-RANDOM`.

use sandplug_sandbox::{FailureKind, Provider, Result, Stored};

use crate::{labels::PREFIX, ledger::Kind, site::random_id};

pub(crate) fn new_name(mark: Option<&str>) -> String {
    format!("{PREFIX}-{}-{}", mark.unwrap_or("unmarked"), random_id(16))
}

pub(crate) fn mark_in(name: &str) -> Option<&str> {
    Some(name.strip_prefix(PREFIX)?.strip_prefix('-')?.rsplit_once('-')?.0)
}

pub(crate) async fn list(provider: &dyn Provider, kind: Kind, prefix: &str) -> Result<Vec<Stored>> {
    let mut found = match kind {
        Kind::Snapshot => provider.snapshots()?.list(prefix).await?,
        Kind::Volume => provider.volumes()?.list(prefix).await?,
        Kind::Sandbox => Vec::new(),
    };
    found.retain(|stored| stored.name.starts_with(prefix));
    Ok(found)
}

/// Succeeds if there is none.
pub(crate) async fn remove(provider: &dyn Provider, kind: Kind, id: &str) -> Result<()> {
    match kind {
        Kind::Snapshot => provider.snapshots()?.delete(id).await,
        Kind::Volume => provider.volumes()?.delete(id).await,
        Kind::Sandbox => match provider.open(id).await {
            Err(failure) if failure.kind() == FailureKind::NotFound => Ok(()),
            sandbox => sandbox?.destroy().await,
        },
    }
}
