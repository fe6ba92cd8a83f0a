//! What every action passes: the policy, the manifest, the count, the approver and the trail.

use std::fmt::Display;

use sandplug_sandbox::{Failure, FailureKind, Result};
use serde_json::Value;

use super::{Gate, usage::is_use};
use crate::{Action, Capability, limits::limit_exceeded, lock, policy::Need};

/// What an action is done to, in the trail's words.
pub(super) type Target<'a> = &'a (dyn Display + Sync);

impl Gate {
    pub(super) async fn admit(
        &self,
        action: &'static str,
        need: Need<'_>,
        sandbox: Option<&str>,
        target: Target<'_>,
    ) -> Result<()> {
        self.conclude(action, self.decide(need), sandbox, target).await
    }

    pub(super) fn decide(&self, need: Need<'_>) -> Result<()> {
        self.policy.decide(need)?;
        let needed = need.capability();
        if self.requested(&needed) {
            return Ok(());
        }
        let message = format!(
            "the policy grants `{needed}`, but the plugin did not request it; \
             add it to the plugin's capabilities"
        );
        Err(Failure::new(FailureKind::Denied, format!("manifest.{}", needed.key()), message))
    }

    pub(super) fn requested(&self, needed: &Capability) -> bool {
        self.manifest.capabilities.iter().any(|requested| requested.covers(needed))
    }

    /// Counts and audits a decision, once the approver has had its say.
    pub(super) async fn conclude<T: Send>(
        &self,
        action: &'static str,
        decision: Result<T>,
        sandbox: Option<&str>,
        target: Target<'_>,
    ) -> Result<T> {
        self.conclude_with(action, decision, sandbox, target, || Value::Null).await
    }

    /// The same, with arguments that the approver sees and the trail does not.
    pub(super) async fn conclude_with<T: Send>(
        &self,
        name: &'static str,
        mut decision: Result<T>,
        sandbox: Option<&str>,
        target: Target<'_>,
        arguments: impl FnOnce() -> Value,
    ) -> Result<T> {
        self.count_action()?;
        if let (Ok(_), Some(approver)) = (&decision, &self.given.callbacks.approver) {
            let redactor = self.given.secrets.redactor();
            let (target, mut arguments) = (redactor.text(target.to_string()), arguments());
            redactor.json(&mut arguments);
            let action = Action { name, sandbox: sandbox.map(Into::into), target, arguments };
            // Few instances have an approver, and the rest should not pay for its size.
            decision = Box::pin(self.wait(approver.ask(action))).await.and(decision);
        }
        self.trail().record(name, sandbox, target, decision.as_ref().err())?;
        if let Some(id) = sandbox.filter(|_| decision.is_ok() && is_use(name)) {
            self.note_use(id).await?;
        }
        decision
    }

    fn count_action(&self) -> Result<()> {
        let mut call = lock(&self.call);
        if call.actions >= self.limits().actions {
            return Err(limit_exceeded("actions", format_args!("{} in one call", call.actions)));
        }
        call.actions += 1;
        Ok(())
    }
}
