//! The gate for sandboxes that outlive the instance.

use std::{
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use sandplug_sandbox::{Failure, FailureKind, Result, SandboxInfo, SandboxState};

use super::{
    Claim, SandboxHandle, claims::KEEP, network::rules_as_text, ownership::Ownership,
    views::KeptGate,
};
use crate::{
    Written,
    ownership::{
        Kind,
        ledger::{Entry, Ledger, Record, SandboxFacts},
        owned::OwnedResources,
        plan::LifetimeSource,
        renewals::Term,
    },
    policy::{Need, too_many_kept},
    store::namespace::{Namespace, encode},
};

/// How many keys of sandboxes past their time a scope remembers outside its quota.
const MAX_LOST: u32 = 100_000;

impl KeptGate<'_> {
    pub(crate) async fn existing(self, claim: &Claim) -> Result<Option<SandboxHandle>> {
        self.gate.admit("kept.open", KEEP, claim.seen.as_deref(), &claim.key).await?;
        match self.entry(claim).await? {
            Some(entry) => self.reopen(&claim.ledger, &entry).await.map(Some),
            None if self.gate.wait(self.lost_keys().get(&claim.key)).await?.is_some() => {
                Err(lost(&claim.key))
            }
            None => Ok(None),
        }
    }

    pub(crate) async fn keep(self, claim: &mut Claim, sandbox: &SandboxHandle) -> Result<()> {
        let ownership = self.gate.admit_change("kept.keep", KEEP, sandbox, &claim.key).await?;
        let old = self.entry_to_end("kept.keep", claim).await?;
        let tracked = match ownership {
            Ownership::Kept(_, entry) if entry.name == claim.key => return Ok(()),
            Ownership::Owned(tracked) if !tracked.creation.is_durable => {
                let message = "a disposable sandbox can't be kept; create one without that setting";
                return Err(Failure::new(FailureKind::Conflict, "sandbox.disposable", message));
            }
            Ownership::Owned(tracked) if !tracked.creation.mounts_owned => tracked,
            Ownership::Owned(_) => {
                let message = "the sandbox can't be kept, because it mounts a volume that is deleted when the instance ends; mount a kept volume";
                return Err(Failure::new(FailureKind::Conflict, "volume.not-kept", message));
            }
            _ => {
                let message = format!("sandbox {} is kept under another key", sandbox.id());
                return Err(Failure::new(FailureKind::Conflict, "sandbox.not-owned", message));
            }
        };
        let facts = SandboxFacts {
            created_at: SystemTime::now() - tracked.created.elapsed(),
            lifetime: tracked.creation.lifetime,
            max_lifetime: tracked.creation.max_lifetime,
            network: rules_as_text(&self.gate.policy.network()),
            placeholders: self.gate.secrets().placeholders_as_text(),
            network_is_changing: false,
            has_own_lifetime: tracked.creation.lifetime_source == LifetimeSource::Plugin,
            grants: tracked.creation.grants,
        };
        let home = self.gate.owned.host.home_to_record().await?;
        let record = Record { id: sandbox.id().into(), home, facts };
        let (owned, lost_keys) = (Arc::clone(&self.gate.owned), self.lost_keys());
        let (ledger, key) = (claim.ledger.clone(), claim.key.clone());

        // Its setup must be on the disk before the ledger names it, or what it replaces has gone.
        self.gate.wait(self.gate.owned.host.provider.flush()).await?;
        self.gate.owned.pins.watch(&sandbox.0);

        // From here on, a trap must not destroy what the ledger may already name.
        self.gate.live_call()?;
        let tracked = self.gate.owned.disown(sandbox.id());
        let work = async move {
            let written = enter(&owned, &ledger, &lost_keys, &key, old.as_ref(), &record).await;
            match (&written, tracked, old) {
                (Ok(Written::Done), _, Some(old)) => discard(&owned, &old, "replaced").await,
                (Ok(Written::Done), ..) | (_, None, _) => {}
                (_, Some(mut tracked), _) => {
                    tracked.creation.may_be_kept |= written.is_err();
                    owned.own(tracked);
                }
            }
            written
        };
        match self.gate.wait(self.gate.owned.finish(work)).await? {
            Written::Done => claim.seen = Some(sandbox.id().into()),
            Written::Mismatch => return Err(claim.ended()),
            Written::OverQuota => {
                let denial =
                    too_many_kept(Kind::Sandbox, self.gate.policy.max_kept(Kind::Sandbox) as usize);
                return self
                    .gate
                    .conclude("kept.keep", Err(denial), Some(sandbox.id()), &claim.key)
                    .await;
            }
        }
        Ok(())
    }

    pub(crate) async fn forget(self, claim: &Claim) -> Result<()> {
        self.gate.admit("kept.forget", KEEP, claim.seen.as_deref(), &claim.key).await?;
        let old = self.entry_to_end("kept.forget", claim).await?;
        let (owned, lost_keys) = (Arc::clone(&self.gate.owned), self.lost_keys());
        let (ledger, key) = (claim.ledger.clone(), claim.key.clone());
        let work = async move {
            if let Some(old) = old {
                owned.destroy_kept(&old.record.id).await?;
                ledger.swap(&key, Some(&old), None).await?;
            }
            lost_keys.put(&key, None).await.map(drop)
        };
        self.gate.wait(self.gate.owned.finish(work)).await
    }

    pub(crate) async fn list_keys(self) -> Result<Vec<String>> {
        self.gate.admit("kept.list", KEEP, None, &"").await?;
        let mut keys = self.gate.wait(self.lost_keys().keys("")).await?;
        if let Some(ledger) = self.gate.ledger(Kind::Sandbox) {
            keys.extend(self.gate.wait(ledger.names()).await?);
        }
        keys.sort();
        keys.dedup();
        Ok(keys)
    }

    pub(super) async fn reopen(
        self,
        ledger: &Ledger,
        entry: &Entry<SandboxFacts>,
    ) -> Result<SandboxHandle> {
        self.require_here(entry).await?;
        let sandbox =
            match self.gate.wait(self.gate.owned.host.provider.open(&entry.record.id)).await {
                Err(failure)
                    if matches!(failure.kind(), FailureKind::NotFound | FailureKind::Gone) =>
                {
                    return Err(lost(&entry.name));
                }
                opened => opened?,
            };
        if self.gate.is_lent(sandbox.id()) {
            return Ok(SandboxHandle(sandbox));
        }
        let info = match self.gate.wait(sandbox.info()).await {
            Err(failure) if failure.kind() == FailureKind::Gone => return Err(lost(&entry.name)),
            info => info?,
        };
        let facts = &entry.record.facts;
        if let Err(denial) = self.decide_reuse(&info, facts) {
            self.gate.trail().record("kept.open", Some(&info.id), &entry.name, Some(&denial))?;
            return Err(denial);
        }
        self.gate.owned.pins.watch(&sandbox);
        let sandbox = SandboxHandle(sandbox);
        self.gate.network().bind(&sandbox, ledger).await?;
        self.renew(&sandbox, &info, facts).await.map(|()| sandbox)
    }

    /// Holds a kept sandbox to today's policy. One that doesn't fit is denied, and left as it is.
    fn decide_reuse(self, info: &SandboxInfo, facts: &SandboxFacts) -> Result<()> {
        self.gate.sandboxes().decide_grants(&facts.grants)?;
        self.gate.decide(Need::Existing(info))?;
        if info.public_ports {
            self.gate.policy.decide(Need::PublicPorts)?;
        }
        self.gate.decide(Need::Lifetime(Duration::from_secs(facts.age().as_secs())))
    }

    /// Opening it is a use, and comes before the resume that a timeout could otherwise overtake.
    async fn renew(
        self,
        sandbox: &SandboxHandle,
        info: &SandboxInfo,
        facts: &SandboxFacts,
    ) -> Result<()> {
        if facts.has_own_lifetime {
            return Ok(());
        }
        let most = facts.max_lifetime.min(self.gate.policy.max_lifetime());
        let term = Term::new(facts.lifetime, most.saturating_sub(facts.age()));
        let left = match info.expires_at.filter(|_| info.state == SandboxState::Running) {
            Some(timeout) => timeout.duration_since(SystemTime::now()).unwrap_or_default(),
            None => facts.lifetime,
        };
        self.gate.owned.renewals.add(&sandbox.0, Weak::new(), term, left);
        self.gate.note_use(sandbox.id()).await
    }

    /// A part of the state store for this scope's keys on this provider.
    pub(super) fn kept_namespace(self, what: &str) -> Namespace {
        let (host, scope) = (&self.gate.owned.host, &self.gate.trail().scope);
        Namespace::new(&host.store, &[what, host.provider.name(), &scope.plugin, &scope.tenant])
    }

    fn lost_keys(self) -> Namespace {
        self.kept_namespace("lost").max_keys(MAX_LOST)
    }

    /// Past its time it is lost wherever it was, so that a machine that has gone frees its keys.
    async fn require_here(self, entry: &Entry<SandboxFacts>) -> Result<()> {
        if entry.record.facts.is_overdue() {
            return Ok(());
        }
        self.gate.owned.host.require_here(entry).await
    }

    /// What is under a key whose claim still holds.
    async fn entry(self, claim: &Claim) -> Result<Option<Entry<SandboxFacts>>> {
        claim.check()?;
        match self.gate.wait(claim.ledger.get(&claim.key)).await? {
            Some(entry) if claim.seen.as_ref() != Some(&entry.record.id) => Err(claim.ended()),
            entry => Ok(entry),
        }
    }

    /// The same, for an action that would destroy it. The embedder may have lent that very sandbox.
    async fn entry_to_end(
        self,
        action: &'static str,
        claim: &Claim,
    ) -> Result<Option<Entry<SandboxFacts>>> {
        let entry = self.entry(claim).await?;
        if let Some(entry) = &entry {
            self.require_here(entry).await?;
        }
        if let Some(id) = claim.seen.as_deref().filter(|id| self.gate.is_lent(id)) {
            self.gate.conclude(action, Ownership::Lent.refuse_lent(), Some(id), &claim.key).await?;
        }
        Ok(entry)
    }
}

