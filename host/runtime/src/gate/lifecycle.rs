//! The gate for a sandbox's time, rest and settings.

use std::{collections::BTreeMap, time::Duration};

use futures::FutureExt;
use humantime::format_duration;
use sandplug_sandbox::{Failure, Labels, Result, Timers, check_env, check_labels};

use super::{SandboxHandle, creating::lets_rest, ownership::Ownership, views::LifecycleGate};
use crate::{
    ownership::{
        Kind, labels,
        plan::{LifetimeSource, within_plan},
    },
    policy::{LastingGrant, Need},
};

const SANDBOXES: Need<'_> = Need::Use(Kind::Sandbox);

impl LifecycleGate<'_> {
    pub(crate) async fn set_lifetime(self, sandbox: &SandboxHandle, left: Duration) -> Result<()> {
        let ownership = self.gate.ownership(sandbox).await?;
        self.admit_time("sandboxes.set-lifetime", sandbox, &ownership, left).await?;
        self.gate.owned.renewals.remove(sandbox.id());
        let tracked = match ownership {
            Ownership::Owned(tracked) if !tracked.creation.may_rest => tracked,
            _ => return self.gate.wait(sandbox.0.set_lifetime(left)).await,
        };
        // Until the provider answers, it counts as live for the longer of the two.
        tracked.permit.extend(left);
        self.gate.wait(sandbox.0.set_lifetime(left)).await.map(|()| tracked.permit.set_end(left))
    }

    pub(crate) async fn pause(self, sandbox: &SandboxHandle) -> Result<()> {
        self.gate.admit_change("lifecycle.pause", SANDBOXES, sandbox, "").await?;
        let lifecycle = sandbox.0.lifecycle()?;
        self.gate.owned.let_rest(sandbox.id());
        self.gate.wait(lifecycle.pause()).await
    }

    pub(crate) async fn stop(self, sandbox: &SandboxHandle) -> Result<()> {
        self.gate.admit_change("lifecycle.stop", SANDBOXES, sandbox, "").await?;
        let lifecycle = sandbox.0.lifecycle()?;
        self.gate.owned.let_rest(sandbox.id());
        self.gate.wait(lifecycle.stop()).await
    }

    pub(crate) async fn resume(
        self,
        sandbox: &SandboxHandle,
        lifetime: Option<Duration>,
    ) -> Result<()> {
        let ownership = self.gate.ownership(sandbox).await?;
        if lifetime.is_some_and(|lifetime| lifetime != ownership.lifetime()) {
            self.gate.owned.renewals.remove(sandbox.id());
        }
        let source = lifetime.map_or(LifetimeSource::Nobody, |_| LifetimeSource::Plugin);
        let lifetime = lifetime.unwrap_or_else(|| {
            let left = self.gate.policy.max_lifetime().saturating_sub(ownership.age());
            // With no time left, the denial should say how much the policy would need.
            if left.is_zero() { ownership.lifetime() } else { ownership.lifetime().min(left) }
        });
        self.admit_time("lifecycle.resume", sandbox, &ownership, lifetime).await?;
        let lifecycle = sandbox.0.lifecycle()?;
        // Someone else may have put it to rest.
        self.gate.owned.let_rest(sandbox.id());
        let provider = &*self.gate.owned.host.provider;
        self.gate
            .wait(within_plan(provider, (lifetime, source), |it| lifecycle.resume(it)))
            .await?;
        if source == LifetimeSource::Nobody
            && provider.max_run_time().is_some_and(|it| it < lifetime)
        {
            self.gate
                .wait(self.gate.owned.renewals.long_runs.add(&sandbox.0, lifetime).map(Ok))
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn set_timers(self, sandbox: &SandboxHandle, timers: &Timers) -> Result<()> {
        self.gate.admit_change("lifecycle.set-timers", Need::Timers(timers), sandbox, "").await?;
        timers.check()?;
        if lets_rest(timers) {
            self.gate.owned.let_rest(sandbox.id());
        }
        // It is noted for longer than it holds, never for shorter.
        let waking = LastingGrant::WakeOnRequest;
        if timers.wake_on_request == Some(true) {
            self.gate.change_grants(sandbox, |grants| grants.extend([waking.clone()])).await?;
        }
        self.gate.wait(sandbox.0.lifecycle()?.set_timers(timers)).await?;
        if timers.wake_on_request == Some(false) {
            self.gate.change_grants(sandbox, |grants| grants.retain(|it| *it != waking)).await?;
        }
        Ok(())
    }

    pub(crate) async fn reset_idle_timer(self, sandbox: &SandboxHandle) -> Result<()> {
        self.gate.admit_change("lifecycle.reset-idle-timer", SANDBOXES, sandbox, "").await?;
        self.gate.wait(sandbox.0.lifecycle()?.reset_idle_timer()).await
    }

    pub(crate) async fn set_labels(self, sandbox: &SandboxHandle, mut new: Labels) -> Result<()> {
        labels::refuse_reserved(&new)?;
        self.gate.admit_change("lifecycle.set-labels", SANDBOXES, sandbox, "").await?;
        let old = self.gate.wait(sandbox.0.info()).await?.labels;
        new.extend(old.into_iter().filter(|(name, _)| labels::is_reserved(name)));
        check_labels(&new)?;
        self.gate.wait(sandbox.0.set_labels(&new)).await
    }

    pub(crate) async fn update_env(
        self,
        sandbox: &SandboxHandle,
        changes: BTreeMap<String, Option<String>>,
    ) -> Result<()> {
        let all = changes.iter().map(|(name, new)| (name.clone(), new.clone().unwrap_or_default()));
        check_env(&all.collect())?;
        let names = changes.keys().map(String::as_str).collect::<Vec<_>>().join(" ");
        self.gate.admit_change("lifecycle.update-env", SANDBOXES, sandbox, &names).await?;
        self.gate.wait(sandbox.0.update_env(&changes)).await
    }

    /// Admits letting a sandbox run for `left` from now.
    async fn admit_time(
        self,
        action: &'static str,
        sandbox: &SandboxHandle,
        ownership: &Ownership,
        left: Duration,
    ) -> Result<()> {
        let decision =
            ownership.refuse_lent().and(self.gate.decide(Need::Lifetime(ownership.age() + left)));
        self.gate.conclude(action, decision, Some(sandbox.id()), &format_duration(left)).await?;
        if left.is_zero() {
            let message = "a lifetime must be more than zero; destroy the sandbox instead";
            return Err(Failure::invalid("sandbox.lifetime", message));
        }
        Ok(())
    }
}
