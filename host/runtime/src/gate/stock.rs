//! The gate for snapshots, volumes and templates, which are named, owned and kept alike.

use std::sync::Arc;

use futures::FutureExt;
use sandplug_sandbox::{Failure, FailureKind, Result, Stored};
use tokio_util::sync::CancellationToken;

use super::{Gate, SandboxHandle, check_name};
use crate::{
    Written,
    error::cancelled,
    ownership::{
        Kind, artifacts,
        ids::random_id,
        ledger::{Entry, Ledger, Record, StoredFacts},
        owned::{Fleet, leaves_doubt},
    },
    policy::{Need, too_many_kept},
};

/// Settings for a snapshot, a volume or a template.
#[derive(Clone, Default)]
pub struct StockOptions {
    pub(crate) name: Option<String>,
    pub(crate) kept: bool,
    /// For a snapshot only.
    pub(crate) memory: Option<bool>,
}

/// A snapshot or a volume that the instance can reach.
pub(super) struct Found {
    pub(super) stored: Stored,
    pub(super) kept: Option<(Ledger, Entry<StoredFacts>)>,
}

/// Room for one that has been admitted.
pub(super) struct Place {
    pub(super) fleet: Arc<Fleet>,
    pub(super) call: CancellationToken,
    kind: Kind,
    name: String,
    /// If it is to be kept.
    ledger: Option<Ledger>,
    most: u32,
}

impl Place {
    /// Makes it the instance's or the scope's, or else deletes it. Returns the plugin's name for it.
    pub(super) async fn fill(self, stored: Stored) -> Result<String> {
        let Self { fleet, call, kind, name, ledger, most } = self;
        fleet.shelf.add(kind, name.clone(), stored.clone());
        let outcome = match ledger {
            _ if call.is_cancelled() => Err(cancelled()),
            Some(ledger) => keep(&ledger, kind, &name, &stored, most).await,
            None => return Ok(name),
        };
        match outcome {
            Ok(()) => fleet.shelf.discharge(kind, &stored.id),
            Err(_) => fleet.shelf.delete(&*fleet.site.provider, kind, &stored.id).await?,
        }
        outcome.map(|()| name)
    }
}

impl Gate {
    /// Creates a snapshot of `source` or, with none, a volume. Returns its name.
    pub(crate) async fn create_stock(
        &self,
        source: Option<&SandboxHandle>,
        options: StockOptions,
    ) -> Result<String> {
        let (kind, action) = match source {
            Some(_) => (Kind::Snapshot, "snapshots.create"),
            None => (Kind::Volume, "volumes.create"),
        };
        let place = self.reserve(kind, action, source, &options, Ok(())).await?;
        let source = source.map(|source| source.id().to_owned());
        let work = async move {
            let stored = make(&place.fleet, kind, source.as_deref(), options.memory).await?;
            place.fill(stored).await
        };
        self.wait(self.fleet.finish(work)).await
    }

    /// Admits a new one, if `decision` allows its particulars.
    pub(super) async fn reserve(
        &self,
        kind: Kind,
        action: &'static str,
        source: Option<&SandboxHandle>,
        options: &StockOptions,
        decision: Result<()>,
    ) -> Result<Place> {
        let name = options.name.clone().unwrap_or_else(|| random_id(16));
        check_name(&name)?;
        // A create from a cancelled call may still be on its way to the shelf.
        self.wait(self.fleet.settle().map(Ok)).await?;

        let ledger = self.ledger(kind).filter(|_| options.kept);
        let room = match &ledger {
            Some(ledger) => Need::Keep { kind, kept: self.wait(ledger.names()).await?.len() },
            None if options.kept => Need::Keep { kind, kept: 0 },
            None => Need::NewStock { kind, live: self.fleet.shelf.names(kind).len() },
        };
        let decision = self.decide(Need::Use(kind)).and_then(|()| self.decide(room)).and(decision);
        self.conclude(action, decision, source.map(SandboxHandle::id), &name).await?;
        if self.lookup(kind, &name).await?.is_some() {
            return Err(exists(kind, &name));
        }

        let (fleet, call) = (Arc::clone(&self.fleet), self.live_call()?);
        Ok(Place { fleet, call, kind, name, ledger, most: self.policy.max_kept(kind) })
    }

    pub(crate) async fn list_stock(&self, kind: Kind) -> Result<Vec<String>> {
        let action = match kind {
            Kind::Volume => "volumes.list",
            Kind::Template => "templates.list",
            _ => "snapshots.list",
        };
        self.admit(action, Need::Use(kind), None, &"").await?;
        let mut names = self.fleet.shelf.names(kind);
        if let Some(ledger) = self.ledger(kind) {
            names.extend(self.wait(ledger.names()).await?);
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub(crate) async fn delete_stock(&self, kind: Kind, name: &str) -> Result<()> {
        let action = match kind {
            Kind::Volume => "volumes.delete",
            Kind::Template => "templates.delete",
            _ => "snapshots.delete",
        };
        let Found { stored, kept } = self.find_stock(action, kind, name).await?;
        let fleet = Arc::clone(&self.fleet);
        let work = async move {
            fleet.shelf.delete(&*fleet.site.provider, kind, &stored.id).await?;
            if let Some((ledger, entry)) = kept {
                ledger.swap(&entry.name, Some(&entry), None).await?;
            }
            Ok(())
        };
        self.live_call()?;
        let deleted = self.wait(self.fleet.finish(work)).await;
        deleted.map_err(|failure| in_plugins_words(failure, kind, name))
    }

    pub(super) async fn find_stock(
        &self,
        action: &'static str,
        kind: Kind,
        name: &str,
    ) -> Result<Found> {
        self.admit(action, Need::Use(kind), None, &name).await?;
        self.lookup(kind, name).await?.ok_or_else(|| missing(kind, name))
    }

    pub(super) async fn lookup(&self, kind: Kind, name: &str) -> Result<Option<Found>> {
        if let Some(stored) = self.fleet.shelf.find(kind, name) {
            return Ok(Some(Found { stored, kept: None }));
        }
        let Some(ledger) = self.ledger(kind).filter(|_| check_name(name).is_ok()) else {
            return Ok(None);
        };
        let entry = self.wait(ledger.get::<StoredFacts>(name)).await?;
        Ok(entry.map(|entry| Found {
            stored: entry.record.clone().into(),
            kept: Some((ledger, entry)),
        }))
    }
}

async fn make(
    fleet: &Fleet,
    kind: Kind,
    source: Option<&str>,
    memory: Option<bool>,
) -> Result<Stored> {
    let provider = &*fleet.site.provider;
    let name = artifacts::new_name(fleet.site.presence.mark().await);
    let made = match source {
        Some(sandbox) => provider.snapshots()?.create(sandbox, &name, memory).await,
        None => provider.volumes()?.create(&name).await,
    };
    if made.as_ref().is_err_and(leaves_doubt) {
        for stray in artifacts::list(provider, kind, &name).await.unwrap_or_default() {
            let _ = artifacts::remove(provider, kind, &stray.id).await;
        }
    }
    made
}

/// Other instances of the scope may have taken the name, or the last place, meanwhile.
async fn keep(ledger: &Ledger, kind: Kind, name: &str, stored: &Stored, most: u32) -> Result<()> {
    let facts = StoredFacts { provider_name: stored.name.clone() };
    match ledger.swap(name, None, Some(&Record { id: stored.id.clone(), facts })).await? {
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
    let message = format!("a sandbox uses the {} `{name}`; destroy that first", kind.as_str());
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
