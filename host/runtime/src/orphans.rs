//! Finding what hosts that were killed have left at the provider.

use sandplug_sandbox::{FailureKind, Labels, Result};

use crate::{
    Error, Host,
    labels::{self, PREFIX},
    ledger::{Kind, is_kept, is_overdue},
    site::Site,
    stock,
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

impl Host {
    /// What hosts with this one's home and state store have made, and left behind at their end.
    ///
    /// Sandboxes come first, as they may be using the rest.
    pub async fn orphans(&self) -> Result<Vec<Orphan>, Error> {
        find(&self.0.site).await.map_err(Error::Provider)
    }

    /// Destroys or deletes an orphan. Succeeds if it has gone already.
    pub async fn remove_orphan(&self, orphan: &Orphan) -> Result<(), Error> {
        stock::remove(self.provider().as_ref(), orphan.kind, &orphan.id)
            .await
            .map_err(Error::Provider)
    }
}

async fn find(site: &Site) -> Result<Vec<Orphan>> {
    let ours = Labels::from([(labels::OWNER.into(), PREFIX.into())]);
    let mut marked = Vec::new();
    for mut info in site.provider.list(&ours).await? {
        marked.extend(info.labels.remove(labels::HOST).map(|mark| (Kind::Sandbox, info.id, mark)));
    }
    let prefix = format!("{PREFIX}-{}-", site.presence.lineage().await?);
    for kind in [Kind::Snapshot, Kind::Volume, Kind::Template] {
        let found = match stock::list(&*site.provider, kind, &prefix).await {
            Err(failure) if failure.kind() == FailureKind::Unsupported => continue,
            found => found?,
        };
        for stored in found {
            marked.extend(stock::mark_in(&stored.name).map(|mark| (kind, stored.id, mark.into())));
        }
    }

    let mut orphans = Vec::new();
    for (kind, id, mark) in marked {
        // In this order, since a host that still runs may keep it at any moment.
        let is_left = site.presence.has_ended(&mark).await? && !is_kept(site, kind, &id).await?;
        if is_left || (kind == Kind::Sandbox && is_overdue(site, &id).await?) {
            orphans.push(Orphan { kind, id });
        }
    }
    site.presence.sweep().await.and(Ok(orphans))
}
