//! What follows from working in a sandbox: it keeps running, and keeps this policy's network.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use sandplug_sandbox::{Failure, FailureKind, Result};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Gate, SandboxHandle};
use crate::{
    error::cancelled,
    lock,
    ownership::{Kind, lease::Lease},
    store::namespace::Namespace,
};

/// Longer than the turn of a killed host can stand.
const TURN_WAIT: Duration = Duration::from_mins(1);

/// How long a renewal may hold an action up, and so eat into its timeout.
const RENEWAL_WAIT: Duration = Duration::from_secs(1);

/// Whether an action works in its sandbox, rather than looking at it or managing it.
pub(super) fn is_use(action: &str) -> bool {
    let area = action.split('.').next().unwrap_or_default();
    action == "sandboxes.fork"
        || !matches!(area, "kept" | "lifecycle" | "network" | "sandboxes" | "telemetry")
}

impl Gate {
    pub(super) async fn note_use(&self, id: &str) -> Result<()> {
        self.network().note_use(id);
        let (is_due, lacks_pin) = (self.owned.renewals.note_use(id), self.owned.pins.lacks(id));
        let is_unchecked = self.owned.pins.watches(id) && !lock(&self.call).checked.contains(id);
        if is_due || lacks_pin || is_unchecked || self.owned.renewals.long_runs.has(id) {
            return self.catch_up(id, lacks_pin, is_unchecked).await;
        }
        Ok(())
    }

    /// Boxed, since every action would carry its size, and since it admits actions itself.
    fn catch_up<'a>(
        &'a self,
        id: &'a str,
        lacks_pin: bool,
        is_unchecked: bool,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            // Since the last call, another host may have replaced it and failed to destroy it.
            if is_unchecked {
                self.wait(self.find_ownership(id)).await?.ok_or_else(|| Failure::gone(id))?;
                lock(&self.call).checked.insert(id.into());
            }
            self.wait(timeout(RENEWAL_WAIT, self.owned.renew_due()).map(|_| Ok(()))).await?;
            let restarting = self.owned.renewals.long_runs.restart_early(id).map(Ok);
            self.wait(self.owned.host.stalls.watch(restarting)).await?;
            let sandbox = self.owned.pins.handle(id).filter(|_| lacks_pin);
            match sandbox.zip(self.ledger(Kind::Sandbox)) {
                Some((sandbox, ledger)) => {
                    self.network().bind(&SandboxHandle(sandbox), &ledger).await
                }
                None => Ok(()),
            }
        })
    }

    /// Keeps the sandboxes that the call uses from their timeouts, for as long as this is polled.
    pub(crate) async fn renew_while_used(&self) -> Infallible {
        self.owned.renew_while_used().await
    }

    /// Waits for the sole right to do `what` to a sandbox, among all who share the state store.
    pub(super) async fn take_turn(&self, what: &str, id: &str) -> Result<DropGuard> {
        let host = Arc::clone(&self.owned.host);
        let turns = Namespace::new(&host.store, &["turns", host.provider.name(), what]);
        let (lease, end) = (Lease::new(host, turns, id.into()), CancellationToken::new());
        let ((tell, acquired), turn) = (oneshot::channel(), end.clone().drop_guard());
        self.leases.spawn(async move { lease.take(TURN_WAIT, &end, tell).await });
        if self.wait(acquired.map(|told| told.unwrap_or_else(|_| Err(cancelled())))).await? {
            return Ok(turn);
        }
        let message = format!("another instance has been changing sandbox {id} for a minute");
        Err(Failure::new(FailureKind::Conflict, "sandbox.busy", message))
    }
}
