//! The gate for snapshots, volumes and templates, which are named, owned and kept alike.

use std::sync::Arc;

use futures::FutureExt;
use sandplug_sandbox::{Failure, FailureKind, Result, Stored};
use tokio_util::sync::CancellationToken;

use super::{SandboxHandle, check_name, views::ArtifactGate};
use crate::{
    Written,
    error::cancelled,
    ownership::{
        Kind, artifacts,
        ids::random_id,
        ledger::{Entry, Ledger, Record, StoredFacts, is_kept_all_the_same},
        owned::{OwnedResources, may_have_succeeded},
    },
    policy::{LastingGrant, LastingGrants, Need, too_many_kept},
};

/// Settings for a snapshot, a volume or a template.
#[derive(Clone, Default)]
pub struct ArtifactOptions {
    pub(crate) name: Option<String>,
    pub(crate) kept: bool,
    /// For a snapshot only.
    pub(crate) memory: Option<bool>,
}

/// A snapshot or a volume that the instance can reach.
pub(super) struct FoundArtifact {
    pub(super) stored: Stored,
    pub(super) grants: LastingGrants,
    pub(super) kept: Option<(Ledger, Entry<StoredFacts>)>,
}

/// Room for one that has been admitted.
pub(super) struct Reservation {
    pub(super) owned: Arc<OwnedResources>,
    pub(super) call: CancellationToken,
    kind: Kind,
    name: String,
    /// If it is to be kept.
    ledger: Option<Ledger>,
    most: u32,
    grants: LastingGrants,
}

impl Reservation {
    /// Makes it the instance's or the scope's, or else deletes it. Returns the plugin's name for it.
    pub(super) async fn fulfil(self, stored: Stored) -> Result<String> {
        let Self { owned, call, kind, name, ledger, most, grants } = self;
        owned.artifacts.add(kind, name.clone(), stored.clone(), grants.clone());
        let facts = StoredFacts { provider_name: stored.name.clone(), grants };
        let outcome = match ledger {
            _ if call.is_cancelled() => Err(cancelled()),
            Some(ledger) => keep(&owned, &ledger, kind, &name, (&stored.id, facts), most).await,
            None => return Ok(name),
        };
        let may_be_kept = match &outcome {
            Ok(()) => true,
            // If the store can't say, `gc` will ask it again.
            Err(failure) if failure.kind() == FailureKind::Unavailable => {
                is_kept_all_the_same(&owned.host, kind, &stored.id).await.unwrap_or(true)
            }
            Err(_) => false,
        };
        if may_be_kept {
            owned.artifacts.disown(kind, &stored.id);
        } else {
            owned.artifacts.delete(&*owned.host.provider, kind, &stored.id).await?;
        }
        outcome.map(|()| name)
    }
}

