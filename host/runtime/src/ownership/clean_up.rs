//! Destroying what an instance owns, and naming what can't be destroyed.

use std::{sync::Arc, thread, time::Duration};

use futures::future::join_all;
use sandplug_sandbox::{Failure, FailureKind, Labels, Result, Sandbox};
use tokio::{runtime, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Kind, labels, ledger::is_kept_all_the_same, owned::OwnedResources};
use crate::{error::cancelled, lock};

/// How long cleaning up waits for a provider. After that, expiry is what ends a sandbox.
const CLEAN_UP_TIME: Duration = Duration::from_mins(1);
/// The same, when it holds up the end of the embedder's program.
const SHUTDOWN_TIME: Duration = Duration::from_secs(10);

impl OwnedResources {
    /// Ends all that the instance owns: its sandboxes, and then its snapshots and volumes.
    pub(crate) async fn destroy_all(&self, reason: &str) -> Result<()> {
        let everything = async {
            // The first round doesn't wait for slow creates; the second takes those, and retries.
            let _ = self.destroy_each(self.sandboxes(), reason).await;
            self.wait_for_tasks().await;
            self.destroy_strays().await;
            self.destroy_known(reason).await
        };
        let destroyed = timeout(CLEAN_UP_TIME, self.host.stalls.watch(everything)).await;
        self.pins.release_all().await;
        let late = |_| {
            Failure::new(
                FailureKind::Timeout,
                "provider.timeout",
                "the provider took more than a minute",
            )
        };
        match destroyed.map_err(late).flatten() {
            // Nothing is known to be left.
            Err(_)
                if self.sandboxes().is_empty()
                    && self.artifacts.is_empty()
                    && !self.has_unanswered_requests() =>
            {
                Ok(())
            }
            outcome => outcome.map_err(|cause| self.name_what_is_left(&cause)),
        }
    }

    /// Like `destroy_all`, for when the Tokio runtime is shutting down and runs nothing more.
    pub(crate) fn destroy_all_blocking(&self, reason: &str) {
        if self.sandboxes().is_empty() && self.artifacts.is_empty() {
            return;
        }
        let destroy = || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build().ok()?;
            let destroying = self.destroy_known(reason);
            runtime.block_on(async { timeout(SHUTDOWN_TIME, destroying).await }).ok()?.ok()
        };
        let destroyed = thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, destroy).ok()?.join().ok()?
        });
        if destroyed.is_none() {
            tracing::warn!(
                "cannot destroy a dropped instance's sandboxes; they are left to expire"
            );
        }
    }

    async fn destroy_known(&self, reason: &str) -> Result<()> {
        let destroyed = self.destroy_each(self.sandboxes(), reason).await;
        destroyed.and(self.artifacts.clear(&*self.host.provider, &self.trail, reason).await)
    }

    pub(super) async fn undo_if_cancelled(
        &self,
        call: &CancellationToken,
        sandboxes: Vec<Arc<dyn Sandbox>>,
    ) -> Result<()> {
        if call.is_cancelled() {
            self.destroy_each(sandboxes, "cancelled").await?;
            return Err(cancelled());
        }
        Ok(())
    }

    /// Makes sure that what no longer counts against the caps is gone.
    pub(super) async fn destroy_expired(&self) {
        let _ =
            self.destroy_each(self.select(|tracked| !tracked.permit.is_valid()), "expired").await;
        self.destroy_strays().await;
    }

    /// Looks for what the unconfirmed creates made. One that shows up later still expires.
    async fn destroy_strays(&self) {
        let tickets = lock(&self.unconfirmed).clone();
        for ticket in tickets {
            let wanted = Labels::from([(labels::TICKET.into(), ticket)]);
            let Ok(found) = self.host.provider.list(&wanted).await else { return };
            for info in found.iter().filter(|info| info.has_labels(&wanted)) {
                if let Ok(stray) = self.host.provider.open(&info.id).await {
                    let _ = self.destroy_each(vec![stray], "stray").await;
                }
            }
        }
    }

    async fn destroy_each(&self, sandboxes: Vec<Arc<dyn Sandbox>>, reason: &str) -> Result<()> {
        let destroyed = sandboxes.iter().map(async |sandbox| {
            let id = sandbox.id();
            if self.find(id).is_some_and(|it| it.creation.may_be_kept)
                && is_kept_all_the_same(&self.host, Kind::Sandbox, id).await?
            {
                self.disown(id);
                return Ok(());
            }
            self.trail.note("sandboxes.clean-up", Some(id), &reason);
            self.destroy(&**sandbox).await
        });
        join_all(destroyed).await.into_iter().collect()
    }

    fn has_unanswered_requests(&self) -> bool {
        !self.tasks.is_empty() || !lock(&self.unconfirmed).is_empty()
    }

    fn name_what_is_left(&self, cause: &Failure) -> Failure {
        let mut left: Vec<_> =
            self.sandboxes().iter().map(|it| format!("sandbox {}", it.id())).collect();
        left.extend(self.artifacts.describe_all());
        if self.has_unanswered_requests() {
            left.push(
                "anything created or started by requests that the provider has not answered".into(),
            );
        }
        let message = format!(
            "cannot clean up: {cause}. These remain until they expire or you run `sandplug sandbox gc`: {}",
            left.join(", ")
        );
        let code =
            if cause.kind() == FailureKind::Timeout { "sandbox.clean-up" } else { cause.code() };
        Failure::new(cause.kind(), code.to_owned(), message)
    }
}
