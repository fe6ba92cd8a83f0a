//! The sole right to a key, for part of one tool call.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::{sync::oneshot, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use super::{StreamSlot, check_name, views::KeptGate};
use crate::{
    error::cancelled,
    lock,
    ownership::{
        Kind,
        lease::Lease,
        ledger::{Ledger, SandboxFacts},
    },
    policy::Need,
};

pub(super) const KEEP: Need<'_> = Need::Keep { kind: Kind::Sandbox, kept: 0 };

/// A claimed key.
pub struct Claim {
    pub(super) key: String,
    /// The sandbox under the key, as far as the claim knows. Were the claim to run
    /// out unnoticed, this keeps it from replacing what its successor has kept.
    pub(super) seen: Option<String>,
    pub(super) ledger: Ledger,
    end: CancellationToken,
    holding: Option<(JoinHandle<()>, StreamSlot)>,
}

impl Claim {
    pub(super) fn check(&self) -> Result<()> {
        if self.end.is_cancelled() { Err(self.ended()) } else { Ok(()) }
    }

    pub(super) fn ended(&self) -> Failure {
        let message = format!("the claim on `{}` has ended; claim the key again", self.key);
        Failure::new(FailureKind::Conflict, "claim.ended", message)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.end.cancel();
    }
}

impl KeptGate<'_> {
    pub(crate) async fn claim(self, key: String, wait: Duration) -> Result<Claim> {
        self.gate.admit("kept.claim", KEEP, None, &key).await?;
        check_name(&key)?;
        self.gate.live_call()?;
        let ledger = self.gate.ledger(Kind::Sandbox).ok_or_else(cancelled)?;
        let slot = self.gate.stream_slot()?;
        let end = self.note_claim(&key)?;

        let host = Arc::clone(&self.gate.owned.host);
        let lease = Lease::new(host, self.kept_namespace("claims"), key.clone());
        let ((tell, acquired), until) = (oneshot::channel(), end.clone());
        let task = self.gate.leases.spawn(async move { lease.take(wait, &until, tell).await });
        let mut claim = Claim { key, seen: None, ledger, end, holding: Some((task, slot)) };
        if !self.gate.wait(acquired.map(|told| told.unwrap_or_else(|_| Err(cancelled())))).await? {
            return Err(held(&claim.key, "another instance; try again later"));
        }
        let entry = self.gate.wait(claim.ledger.get::<SandboxFacts>(&claim.key)).await?;
        claim.seen = entry.map(|entry| entry.record.id);
        Ok(claim)
    }

    /// Returns once the key is free, unless the call is cancelled.
    pub(crate) async fn release(self, claim: &mut Claim) {
        claim.end.cancel();
        if let Some((task, _slot)) = claim.holding.take() {
            let _ = self.gate.wait(task.map(Ok)).await;
        }
    }

    /// Returns what ends the claim. Waiting for a key that we hold ourselves would never end.
    fn note_claim(self, key: &str) -> Result<CancellationToken> {
        let claims = &mut lock(&self.gate.call).claims;
        claims.retain(|_, end| !end.is_cancelled());
        if claims.contains_key(key) {
            return Err(held(key, "this instance; release that claim first"));
        }
        Ok(claims.entry(key.into()).or_default().clone())
    }
}

fn held(key: &str, by: &str) -> Failure {
    Failure::new(FailureKind::Conflict, "claim.held", format!("the key `{key}` is claimed by {by}"))
}
