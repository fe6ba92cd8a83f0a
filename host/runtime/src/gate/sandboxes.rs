//! The gate for creating, finding and ending sandboxes.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, Shared, join_all},
};
use sandplug_sandbox::{Failure, FailureKind, Labels, Result, Sandbox, SandboxInfo, SandboxSpec};

use super::{Gate, cancelled};
use crate::{SandboxGrant, labels, policy::Need};

/// A sandbox that the instance owns, or did.
#[derive(Clone)]
pub struct SandboxHandle(pub(super) Arc<dyn Sandbox>);

impl SandboxHandle {
    pub(crate) fn id(&self) -> &str {
        self.0.id()
    }
}

pub(crate) type PendingSandbox = Shared<BoxFuture<'static, Result<SandboxHandle>>>;

impl Gate {
    pub(crate) fn provider_name(&self) -> &str {
        self.fleet.provider.name()
    }

    pub(crate) fn supports(&self, feature: &str) -> bool {
        self.fleet.provider.supports(feature)
    }

    /// A sandbox as the policy would have it, for the plugin to adjust.
    pub(crate) fn default_spec(&self) -> SandboxSpec {
        let mut spec = SandboxSpec::default();
        if let Some(grant) = &self.policy.sandboxes {
            spec.template = grant.templates.first().cloned().unwrap_or(spec.template);
            spec.lifetime = grant.max_lifetime;
            spec.max_size.cpus = grant.max_cpus;
            spec.max_size.memory_mib = grant.max_memory_mib;
            spec.max_size.disk_mib = grant.max_disk_mib;
            spec.network.clone_from(&grant.network);
        }
        spec
    }

    pub(crate) async fn create(&self, mut spec: SandboxSpec) -> Result<PendingSandbox> {
        let is_full = |grant: &SandboxGrant| self.fleet.live() >= grant.max_live as usize;
        if self.policy.sandboxes.as_ref().is_some_and(is_full) {
            self.wait(self.fleet.recount().map(Ok)).await?;
        }
        let call = self.cancellation();
        if call.is_cancelled() {
            return Err(cancelled());
        }
        if let Some(name) = spec.labels.keys().find(|name| labels::is_reserved(name)) {
            let message = format!("cannot set `{name:.64}`: labels named `sandplug…` are reserved");
            return Err(Failure::invalid("sandbox.labels", message));
        }
        let need = Need::NewSandbox { spec: &spec, live: self.fleet.live() };
        self.admit("sandboxes.create", need, None, &spec.template)?;

        let scope = &self.trail().scope;
        spec = spec
            .label(labels::OWNER, labels::PREFIX)
            .label(labels::PLUGIN, &scope.plugin)
            .label(labels::TENANT, &scope.tenant);
        spec.check()?;
        Ok(self.fleet.create(spec, call).map_ok(SandboxHandle).boxed().shared())
    }

    /// Asks nobody: another instance's id must look like one that never existed.
    pub(crate) fn open(&self, id: &str) -> Result<SandboxHandle> {
        self.admit("sandboxes.open", Need::Sandboxes, None, &id)?;
        self.fleet.find(id).map(SandboxHandle).ok_or_else(|| Failure::no_such_sandbox(id))
    }

    pub(crate) async fn info(&self, sandbox: &SandboxHandle) -> Result<SandboxInfo> {
        self.admit("sandboxes.info", Need::Sandboxes, Some(sandbox.id()), &"")?;
        self.wait(sandbox.0.info()).await.map(without_reserved_labels)
    }

    pub(crate) async fn list_sandboxes(&self, labels: &Labels) -> Result<Vec<SandboxInfo>> {
        self.admit("sandboxes.list", Need::Sandboxes, None, &"")?;
        let sandboxes = self.fleet.sandboxes();
        let answers = self.wait(join_all(sandboxes.iter().map(|s| s.info())).map(Ok)).await?;
        answers
            .into_iter()
            .map(|answer| answer.map(without_reserved_labels))
            .filter(|answer| match answer {
                Ok(info) => info.has_labels(labels),
                Err(failure) => failure.kind() != FailureKind::Gone,
            })
            .collect()
    }

    pub(crate) async fn set_lifetime(&self, sandbox: &SandboxHandle, left: Duration) -> Result<()> {
        let id = sandbox.id();
        let age = self.fleet.age(id).ok_or_else(|| Failure::gone(id))?;
        let need = Need::Lifetime(Duration::from_secs(age.as_secs()) + left);
        self.admit("sandboxes.set-lifetime", need, Some(id), &humantime::format_duration(left))?;
        if left.is_zero() {
            let message = "a lifetime must be more than zero; destroy the sandbox instead";
            return Err(Failure::invalid("sandbox.lifetime", message));
        }
        // Until the provider answers, it counts as live for the longer of the two.
        self.fleet.note_lifetime(id, left, true);
        self.wait(sandbox.0.set_lifetime(left)).await?;
        self.fleet.note_lifetime(id, left, false);
        Ok(())
    }

    /// Goes ahead even in a cancelled call, which is when a plugin cleans up.
    pub(crate) async fn destroy(&self, sandbox: &SandboxHandle) -> Result<()> {
        self.admit("sandboxes.destroy", Need::Sandboxes, Some(sandbox.id()), &"")?;
        // Nothing waits in a cancelled call, so a loop there could flood the provider.
        if !self.fleet.doom(sandbox.id()) && self.cancellation().is_cancelled() {
            return Err(cancelled());
        }
        let (fleet, sandbox) = (Arc::clone(&self.fleet), Arc::clone(&sandbox.0));
        self.wait(self.fleet.finish(async move { fleet.destroy(&*sandbox).await })).await
    }
}

fn without_reserved_labels(mut info: SandboxInfo) -> SandboxInfo {
    info.labels.retain(|name, _| !labels::is_reserved(name));
    info
}
