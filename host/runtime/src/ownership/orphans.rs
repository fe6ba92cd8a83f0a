//! Finding what hosts that were killed have left at the provider.

use sandplug_sandbox::{FailureKind, Labels, Result};

use super::{
    Kind, SharedHostState, artifacts,
    labels::{self, PREFIX},
    ledger::{is_kept, is_overdue},
};

/// A sandbox, snapshot, volume or template that no instance owns any more, and no scope keeps.
///
/// A kept sandbox is one too, once it is past its `max-lifetime`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Orphan {
    /// What it is.
    pub kind: Kind,
    /// The provider's id for it.
    pub id: String,
}

pub(crate) async fn find(host: &SharedHostState) -> Result<Vec<Orphan>> {
    let ours = Labels::from([(labels::OWNER.into(), PREFIX.into())]);
    let mut marked = Vec::new();
    for mut info in host.provider.list(&ours).await? {
        marked.extend(info.labels.remove(labels::HOST).map(|mark| (Kind::Sandbox, info.id, mark)));
    }
    let prefix = format!("{PREFIX}-{}-", host.liveness.lineage().await?);
    for kind in [Kind::Snapshot, Kind::Volume, Kind::Template] {
        let found = match artifacts::list(&*host.provider, kind, &prefix).await {
            Err(failure) if failure.kind() == FailureKind::Unsupported => continue,
            found => found?,
        };
        for stored in found {
            marked.extend(
                artifacts::mark_in(&stored.name).map(|mark| (kind, stored.id, mark.into())),
            );
        }
    }

    let mut orphans = Vec::new();
    for (kind, id, mark) in marked {
        // In this order, since a host that still runs may keep it at any moment.
        let is_left = host.liveness.has_ended(&mark).await? && !is_kept(host, kind, &id).await?;
        if is_left || (kind == Kind::Sandbox && is_overdue(host, &id).await?) {
            orphans.push(Orphan { kind, id });
        }
    }
    host.liveness.sweep().await.and(Ok(orphans))
}