impl ArtifactGate<'_> {
    /// Creates a snapshot of `source` or, with none, a volume. Returns its name.
    pub(crate) async fn create(
        self,
        source: Option<&SandboxHandle>,
        options: ArtifactOptions,
    ) -> Result<String> {
        let (kind, action) = match source {
            Some(_) => (Kind::Snapshot, "snapshots.create"),
            None => (Kind::Volume, "volumes.create"),
        };
        let mut reservation = self.reserve(kind, action, source, &options, Ok(())).await?;
        if let Some(source) = source {
            let ownership = self.gate.wait(self.gate.find_ownership(source.id())).await?;
            reservation.grants = ownership.map(|it| it.grants()).unwrap_or_default();
            reservation.grants.retain(LastingGrant::is_for_files);
        }
        let source = source.map(|source| source.id().to_owned());
        let work = async move {
            let stored = make(&reservation.owned, kind, source.as_deref(), options.memory).await?;
            reservation.fulfil(stored).await
        };
        self.gate.wait(self.gate.owned.finish(work)).await
    }

    /// Admits a new one, if `decision` allows its particulars.
    pub(super) async fn reserve(
        self,
        kind: Kind,
        action: &'static str,
        source: Option<&SandboxHandle>,
        options: &ArtifactOptions,
        decision: Result<()>,
    ) -> Result<Reservation> {
        let name = options.name.clone().unwrap_or_else(|| random_id(16));
        check_name(&name)?;
        // A create from a cancelled call may still be running.
        self.gate.wait(self.gate.owned.wait_for_tasks().map(Ok)).await?;

        let ledger = self.gate.ledger(kind).filter(|_| options.kept);
        let room = match &ledger {
            Some(ledger) => Need::Keep { kind, kept: self.gate.wait(ledger.names()).await?.len() },
            None if options.kept => Need::Keep { kind, kept: 0 },
            None => Need::NewArtifact { kind, live: self.gate.owned.artifacts.names(kind).len() },
        };
        let decision =
            self.gate.decide(Need::Use(kind)).and_then(|()| self.gate.decide(room)).and(decision);
        self.gate.conclude(action, decision, source.map(SandboxHandle::id), &name).await?;
        if self.lookup(kind, &name).await?.is_some() {
            return Err(exists(kind, &name));
        }

        let (owned, call) = (Arc::clone(&self.gate.owned), self.gate.live_call()?);
        let (most, grants) = (self.gate.policy.max_kept(kind), LastingGrants::new());
        Ok(Reservation { owned, call, kind, name, ledger, most, grants })
    }

    pub(crate) async fn list(self, kind: Kind) -> Result<Vec<String>> {
        let action = match kind {
            Kind::Volume => "volumes.list",
            Kind::Template => "templates.list",
            _ => "snapshots.list",
        };
        self.gate.admit(action, Need::Use(kind), None, &"").await?;
        let mut names = self.gate.owned.artifacts.names(kind);
        if let Some(ledger) = self.gate.ledger(kind) {
            names.extend(self.gate.wait(ledger.names()).await?);
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub(crate) async fn delete(self, kind: Kind, name: &str) -> Result<()> {
        let action = match kind {
            Kind::Volume => "volumes.delete",
            Kind::Template => "templates.delete",
            _ => "snapshots.delete",
        };
        let FoundArtifact { stored, kept, .. } = self.find(action, kind, name).await?;
        let owned = Arc::clone(&self.gate.owned);
        let work = async move {
            owned.artifacts.delete(&*owned.host.provider, kind, &stored.id).await?;
            if let Some((ledger, entry)) = kept {
                ledger.swap(&entry.name, Some(&entry), None).await?;
            }
            Ok(())
        };
        self.gate.live_call()?;
        let deleted = self.gate.wait(self.gate.owned.finish(work)).await;
        deleted.map_err(|failure| in_plugins_words(failure, kind, name))
    }

    pub(super) async fn find(
        self,
        action: &'static str,
        kind: Kind,
        name: &str,
    ) -> Result<FoundArtifact> {
        self.gate.admit(action, Need::Use(kind), None, &name).await?;
        self.lookup(kind, name).await?.ok_or_else(|| missing(kind, name))
    }

    pub(super) async fn lookup(self, kind: Kind, name: &str) -> Result<Option<FoundArtifact>> {
        if let Some((stored, grants)) = self.gate.owned.artifacts.find(kind, name) {
            return Ok(Some(FoundArtifact { stored, grants, kept: None }));
        }
        let Some(ledger) = self.gate.ledger(kind).filter(|_| check_name(name).is_ok()) else {
            return Ok(None);
        };
        let entry = self.gate.wait(ledger.get::<StoredFacts>(name)).await?;
        if let Some(entry) = &entry {
            self.gate.owned.host.require_here(entry).await?;
        }
        Ok(entry.map(|entry| FoundArtifact {
            stored: entry.record.clone().into(),
            grants: entry.record.facts.grants.clone(),
            kept: Some((ledger, entry)),
        }))
    }
}

async fn make(
    owned: &OwnedResources,
    kind: Kind,
    source: Option<&str>,
    memory: Option<bool>,
) -> Result<Stored> {
    let provider = &*owned.host.provider;
    let name = artifacts::new_name(owned.host.liveness.mark().await);
    let made = match source {
        Some(sandbox) => provider.snapshots()?.create(sandbox, &name, memory).await,
        None => provider.volumes()?.create(&name).await,
    };
    if made.as_ref().is_err_and(may_have_succeeded) {
        for stray in artifacts::list(provider, kind, &name).await.unwrap_or_default() {
            let _ = artifacts::remove(provider, kind, &stray.id).await;
        }
    }
    made
}

/// Other instances of the scope may have taken the name, or the last place, meanwhile.
async fn keep(
    owned: &OwnedResources,
    ledger: &Ledger,
    kind: Kind,
    name: &str,
    (id, facts): (&str, StoredFacts),
    most: u32,
) -> Result<()> {
    owned.host.provider.flush().await?;
    let record = Record { id: id.into(), home: owned.host.home_to_record().await?, facts };
    match ledger.swap(name, None, Some(&record)).await? {
        Written::Done => Ok(()),
        Written::Mismatch => Err(exists(kind, name)),
        Written::OverQuota => Err(too_many_kept(kind, most as usize)),
    }
}

/// A provider's message has its own id in it, which means nothing to the plugin.
fn in_plugins_words(failure: Failure, kind: Kind, name: &str) -> Failure {
    if !failure.code().ends_with(".in-use") {
        return failure;
    }
    let message =
        format!("a sandbox uses the {} `{name}`; destroy that sandbox first", kind.as_str());
    Failure::new(failure.kind(), failure.code().to_owned(), message)
}

fn exists(kind: Kind, name: &str) -> Failure {
    let kind = kind.as_str();
    let message = format!("there is a {kind} `{name}` already; delete it, or choose another name");
    Failure::new(FailureKind::Conflict, format!("{kind}.exists"), message)
}

fn missing(kind: Kind, name: &str) -> Failure {
    match kind {
        Kind::Volume => Failure::no_such_volume(name),
        Kind::Template => {
            let message = format!("the plugin has built no template `{name:.128}`");
            Failure::new(FailureKind::NotFound, "template.not-found", message)
        }
        _ => Failure::no_such_snapshot(name),
    }
}
