//! The gate for new sandboxes: created, restored and forked.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, Shared},
};
use sandplug_sandbox::{Expiry, Failure, ForkSpec, Result, SandboxSpec, Timers, feature};

use serde_json::{Value, json};

use super::{
    SandboxHandle, admission::Target, claims::KEEP, ownership::Ownership, rules_as_text,
    views::SandboxGate,
};
use crate::{
    audit::Outcome,
    lock,
    ownership::{Kind, labels, owned::CreationFacts, plan::LifetimeSource, quota::SandboxPermit},
    policy::{LastingGrant, LastingGrants, Need},
    report::Reporter,
};

pub(crate) type PendingSandbox = Shared<BoxFuture<'static, Result<SandboxHandle>>>;

impl SandboxGate<'_> {
    /// A sandbox as the policy would have it, for the plugin to adjust.
    pub(crate) fn default_spec(self) -> SandboxSpec {
        let mut spec = SandboxSpec::default();
        if let Some(grant) = &self.gate.policy.sandboxes {
            spec.template = grant.templates.first().cloned().unwrap_or(spec.template);
            spec.lifetime = grant.lifetime.unwrap_or(grant.max_lifetime);
            spec.max_age = self.max_age();
            spec.max_size.cpus = grant.max_cpus;
            spec.max_size.memory_mib = grant.max_memory_mib;
            spec.max_size.disk_mib = grant.max_disk_mib;
            spec.placement.region = grant.regions.first().cloned();
        }
        spec.network = self.gate.policy.network();
        // A sandbox can't be made durable later, so each that could be kept starts as one.
        spec.durable = self.gate.decide(KEEP).is_ok();
        spec
    }

    /// `spec` has the plugin's names for its snapshot and volumes.
    pub(crate) async fn create(
        self,
        mut spec: SandboxSpec,
        reporter: &Reporter,
    ) -> Result<PendingSandbox> {
        self.make_room(1).await?;
        let call = self.gate.live_call()?;
        labels::refuse_reserved(&spec.labels)?;
        if spec.snapshot.is_some() && spec.template != self.default_spec().template {
            let message = "a sandbox starts from a template or from a snapshot; set only one";
            return Err(Failure::invalid("sandbox.template", message));
        }
        let origin = spec.snapshot.clone().unwrap_or_else(|| spec.template.clone());
        let (mut decision, mut grants) = (Ok(()), LastingGrants::new());
        if spec.snapshot.is_none() {
            let template = self.gate.templates().resolve_template(&mut spec.template).await?;
            decision = template.map(|grant| grants.extend([grant]));
        }
        decision = decision.and_then(|()| self.decide_settings(&spec)).map(|it| grants.extend(it));
        let mounts_owned = decision.is_ok() && self.resolve_names(&mut spec, &mut grants).await?;
        // A snapshot may have been kept under a wider policy.
        decision = decision.and_then(|()| self.decide_grants(&grants));

        let scope = &self.gate.trail().scope;
        spec = spec
            .label(labels::OWNER, labels::PREFIX)
            .label(labels::PLUGIN, &scope.plugin)
            .label(labels::TENANT, &scope.tenant);
        self.gate.policy.add_denials(&mut spec.network);
        spec.outbound.placeholders = self.gate.secrets().placeholders();
        if decision.is_ok() {
            spec.check()?;
            // Here too, since a provider of the embedder's may be older than a setting.
            spec.require(|name| self.gate.owned.host.provider.supports(name))?;
        }
        let mut permits = self
            .take_permits("sandboxes.create", decision, 1, None, &origin, || arguments(&spec))
            .await?;
        self.gate.secrets().audit_placeholders(None)?;
        if spec.snapshot.is_none() {
            // Apart from the create, which can't be cancelled.
            let log = |text: &str| reporter.progress(text.trim_end().into());
            self.gate.wait(self.gate.owned.host.provider.prepare(&spec.template, &log)).await?;
        }
        let creation = CreationFacts {
            lifetime: spec.lifetime,
            max_lifetime: self.gate.policy.max_lifetime(),
            lifetime_source: self.source_of(spec.lifetime),
            is_durable: spec.durable,
            grants,
            may_rest: lets_rest(&spec.timers),
            mounts_owned,
            may_be_kept: false,
            _mark: None,
        };
        let creating =
            self.gate.owned.create(spec, creation, permits.pop().unwrap_or_default(), call);
        let action = self.gate.trail().take("sandboxes.create");
        let creating = creating.inspect(|created| {
            if let Some(action) = action {
                action.end(Outcome::of(created));
            }
        });
        Ok(creating.map_ok(SandboxHandle).boxed().shared())
    }

    pub(crate) async fn fork(
        self,
        source: &SandboxHandle,
        mut spec: ForkSpec,
    ) -> Result<Vec<Result<SandboxHandle>>> {
        spec.max_age = self.max_age();
        spec.check()?;
        self.make_room(spec.count as usize).await?;
        let ownership = self.gate.ownership(source).await?;
        let mut decision =
            self.gate.decide(Need::Lifetime(spec.lifetime)).and(ownership.refuse_lent());
        let mut mark = String::new();
        if decision.is_ok() {
            let mut info = self.gate.wait(source.0.info()).await?;
            decision = self.gate.decide(Need::Existing(&info));
            // Forks have their source's labels, so `gc` takes them for its creator's.
            mark = info.labels.remove(labels::HOST).unwrap_or_default();
        }
        let (action, count) = ("sandboxes.fork", spec.count as usize);
        let permits = self
            .take_permits(action, decision, count, Some(source.id()), &count, || Value::Null)
            .await?;
        spec.durable = !matches!(&ownership, Ownership::Owned(it) if !it.creation.is_durable);
        let mut grants = ownership.grants();
        grants.remove(&LastingGrant::Volumes);
        let creation = CreationFacts {
            lifetime: spec.lifetime,
            max_lifetime: self.gate.policy.max_lifetime(),
            lifetime_source: self.source_of(spec.lifetime),
            is_durable: spec.durable,
            grants,
            // Some providers pass the source's timers on.
            may_rest: !matches!(ownership, Ownership::Owned(tracked) if !tracked.creation.may_rest),
            mounts_owned: false,
            may_be_kept: false,
            _mark: self.gate.owned.host.liveness.adopt(&mark).await?.map(Arc::new),
        };
        let forking = self.gate.owned.fork(
            source.id().into(),
            spec,
            creation,
            permits,
            self.gate.live_call()?,
        );
        let forks = self.gate.wait(forking).await?.into_iter().map(|it| it.map(SandboxHandle));
        let (forks, secrets): (Vec<_>, _) = (forks.collect(), self.gate.secrets());
        if !secrets.placeholders().is_empty() {
            for fork in forks.iter().flatten() {
                self.gate.wait(secrets.give_placeholders(fork)).await?;
            }
        }
        Ok(forks)
    }

    /// Decides on all of a new sandbox but what it starts from. Returns the grants that last.
    fn decide_settings(self, spec: &SandboxSpec) -> Result<LastingGrants> {
        self.gate.decide(Need::Spec(spec))?;
        let mut grants = self.gate.platform().decide_extras(spec)?;
        if spec.public_ports {
            self.gate.decide(Need::PublicPorts)?;
            grants.insert(LastingGrant::PublicPorts);
        }
        if spec.timers.wake_on_request == Some(true) {
            grants.insert(LastingGrant::WakeOnRequest);
        }
        Ok(grants)
    }

    /// Whether the policy still gives what an earlier one may have.
    pub(super) fn decide_grants(self, grants: &LastingGrants) -> Result<()> {
        grants.iter().try_for_each(|grant| self.gate.policy.decide(grant.need()))
    }

    fn source_of(self, lifetime: Duration) -> LifetimeSource {
        match &self.gate.policy.sandboxes {
            _ if lifetime != self.default_spec().lifetime => LifetimeSource::Plugin,
            Some(grant) if grant.lifetime.is_some() => LifetimeSource::Policy,
            _ => LifetimeSource::Nobody,
        }
    }

    /// When the provider is to end a sandbox that still rests, if it can be told.
    fn max_age(self) -> Option<Duration> {
        let can_be_told = self.gate.owned.host.provider.supports(feature::LIFECYCLE_RETENTION);
        can_be_told.then(|| self.gate.policy.max_lifetime())
    }

    /// Before refusing a create, finds out whether the sandboxes in its way still exist.
    async fn make_room(self, count: usize) -> Result<()> {
        let live = lock(&self.gate.owned.counter).usage().live;
        if self.gate.policy.sandboxes.as_ref().is_some_and(|g| live + count > g.max_live as usize) {
            self.gate.wait(self.gate.owned.forget_gone().map(Ok)).await?;
        }
        Ok(())
    }

    /// Concludes a decision with the caps of the instance and of the host.
    async fn take_permits(
        self,
        action: &'static str,
        decision: Result<()>,
        count: usize,
        source: Option<&str>,
        target: Target<'_>,
        arguments: impl FnOnce() -> Value,
    ) -> Result<Vec<Arc<SandboxPermit>>> {
        let usage = lock(&self.gate.owned.counter).usage();
        let permits = decision
            .and_then(|()| self.gate.decide(Need::NewSandboxes { count, usage }))
            .and_then(|()| lock(&self.gate.owned.host.caps).reserve(count));
        let permits = self.gate.conclude_with(action, permits, source, target, arguments).await?;
        lock(&self.gate.owned.counter).add(&permits);
        Ok(permits)
    }

    /// Puts in the provider's words for the plugin's. Returns whether a volume is an owned one.
    async fn resolve_names(
        self,
        spec: &mut SandboxSpec,
        grants: &mut LastingGrants,
    ) -> Result<bool> {
        if let Some(name) = &mut spec.snapshot {
            let found =
                self.gate.artifacts().find("snapshots.restore", Kind::Snapshot, name).await?;
            *name = found.stored.id;
            grants.extend(found.grants);
        }
        let mut mounts_owned = false;
        for mount in &mut spec.volumes {
            let found =
                self.gate.artifacts().find("volumes.mount", Kind::Volume, &mount.volume).await?;
            mounts_owned |= found.kept.is_none();
            mount.volume = found.stored.name;
            grants.insert(LastingGrant::Volumes);
        }
        Ok(mounts_owned)
    }
}

fn arguments(spec: &SandboxSpec) -> Value {
    let [network, _] = rules_as_text(&spec.network);
    json!({
        "env": spec.env,
        "lifetime_seconds": spec.lifetime.as_secs(),
        "network": network,
        "public_ports": spec.public_ports,
        "cpus": spec.size.cpus,
        "memory_mib": spec.size.memory_mib,
        "gpus": spec.placement.gpus,
        "proxy": spec.outbound.proxy.as_ref().map(|proxy| &proxy.url),
        "header_hosts": spec.outbound.headers.iter().map(|rule| &rule.host).collect::<Vec<_>>(),
        "platform_secrets": spec.outbound.secrets,
        "vendor_options": spec.vendor_options,
    })
}

pub(super) fn lets_rest(timers: &Timers) -> bool {
    let actions = [timers.on_timeout, timers.idle.map(|(_, action)| action)];
    actions.into_iter().flatten().any(|action| action != Expiry::Destroy)
}
