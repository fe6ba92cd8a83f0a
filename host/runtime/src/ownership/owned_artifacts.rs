//! The snapshots, volumes and templates that an instance owns.

use std::sync::Mutex;

use futures::future::join_all;
use sandplug_sandbox::{FailureKind, Provider, Result, Stored};

use super::{Kind, artifacts};
use crate::{audit::Trail, lock, policy::LastingGrants};

#[derive(Default)]
pub(crate) struct OwnedArtifacts(Mutex<Vec<Item>>);

#[derive(Clone)]
struct Item {
    kind: Kind,
    /// The plugin's name for it.
    name: String,
    stored: Stored,
    grants: LastingGrants,
}

impl OwnedArtifacts {
    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub(crate) fn names(&self, kind: Kind) -> Vec<String> {
        let items = lock(&self.0);
        items.iter().filter(|item| item.kind == kind).map(|item| item.name.clone()).collect()
    }

    /// Each by its kind, and its id at the provider.
    pub(super) fn describe_all(&self) -> Vec<String> {
        lock(&self.0).iter().map(|it| format!("{} {}", it.kind.as_str(), it.stored.id)).collect()
    }

    pub(crate) fn find(&self, kind: Kind, name: &str) -> Option<(Stored, LastingGrants)> {
        let items = lock(&self.0);
        let item = items.iter().find(|item| item.kind == kind && item.name == name)?;
        Some((item.stored.clone(), item.grants.clone()))
    }

    pub(crate) fn add(&self, kind: Kind, name: String, stored: Stored, grants: LastingGrants) {
        lock(&self.0).push(Item { kind, name, stored, grants });
    }

    /// Gives one up, so that no clean-up deletes it.
    pub(crate) fn disown(&self, kind: Kind, id: &str) {
        lock(&self.0).retain(|item| item.kind != kind || item.stored.id != id);
    }

    pub(crate) async fn delete(&self, provider: &dyn Provider, kind: Kind, id: &str) -> Result<()> {
        artifacts::remove(provider, kind, id).await.map(|()| self.disown(kind, id))
    }

    pub(crate) async fn clear(
        &self,
        provider: &dyn Provider,
        trail: &Trail,
        reason: &str,
    ) -> Result<()> {
        let items = lock(&self.0).clone();
        let deleted = items.iter().map(async |Item { kind, name, stored, .. }| {
            let action = match kind {
                Kind::Volume => "volumes.clean-up",
                Kind::Template => "templates.clean-up",
                _ => "snapshots.clean-up",
            };
            trail.note(action, None, &format_args!("{name}: {reason}"));
            match self.delete(provider, *kind, &stored.id).await {
                // A kept sandbox was started from it. Once that has ended, it is an orphan.
                Err(failure) if failure.kind() == FailureKind::Conflict => Ok(()),
                deleted => deleted,
            }
        });
        join_all(deleted).await.into_iter().collect()
    }
}
