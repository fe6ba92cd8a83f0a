//! Finding what hosts that were killed have left at the provider.

use sandplug_sandbox::{FailureKind, Labels, Result};

use super::{
    Kind, SharedHostState, artifacts,
    labels::{self, PREFIX},
    ledger::{is_kept, is_overdue, was_restored},
    liveness::made_backups,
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

/// What ended hosts have left, and the state store does not keep.
#[derive(Default)]
pub(crate) struct Leftovers {
    pub(crate) orphans: Vec<Orphan>,
    /// Those that may have been kept in a store that is lost.
    pub(crate) unrecorded: Vec<Orphan>,
}

pub(crate) async fn find(host: &SharedHostState) -> Result<Leftovers> {
    let (mut found, mut unkept, mut knows_old_hosts) = (Leftovers::default(), Vec::new(), false);
    for (orphan, mark) in list_marked(host).await? {
        // In this order, since a host that still runs may keep it at any moment.
        let has_ended = host.liveness.has_ended(&mark).await?;
        if is_kept(host, orphan.kind, &orphan.id).await? {
            knows_old_hosts |= !made_backups(&mark);
            if orphan.kind == Kind::Sandbox && is_overdue(host, &orphan.id).await? {
                found.orphans.push(orphan);
            }
        } else if has_ended {
            unkept.push((orphan, mark));
        }
    }
    host.liveness.sweep().await?;

    if let Some(backup) = &host.backup {
        backup.sweep().await?;
        // Where a host made no backups, only something else of such a host's vouches for the store.
        let (ids, trusts_store) =
            (backup.ids().await?, knows_old_hosts && !was_restored(host).await?);
        let may_be_kept = |(orphan, mark): &mut (Orphan, String)| {
            ids.contains(&orphan.id) || !(made_backups(mark) || trusts_store)
        };
        found.unrecorded.extend(unkept.extract_if(.., may_be_kept).map(|(orphan, _)| orphan));
    }
    found.orphans.extend(unkept.into_iter().map(|(orphan, _)| orphan));
    found.orphans.sort_by_key(|orphan| orphan.kind != Kind::Sandbox);
    Ok(found)
}

/// All at the provider that a host has made, with that host's mark.
async fn list_marked(host: &SharedHostState) -> Result<Vec<(Orphan, String)>> {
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
    Ok(marked.into_iter().map(|(kind, id, mark)| (Orphan { kind, id }, mark)).collect())
}
