//! Whether a sandbox is owned, kept or lent. That can change while the plugin holds a handle.

use std::time::Duration;

use sandplug_sandbox::{Failure, FailureKind, Result};

use super::{Gate, SandboxHandle};
use crate::{
    ownership::{
        Kind,
        ledger::{Entry, Ledger, SandboxFacts},
        owned::OwnedSandbox,
    },
    policy::{LastingGrants, Need},
};

#[expect(clippy::large_enum_variant, reason = "it is never stored")]
pub(super) enum Ownership {
    Owned(OwnedSandbox),
    Kept(Ledger, Entry<SandboxFacts>),
    Lent,
}

impl Ownership {
    pub(super) fn refuse_lent(&self) -> Result<()> {
        let Self::Lent = self else { return Ok(()) };
        let message = "the sandbox is lent to the plugin, so the plugin cannot destroy, pause, stop, fork, keep, share or reconfigure it";
        Err(Failure::new(FailureKind::Denied, "sandbox.lent", message))
    }

    /// In whole seconds, so that a plugin can ask for all of the time that the policy gives.
    pub(super) fn age(&self) -> Duration {
        let age = match self {
            Self::Owned(tracked) => tracked.created.elapsed(),
            Self::Kept(_, entry) => entry.record.facts.age(),
            Self::Lent => Duration::ZERO,
        };
        Duration::from_secs(age.as_secs())
    }

    pub(super) fn grants(&self) -> LastingGrants {
        match self {
            Self::Owned(tracked) => tracked.creation.grants.clone(),
            Self::Kept(_, entry) => entry.record.facts.grants.clone(),
            Self::Lent => LastingGrants::new(),
        }
    }

    /// The lifetime that it was created with.
    pub(super) fn lifetime(&self) -> Duration {
        match self {
            Self::Owned(tracked) => tracked.creation.lifetime,
            Self::Kept(_, entry) => entry.record.facts.lifetime,
            Self::Lent => Duration::ZERO,
        }
    }
}

impl Gate {
    /// The scope's kept things of one kind, if the instance may reach them.
    pub(super) fn ledger(&self, kind: Kind) -> Option<Ledger> {
        self.decide(Need::Keep { kind, kept: 0 }).ok()?;
        Some(Ledger::new(&self.owned.host, &self.trail().scope, kind, self.policy.max_kept(kind)))
    }

    pub(super) fn is_lent(&self, id: &str) -> bool {
        self.given.lent.iter().any(|(_, lent)| lent.id() == id)
    }

    pub(super) async fn ownership(&self, sandbox: &SandboxHandle) -> Result<Ownership> {
        let id = sandbox.id();
        self.wait(self.find_ownership(id)).await?.ok_or_else(|| Failure::gone(id))
    }

    pub(super) async fn find_ownership(&self, id: &str) -> Result<Option<Ownership>> {
        if self.is_lent(id) {
            return Ok(Some(Ownership::Lent));
        }
        if let Some(tracked) = self.owned.find(id) {
            return Ok(Some(Ownership::Owned(tracked)));
        }
        let Some(ledger) = self.ledger(Kind::Sandbox) else { return Ok(None) };
        Ok(ledger.find(id).await?.map(|entry| Ownership::Kept(ledger, entry)))
    }

    /// Notes a change in what a sandbox goes on using.
    pub(super) async fn change_grants(
        &self,
        sandbox: &SandboxHandle,
        change: impl Fn(&mut LastingGrants) + Sync,
    ) -> Result<()> {
        let id = sandbox.id();
        let is_owned = self.owned.update(id, |tracked| change(&mut tracked.creation.grants));
        match self.ledger(Kind::Sandbox).filter(|_| is_owned.is_none()) {
            Some(ledger) => self.wait(ledger.update(id, |facts| change(&mut facts.grants))).await,
            None => Ok(()),
        }
    }

    /// Admits a change to a sandbox, which must not be a lent one.
    pub(super) async fn admit_change(
        &self,
        action: &'static str,
        need: Need<'_>,
        sandbox: &SandboxHandle,
        target: &str,
    ) -> Result<Ownership> {
        let ownership = self.ownership(sandbox).await?;
        let decision = ownership.refuse_lent().and_then(|()| self.decide(need));
        self.conclude(action, decision, Some(sandbox.id()), &target).await.map(|()| ownership)
    }
}
