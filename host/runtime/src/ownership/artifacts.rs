//! Artifacts: the snapshots, volumes and templates at the provider, which the host treats alike.
//!
//! They take no labels, so their names say who made them: `sandplug-MARK-RANDOM`.

use sandplug_sandbox::{FailureKind, Provider, Result, Stored};

use super::{Kind, ids::random_id, labels::PREFIX};

pub(crate) fn new_name(mark: Option<&str>) -> String {
    format!("{PREFIX}-{}-{}", mark.unwrap_or("unmarked"), random_id(16))
}

/// Some providers list snapshots among their templates. No snapshot's name holds this.
const OF_TEMPLATE: &str = "-t-";

pub(crate) fn new_template_name(mark: Option<&str>) -> String {
    format!("{PREFIX}-{}{OF_TEMPLATE}{}", mark.unwrap_or("unmarked"), random_id(12))
}

pub(crate) fn mark_in(name: &str) -> Option<&str> {
    let rest = name.strip_prefix(PREFIX)?.strip_prefix('-')?;
    Some(rest.rsplit_once(OF_TEMPLATE).or(rest.rsplit_once('-'))?.0)
}

pub(crate) async fn list(provider: &dyn Provider, kind: Kind, prefix: &str) -> Result<Vec<Stored>> {
    let mut found = match kind {
        Kind::Snapshot => provider.snapshots()?.list(prefix).await?,
        Kind::Volume => provider.volumes()?.list(prefix).await?,
        Kind::Template => {
            let names = provider.templates()?.list(prefix).await?.into_iter().map(|it| it.name);
            names
                .filter(|name| name.contains(OF_TEMPLATE))
                .map(|it| Stored::new(&it, &it))
                .collect()
        }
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
        Kind::Template => provider.templates()?.delete(id).await,
        Kind::Sandbox => match provider.open(id).await {
            Err(failure) if failure.kind() == FailureKind::NotFound => Ok(()),
            sandbox => sandbox?.destroy().await,
        },
    }
}
