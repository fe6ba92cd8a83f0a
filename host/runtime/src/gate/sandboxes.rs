//! The gate for finding, describing and ending sandboxes.

use std::{collections::HashSet, sync::Arc};

use futures::{FutureExt, future::join_all};
use sandplug_sandbox::{Failure, FailureKind, Labels, Page, Query, Result, Sandbox, SandboxInfo};

use super::{check_name, ownership::Ownership, views::SandboxGate};
use crate::{
    error::cancelled,
    ownership::{Kind, labels, ledger::SandboxFacts},
    policy::Need,
};

const SANDBOXES: Need<'_> = Need::Use(Kind::Sandbox);

/// A sandbox that the instance can reach, or could.
#[derive(Clone)]
pub struct SandboxHandle(pub(super) Arc<dyn Sandbox>);

impl SandboxHandle {
    pub(crate) fn id(&self) -> &str {
        self.0.id()
    }
}

impl<'g> SandboxGate<'g> {
    pub(crate) fn provider_name(self) -> &'g str {
        self.gate.owned.host.provider.name()
    }

    pub(crate) fn supports(self, feature: &str) -> bool {
        self.gate.owned.host.provider.supports(feature)
    }

    /// The provider is not asked about another's id, which must look like one that never existed.
    pub(crate) async fn open(self, id: &str) -> Result<SandboxHandle> {
        self.gate.admit("sandboxes.open", SANDBOXES, None, &id).await?;
        check_name(id).map_err(|_| Failure::no_such_sandbox(id))?;
        let found = match self.gate.wait(self.gate.find_ownership(id)).await? {
            Some(Ownership::Owned(tracked)) if tracked.permit.is_valid() => Some(tracked.sandbox),
            Some(Ownership::Kept(ledger, entry)) => {
                return self.gate.kept().reopen(&ledger, &entry).await;
            }
            _ => self
                .gate
                .given
                .lent
                .iter()
                .map(|(_, lent)| lent)
                .find(|lent| lent.id() == id)
                .cloned(),
        };
        found.map(SandboxHandle).ok_or_else(|| Failure::no_such_sandbox(id))
    }

    pub(crate) async fn lent(self, name: &str) -> Result<Option<SandboxHandle>> {
        self.gate.admit("sandboxes.lent", SANDBOXES, None, &name).await?;
        let lent = self.gate.given.lent.iter().find(|(given, _)| given == name);
        Ok(lent.map(|(_, sandbox)| SandboxHandle(Arc::clone(sandbox))))
    }

    /// The sandbox, for an action that changes nothing.
    pub(crate) async fn observe<'a>(
        self,
        action: &'static str,
        sandbox: &'a SandboxHandle,
    ) -> Result<&'a dyn Sandbox> {
        self.gate.admit(action, SANDBOXES, Some(sandbox.id()), &"").await.map(|()| &*sandbox.0)
    }

    pub(crate) async fn info(self, sandbox: &SandboxHandle) -> Result<SandboxInfo> {
        let sandbox = self.observe("sandboxes.info", sandbox).await?;
        self.gate.wait(sandbox.info()).await.map(without_reserved_labels)
    }

    pub(crate) async fn search(self, query: &Query) -> Result<Page> {
        self.gate.admit("sandboxes.search", SANDBOXES, None, &"").await?;
        query.check()?;
        let mut sandboxes = self.gate.owned.sandboxes();
        sandboxes.extend(self.gate.given.lent.iter().map(|(_, lent)| Arc::clone(lent)));
        let answers = self.gate.wait(join_all(sandboxes.iter().map(|s| s.info())).map(Ok)).await?;
        let is_gone = |answer: &Result<_>| {
            answer.as_ref().is_err_and(|failure| failure.kind() == FailureKind::Gone)
        };
        let mut infos = answers.into_iter().filter(|a| !is_gone(a)).collect::<Result<Vec<_>>>()?;
        infos.extend(self.gate.wait(self.kept_infos()).await?);
        infos.sort_by(|a, b| a.id.cmp(&b.id));
        infos.dedup_by(|a, b| a.id == b.id);
        query.page(infos.into_iter().map(without_reserved_labels).collect())
    }

    /// Goes ahead even in a cancelled call, which is when a plugin cleans up.
    pub(crate) async fn destroy(self, sandbox: &SandboxHandle) -> Result<()> {
        let (id, is_cancelled) = (sandbox.id(), self.gate.cancellation().is_cancelled());
        // Nothing waits in a cancelled call, so a loop there could flood the provider.
        if self.gate.owned.note_destroy_request(id) != Some(false) && is_cancelled {
            return Err(cancelled());
        }
        let ownership = self.gate.find_ownership(id).await?;
        let decision = ownership.as_ref().map_or(Ok(()), Ownership::refuse_lent);
        self.gate
            .conclude("sandboxes.destroy", decision.and(self.gate.decide(SANDBOXES)), Some(id), &"")
            .await?;
        let (owned, sandbox) = (Arc::clone(&self.gate.owned), Arc::clone(&sandbox.0));
        let work = async move {
            owned.destroy(&*sandbox).await?;
            if let Some(Ownership::Kept(ledger, entry)) = ownership {
                ledger.swap(&entry.name, Some(&entry), None).await?;
            }
            Ok(())
        };
        self.gate.wait(self.gate.owned.finish(work)).await
    }

    async fn kept_infos(self) -> Result<Vec<SandboxInfo>> {
        let Some(ledger) = self.gate.ledger(Kind::Sandbox) else { return Ok(Vec::new()) };
        let entries = ledger.all::<SandboxFacts>().await?;
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let ids: HashSet<_> = entries.iter().map(|e| &e.record.id).collect();
        let scope = &self.gate.trail().scope;
        let labels = [(labels::PLUGIN, &scope.plugin), (labels::TENANT, &scope.tenant)];
        let labels = Labels::from(labels.map(|(name, value)| (name.into(), value.clone())));
        let mut infos = self.gate.owned.host.provider.list(&labels).await?;
        infos.retain(|info| ids.contains(&info.id));
        Ok(infos)
    }
}

fn without_reserved_labels(mut info: SandboxInfo) -> SandboxInfo {
    info.labels.retain(|name, _| !labels::is_reserved(name));
    info
}
