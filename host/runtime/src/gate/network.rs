//! The gate for what goes out of a sandbox.

use sandplug_sandbox::{Network, Result};

use super::{SandboxHandle, ownership::Ownership, views::NetworkGate};
use crate::{
    Written,
    ownership::ledger::{Entry, Ledger, SandboxFacts},
    policy::Need,
};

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
        if let Ownership::Kept(ledger, entry) = ownership {
            // First, so that an instance with another policy never trusts rules that we have set.
            self.gate.wait(self.note_network(&ledger, &entry)).await?;
        }
        self.gate.wait(sandbox.0.egress()?.set_rules(&rules)).await
    }

    /// Holds a kept sandbox to this instance's policy, if it was last under another.
    pub(super) async fn bind(
        self,
        sandbox: &SandboxHandle,
        ledger: &Ledger,
        entry: &Entry<SandboxFacts>,
    ) -> Result<()> {
        let rules = self.gate.policy.network();
        if entry.record.facts.network == rules_as_text(&rules) {
            return Ok(());
        }
        self.gate.trail().record(
            "network.set",
            Some(sandbox.id()),
            &"the policy has changed",
            None,
        )?;
        let egress = sandbox.0.egress()?;
        match self.gate.wait(egress.set_rules(&rules)).await {
            // Some providers change the rules of running sandboxes only.
            Err(failure) if failure.code() == "sandbox.not-running" => {
                self.gate.lifecycle().resume(sandbox, None).await?;
                self.gate.wait(egress.set_rules(&rules)).await?;
            }
            set => set?,
        }
        self.gate.wait(self.note_network(ledger, entry)).await
    }

    async fn note_network(self, ledger: &Ledger, entry: &Entry<SandboxFacts>) -> Result<()> {
        let (mut entry, ours) = (entry.clone(), rules_as_text(&self.gate.policy.network()));
        while entry.record.facts.network != ours {
            let mut record = entry.record.clone();
            record.facts.network.clone_from(&ours);
            let written = ledger.swap(&entry.name, Some(&entry), Some(&record)).await?;
            match ledger.find(&record.id).await? {
                Some(changed) if matches!(written, Written::Mismatch) => entry = changed,
                _ => break,
            }
        }
        Ok(())
    }
}

/// The allow list and the deny list.
pub(crate) fn rules_as_text(rules: &Network) -> [Vec<String>; 2] {
    [&rules.allow, &rules.deny].map(|list| list.iter().map(ToString::to_string).collect())
}
