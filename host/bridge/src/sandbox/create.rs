//! Creating, forking and finding sandboxes, and keeping them alive while a language holds them.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sandplug::sandbox::{
    Expiry, Failure, FailureKind, ForkSpec, Labels, Network, Provider, Result, Sandbox,
    SandboxInfo, SandboxSpec, feature,
};
use sandplug_cli::template_for;
use serde::Deserialize;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{OpenSandbox, lifetime};
use crate::{
    event::{Answer, Fault, Outcome},
    handle::Object,
    request::Call,
};

/// It has the reserved prefix, so no plugin can pass a sandbox of its own off as the embedder's.
pub(super) const KEY_LABEL: &str = "sandplug.key";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Settings {
    template: Option<String>,
    image: Option<String>,
    snapshot: Option<String>,
    env: BTreeMap<String, String>,
    labels: Labels,
    key: Option<String>,
    lifetime_ms: Option<u64>,
    keep_alive: bool,
    on_timeout: Option<OnTimeout>,
    cpus: Option<u32>,
    memory_mib: Option<u32>,
    disk_mib: Option<u32>,
    allow: Vec<String>,
    deny: Vec<String>,
    public_ports: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnTimeout {
    Destroy,
    Pause,
    Stop,
}

impl Settings {
    fn into_spec(self) -> Result<SandboxSpec, Fault> {
        if self.image.is_some() && (self.template.is_some() || self.snapshot.is_some()) {
            return Err(Fault::usage("give `image` alone, without `template` or `snapshot`"));
        }
        let mut spec = SandboxSpec::default().lifetime(lifetime(self.lifetime_ms));
        let image = self.image.as_deref().map(template_for).transpose()?;
        spec.template = image.or(self.template).unwrap_or(spec.template);
        (spec.snapshot, spec.env, spec.labels) = (self.snapshot, self.env, self.labels);
        spec.durable = self.key.is_some();
        spec.labels.extend(self.key.map(|key| (KEY_LABEL.into(), key)));
        spec.timers.on_timeout = self.on_timeout.map(|choice| match choice {
            OnTimeout::Destroy => Expiry::Destroy,
            OnTimeout::Pause => Expiry::Pause,
            OnTimeout::Stop => Expiry::Stop,
        });
        (spec.size.cpus, spec.size.memory_mib, spec.size.disk_mib) =
            (self.cpus, self.memory_mib, self.disk_mib);
        (spec.network, spec.public_ports) =
            (Network::parse(&self.allow, &self.deny)?, self.public_ports);
        Ok(spec)
    }
}

pub(super) async fn create(
    provider: &Arc<dyn Provider>,
    settings: Settings,
    call: &Call<'_>,
) -> Outcome {
    let (key, keep_alive, spec) =
        (settings.key.clone(), settings.keep_alive, settings.into_spec()?);
    if let Some(key) = &key
        && call.until_cancelled(with_key(&**provider, key)).await?.is_some()
    {
        return Err(key_is_taken(key));
    }
    if spec.snapshot.is_none() {
        call.until_cancelled(provider.prepare(&spec.template, &|_| ())).await?;
    }
    let sandbox = provider.create(&spec).await?;
    // Of two that were created at once, every later search finds the older.
    if let Some(key) = &key
        && let Ok(Some(oldest)) = with_key(&**provider, key).await
        && oldest.id != sandbox.id()
    {
        sandbox.destroy().await?;
        return Err(key_is_taken(key));
    }
    hand_out(provider, sandbox, keep_alive.then_some(spec.lifetime), call).await
}

pub(super) async fn fork(
    source: &OpenSandbox,
    lifetime: Duration,
    keep_alive: bool,
    call: &Call<'_>,
) -> Outcome {
    let (provider, id, mut spec) = (&source.provider, source.sandbox.id(), ForkSpec::default());
    spec.lifetime = lifetime;
    let mut labels = call.until_cancelled(source.sandbox.info()).await?.labels;
    let has_key = labels.remove(KEY_LABEL).is_some();
    if has_key && !provider.supports(feature::SANDBOX_RELABEL) {
        let advice =
            "a fork would have this sandbox's key too; start a sandbox from a snapshot instead";
        return Err(Failure::unsupported(feature::SANDBOX_RELABEL, advice).into());
    }
    let fork =
        provider.snapshots()?.fork(id, &spec).await?.pop().ok_or_else(|| Failure::gone(id))??;
    if has_key && let Err(failure) = fork.set_labels(&labels).await {
        fork.destroy().await?;
        return Err(failure.into());
    }
    hand_out(provider, fork, keep_alive.then_some(lifetime), call).await
}

pub(super) async fn open(
    provider: &Arc<dyn Provider>,
    id: &str,
    keep_alive: bool,
    lifetime_ms: Option<u64>,
) -> Outcome {
    let (sandbox, lifetime) = (provider.open(id).await?, lifetime(lifetime_ms));
    if lifetime_ms.is_some() || keep_alive {
        // One that rests has no timeout to move.
        match extend(&*sandbox, lifetime).await {
            Err(failure) if failure.kind() != FailureKind::Conflict => return Err(failure.into()),
            _ => {}
        }
    }
    Ok(opened(provider, sandbox, keep_alive.then_some(lifetime)))
}

/// Never shortens a lifetime, which another holder may have set.
async fn extend(sandbox: &dyn Sandbox, lifetime: Duration) -> Result<()> {
    let expiry = sandbox.info().await?.expires_at;
    let left = expiry.and_then(|at| at.duration_since(SystemTime::now()).ok()).unwrap_or_default();
    if left < lifetime { sandbox.set_lifetime(lifetime).await } else { Ok(()) }
}

pub(super) async fn with_key(provider: &dyn Provider, key: &str) -> Result<Option<SandboxInfo>> {
    let found = provider.list(&Labels::from([(KEY_LABEL.into(), key.into())])).await?;
    Ok(found.into_iter().min_by_key(|info| (info.created_at, info.id.clone())))
}

fn key_is_taken(key: &str) -> Fault {
    let message =
        format!("a sandbox has the key `{key:.100}` already; find it, or use another key");
    Failure::new(FailureKind::Conflict, "sandbox.exists", message).into()
}

/// A new sandbox whose request has been cancelled meanwhile is destroyed.
async fn hand_out(
    provider: &Arc<dyn Provider>,
    sandbox: Arc<dyn Sandbox>,
    renewal: Option<Duration>,
    call: &Call<'_>,
) -> Outcome {
    if call.cancel.is_cancelled() {
        sandbox.destroy().await?;
        return Err(Fault::cancelled());
    }
    Ok(opened(provider, sandbox, renewal))
}

fn opened(
    provider: &Arc<dyn Provider>,
    sandbox: Arc<dyn Sandbox>,
    renewal: Option<Duration>,
) -> Answer {
    let renew =
        |lifetime| AbortOnDropHandle::new(tokio::spawn(renew(Arc::clone(&sandbox), lifetime)));
    let (id, renewing, provider) = (sandbox.id().into(), renewal.map(renew), Arc::clone(provider));
    Answer::made(id, Object::Sandbox(OpenSandbox { sandbox, provider, _renewing: renewing }))
}

/// Often enough that two failures in a row lose nothing.
async fn renew(sandbox: Arc<dyn Sandbox>, lifetime: Duration) {
    loop {
        sleep(lifetime / 4).await;
        let renewed = extend(&*sandbox, lifetime).await;
        if renewed.is_err_and(|failure| failure.kind() == FailureKind::Gone) {
            return;
        }
    }
}