/// Writes an entry. If the ledger is full, the sandboxes that are past their time make way.
async fn enter(
    owned: &OwnedResources,
    ledger: &Ledger,
    lost_keys: &Namespace,
    key: &str,
    old: Option<&Entry<SandboxFacts>>,
    record: &Record<SandboxFacts>,
) -> Result<Written> {
    let mut written = ledger.swap(key, old, Some(record)).await?;
    if matches!(written, Written::OverQuota) {
        for entry in ledger.all::<SandboxFacts>().await? {
            // Its key must go on answering as lost, and never as new.
            if entry.record.facts.is_overdue()
                && let Written::Done =
                    lost_keys.put(&entry.name, Some(&encode(&entry.record)?)).await?
                && let Written::Done = ledger.swap(&entry.name, Some(&entry), None).await?
            {
                discard(owned, &entry, "expired").await;
            }
        }
        written = ledger.swap(key, old, Some(record)).await?;
    }
    if matches!(written, Written::Done) && lost_keys.get(key).await.is_ok_and(|was| was.is_some()) {
        let _ = lost_keys.put(key, None).await;
    }
    Ok(written)
}

/// Destroys a sandbox that is no longer kept. If that fails, it is left to its timers and to `gc`.
async fn discard(owned: &OwnedResources, entry: &Entry<SandboxFacts>, reason: &str) {
    let id = &entry.record.id;
    owned.trail.note("sandboxes.clean-up", Some(id), &reason);
    if let Err(failure) = owned.destroy_kept(id).await {
        tracing::warn!(%failure, "cannot destroy a sandbox that is no longer kept");
    }
}

fn lost(key: &str) -> Failure {
    let message = format!(
        "the sandbox kept as `{key}` was destroyed or has expired; forget the key to start afresh"
    );
    Failure::new(FailureKind::Gone, "sandbox.lost", message)
}
