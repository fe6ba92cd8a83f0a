//! The gate for what goes out of a sandbox.
//!
//! Instances with different policies can share a kept sandbox, and no command may run under wider
//! rules than its own policy's. So an instance pins the sandbox and then reads whose rules it has;
//! one that would widen them marks them as changing and then looks for pins. Whatever the order,
//! one of the two sees the other. Narrowing the rules harms nobody, and never waits for a pin.
//! The placeholders that a sandbox can use count as a part of its rules.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use futures::future::join_all;
use sandplug_sandbox::{Destination, Failure, FailureKind, Network, Result, SandboxState, feature};
use tokio::time::{Instant, sleep};

use super::{Gate, SandboxHandle, ownership::Ownership, views::NetworkGate};
use crate::{
    lock,
    ownership::ledger::{Ledger, SandboxFacts},
    policy::Need,
};

const MAX_REFUSALS: usize = 16;
const IN_USE: &str = "network.in-use";
/// How long an instance that would widen the rules waits for the others. A pin lingers for less.
const WIDENING_WAIT: Duration = Duration::from_secs(3);
const WIDENING_PAUSE: Duration = Duration::from_millis(250);

impl NetworkGate<'_> {
    /// With no `rules`, goes back to the policy's.
    pub(crate) async fn set(self, sandbox: &SandboxHandle, rules: Option<Network>) -> Result<()> {
        let mut rules = rules.unwrap_or_else(|| self.gate.policy.network());
        let [allowed, _] = rules_as_text(&rules);
        let need = Need::Network(&rules);
        let ownership =
            self.gate.admit_change("network.set", need, sandbox, &allowed.join(" ")).await?;
        self.gate.policy.add_denials(&mut rules);
        rules.check()?;
        match ownership {
            Ownership::Kept(ledger, _) => self.change(sandbox, &ledger, &rules).await,
            _ => self.gate.wait(sandbox.0.egress()?.set_rules(&rules)).await,
        }
    }

    /// What the sandbox was refused during this call, newest first, each with the reason.
    pub(crate) async fn refusals(
        self,
        sandbox: &SandboxHandle,
    ) -> Result<Vec<(Destination, String)>> {
        self.gate.sandboxes().observe("network.refusals", sandbox).await?;
        let (owned, machine) = (Arc::clone(&self.gate.owned), Arc::clone(&sandbox.0));
        // To its end, or a cancellation would lose the counts.
        let taking = self.gate.owned.finish(async move { owned.take_connections(&*machine).await });
        let (mut seen, began) = (self.gate.wait(taking).await?, lock(&self.gate.call).began);
        seen.retain(|it| it.is_refused && Some(it.last_at) >= began);
        seen.sort_by_key(|it| Reverse(it.last_at));
        let named = seen.iter().filter_map(|it| it.destination.parse().ok()).take(MAX_REFUSALS);
        Ok(named
            .map(|it| (Destination::clone(&it), self.gate.policy.explain_refusal(&it)))
            .collect())
    }

    /// Notes a sandbox whose connections go in the trail when the call ends.
    pub(super) fn note_use(self, id: &str) {
        let Gate { owned, given, call, .. } = self.gate;
        if !owned.audits_connections() || lock(call).used.contains_key(id) {
            return;
        }
        let lent = || given.lent.iter().map(|(_, it)| it).find(|it| it.id() == id).cloned();
        let sandbox = owned.find(id).map(|it| it.sandbox).or_else(|| owned.pins.handle(id));
        lock(call).used.extend(sandbox.or_else(lent).map(|sandbox| (id.into(), sandbox)));
    }

    pub(super) async fn end_call(self) {
        let used = std::mem::take(&mut lock(&self.gate.call).used);
        join_all(used.values().map(|it| self.gate.owned.audit_connections(&**it))).await;
    }

    /// The policy's allow list, deny list and placeholders.
    fn access(self) -> [Vec<String>; 3] {
        let [allow, deny] = rules_as_text(&self.gate.policy.network());
        [allow, deny, self.gate.secrets().placeholders_as_text()]
    }

    /// Holds a kept sandbox to this instance's policy, until the end of the call at least.
    pub(super) async fn bind(self, sandbox: &SandboxHandle, ledger: &Ledger) -> Result<()> {
        let (id, pins, rules) = (sandbox.id(), &self.gate.owned.pins, self.gate.policy.network());
        let ours = self.access();
        let [allow, deny, placeholders] = &ours;
        let binding = async {
            // Or these could come back just after another instance has taken them away.
            let turn = if placeholders.is_empty() {
                None
            } else {
                Some(self.gate.take_turn("network", id).await?)
            };
            self.gate.wait(pins.take(id, &ours)).await?;
            let entry = self.gate.wait(ledger.find::<SandboxFacts>(id)).await?;
            let facts = entry.map(|entry| entry.record.facts);
            let is_ours = |facts: SandboxFacts| {
                facts.network.each_ref() == [allow, deny]
                    && facts.placeholders == *placeholders
                    && !facts.network_is_changing
            };
            if facts.is_none_or(is_ours) {
                // No value is stored, so each new handle needs them.
                let giving = self.gate.wait(self.gate.secrets().give_placeholders(sandbox));
                return if turn.is_some() { giving.await } else { Ok(()) };
            }
            drop(turn);
            // Or two that wait would wait for each other.
            pins.release(id);
            self.gate.trail().record("network.set", Some(id), &"the policy has changed", None)?;
            self.change(sandbox, ledger, &rules).await
        };
        // Since a pin says that the rules are ours, the next use must find none.
        binding.await.inspect_err(|_| pins.release(id))
    }

    /// Sets the rules of a kept sandbox, and records them as this policy's.
    async fn change(self, sandbox: &SandboxHandle, ledger: &Ledger, rules: &Network) -> Result<()> {
        let started = Instant::now();
        loop {
            match self.try_to_change(sandbox, ledger, rules).await {
                Err(failure) if failure.code() == IN_USE && started.elapsed() < WIDENING_WAIT => {
                    self.gate
                        .wait(async {
                            sleep(WIDENING_PAUSE).await;
                            Ok(())
                        })
                        .await?;
                }
                outcome => return outcome,
            }
        }
    }

    async fn try_to_change(
        self,
        sandbox: &SandboxHandle,
        ledger: &Ledger,
        rules: &Network,
    ) -> Result<()> {
        let (id, policys) = (sandbox.id(), self.gate.policy.network());
        let turn = Arc::new(self.gate.take_turn("network", id).await?);
        let entry = self.gate.wait(ledger.find::<SandboxFacts>(id)).await?;
        let before = entry.ok_or_else(|| Failure::gone(id))?.record.facts;
        let mark = |is_changing| ledger.update(id, move |it| it.network_is_changing = is_changing);
        self.gate.wait(mark(true)).await?;

        let [allow, deny] = &before.network;
        let ours = self.access();
        let [.., placeholders] = &ours;
        let is_wider = !Network::parse(allow, deny).is_ok_and(|theirs| theirs.includes(&policys))
            || placeholders.iter().any(|it| !before.placeholders.contains(it));
        if is_wider && let Err(refusal) = self.check_unused(sandbox).await {
            return self.gate.wait(mark(before.network_is_changing)).await.and(Err(refusal));
        }

        // The turn lasts until the provider has answered, even if the call is cancelled.
        let set = || {
            let (sandbox, rules, turn) = (Arc::clone(&sandbox.0), rules.clone(), Arc::clone(&turn));
            self.gate.wait(self.gate.owned.finish(async move {
                let _turn = turn;
                sandbox.egress()?.set_rules(&rules).await
            }))
        };
        match set().await {
            // Some providers change the rules of running sandboxes only.
            Err(failure) if failure.code() == "sandbox.not-running" => {
                self.gate.lifecycle().resume(sandbox, None).await?;
                set().await?;
            }
            outcome => outcome?,
        }
        // A change that was cut short may have left any.
        if self.gate.sandboxes().supports(feature::OUTBOUND_PLACEHOLDERS)
            || !placeholders.is_empty()
        {
            self.gate.secrets().give_placeholders(sandbox).await?;
        }
        self.gate.wait(self.gate.owned.pins.take(id, &ours)).await?;
        let settle = |facts: &mut SandboxFacts| {
            (facts.network, facts.network_is_changing) = (rules_as_text(&policys), false);
            facts.placeholders.clone_from(placeholders);
        };
        self.gate.wait(ledger.update(id, settle)).await
    }

    /// Fails if anything runs under the present rules, or is about to.
    async fn check_unused(self, sandbox: &SandboxHandle) -> Result<()> {
        let (id, ours) = (sandbox.id(), self.access());
        let refuse = |cause: &str| {
            let message =
                format!("cannot apply this policy's network rules to sandbox {id}: {cause}");
            Err(Failure::new(FailureKind::Conflict, IN_USE, message))
        };
        if self.gate.wait(self.gate.owned.pins.has_other(id, &ours)).await? {
            return refuse("an instance with narrower rules is using it; try again later");
        }
        match self.gate.wait(sandbox.0.info()).await?.state {
            SandboxState::Stopped => return Ok(()),
            // Its processes can't be listed meanwhile.
            SandboxState::Paused => self.gate.lifecycle().resume(sandbox, None).await?,
            _ => {}
        }
        match sandbox.0.processes() {
            Ok(processes) if !self.gate.wait(processes.is_idle()).await? => refuse(&format!(
                "processes still run there under narrower rules; wait for them, \
                 or end them with `sandplug sandbox stop {id}`"
            )),
            _ => Ok(()),
        }
    }
}

/// The allow list and the deny list.
pub(crate) fn rules_as_text(rules: &Network) -> [Vec<String>; 2] {
    [&rules.allow, &rules.deny].map(|list| list.iter().map(ToString::to_string).collect())
}
