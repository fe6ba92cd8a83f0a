//! Creating a sandbox: each setting is spelt out for Daytona, or refused.

use std::time::Duration;

use reqwest::Method;
use sandplug_remote::{add_vendor_options, check_ceilings};
use sandplug_sandbox::{
    Egress, Expiry, Failure, FailureKind, Labels, Os, Placement, Result, Sandbox, SandboxSpec,
    Size, Volumes, feature,
};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    DaytonaSandbox,
    api::{Api, Lease, keyed, status::RUNNING},
    egress,
    http::{Error, Time, merged, without_nulls},
    labels, lifecycle, sizes,
    snapshots::Capture,
    toolbox::Toolbox,
};

/// Whom commands run as, and who owns the files, on every provider.
const USER: &str = "user";
const LONGEST_HOLD: Duration = Duration::from_secs(30);

/// The answer to a create or a fork.
#[derive(Deserialize)]
pub(crate) struct Accepted {
    id: String,
    status: String,
    toolbox_proxy_url: String,
    access_token: Option<SecretString>,
    access_token_expires_at: Option<Time>,
}

impl Accepted {
    /// Has `prepare` finish the new sandbox, and deletes it if anything fails.
    pub(crate) async fn adopt<F: Future<Output = Result<()>>>(
        self,
        api: &Api,
        prepare: impl FnOnce(DaytonaSandbox) -> F,
    ) -> Result<DaytonaSandbox> {
        let expires_at = self.access_token_expires_at.map(|time| time.0);
        let lease = self.access_token.map(|token| Lease::new(token, expires_at));
        let adopted = async {
            let toolbox = Toolbox::new(api, &self.id, Some(&self.toolbox_proxy_url), lease)?;
            let sandbox = DaytonaSandbox::on(toolbox);
            prepare(sandbox.clone()).await.and(Ok(sandbox))
        };
        let adopted = adopted.await;
        if adopted.is_err() {
            let _ = api.delete(&self.id).await;
        }
        adopted
    }
}

pub(crate) async fn create(api: &Api, spec: &SandboxSpec) -> Result<DaytonaSandbox> {
    spec.check()?;
    labels::check(&spec.labels)?;
    let capture = match &spec.snapshot {
        Some(id) => Some(Capture::of(id).ok_or_else(|| Failure::no_such_snapshot(id))?),
        None => None,
    };
    let has_memory = capture == Some(Capture::Memory);
    let (route, own) = if has_memory { restored(spec)? } else { booted(spec)? };
    let request = keyed(api.request(Method::POST, route))?.json(&body(api, spec, own)?);
    let request = spec
        .placement
        .region
        .iter()
        .fold(request, |request, region| request.header("x-daytona-region", region));
    let accepted: Accepted = match api.call(request).await {
        Ok(accepted) => accepted,
        Err(error) => return Err(name_what_is_missing(api, spec, error).await),
    };
    let is_running = accepted.status == RUNNING;
    let prepare = async |sandbox: DaytonaSandbox| {
        if !is_running {
            let record = api.arrive(sandbox.id(), RUNNING, |it| it.heading().is_none()).await?;
            record.require_running()?;
        }
        if has_memory {
            apply_settings(&sandbox, spec).await?;
        }
        if spec.max_size == Size::default() {
            return Ok(());
        }
        check_ceilings(sandbox.info().await?.size, spec.max_size)
    };
    accepted.adopt(api, prepare).await
}

/// Adds what every route takes to a route's `own` settings.
fn body(api: &Api, spec: &SandboxSpec, own: Value) -> Result<Value> {
    let on_idle = spec.timers.idle.filter(|(time, _)| !time.is_zero()).map(|(_, expiry)| expiry);
    if !spec.volumes.is_empty() && [spec.timers.on_timeout, on_idle].contains(&Some(Expiry::Pause))
    {
        return Err(lifecycle::cannot_pause());
    }
    let shared = json!({
        "labels": Some(all_labels(spec)).filter(|labels| !labels.is_empty()),
        "region_id": spec.placement.region,
        "lifecycle_policy": lifecycle::first_policy(spec.lifetime, &spec.timers, may_rest(spec))?,
        "wait_seconds": (api.timeout / 2).min(LONGEST_HOLD).as_secs(),
    });
    let ours =
        ["image", "snapshot", "network_policy", "volumes", "secrets", "gpu", "name", "ports"];
    let sizes =
        ["cpu", "cores", "cores_max", "memory_mib", "memory_max_mib", "disk_mib", "disk_max_mib"];
    // While it still has its nulls, so that no option stands in for a setting that was left out.
    add_vendor_options(merged(own, shared), spec, &[&ours[..], &sizes].concat()).map(without_nulls)
}

fn all_labels(spec: &SandboxSpec) -> Labels {
    let is_base = spec.snapshot.is_none() && spec.template == "base";
    let ours = [
        (labels::BASE, is_base),
        (labels::PUBLIC_PORTS, spec.public_ports),
        (labels::VOLUMES, !spec.volumes.is_empty()),
    ];
    let ours = ours.into_iter().filter(|&(_, is_so)| is_so);
    spec.labels
        .clone()
        .into_iter()
        .chain(ours.map(|(name, _)| (name.into(), "true".into())))
        .collect()
}

fn may_rest(spec: &SandboxSpec) -> bool {
    !spec.placement.ephemeral && spec.placement.gpus == 0
}

/// The route and the settings for a sandbox that boots from an image.
fn booted(spec: &SandboxSpec) -> Result<(&'static str, Value)> {
    let placement = &spec.placement;
    let image = spec.snapshot.as_deref().or(Some(&*spec.template).filter(|&name| name != "base"));
    let mounts = spec.volumes.iter();
    let mounts = mounts.map(|it| json!({ "volume": it.volume, "mount_path": it.path.as_str() }));
    let (is_mac, has_gpus) = (placement.os == Os::MacOs, placement.gpus > 0);
    if u8::from(is_mac) + u8::from(has_gpus) + u8::from(placement.spot) > 1 {
        let message =
            "on Daytona, macOS, GPUs and spot capacity cannot be combined; choose only one of them";
        return Err(Failure::new(FailureKind::Unsupported, "sandbox.placement", message));
    }
    if has_gpus && image.is_none() {
        let message = "Daytona has no default image for GPUs; name a template";
        return Err(Failure::invalid("sandbox.template", message));
    }
    if is_mac && may_rest(spec) && !spec.volumes.is_empty() {
        let message = "on Daytona, a macOS sandbox can have volumes only if it is ephemeral; make \
            it ephemeral, or remove the volumes";
        return Err(Failure::new(FailureKind::Unsupported, "sandbox.placement", message));
    }
    let secrets: Vec<_> = spec
        .outbound
        .secrets
        .iter()
        .map(|(env, name)| json!({ "name": name, "env": env }))
        .collect();
    let has_own_user = is_mac || placement.gpu_type.as_deref() == Some("gb10");
    let settings = json!({
        "image": image.or(is_mac.then_some("base-macos")),
        "user": (!has_own_user).then_some(USER),
        "env": (!spec.env.is_empty()).then_some(&spec.env),
        "persistent": (!has_gpus).then_some(may_rest(spec)),
        "spot": placement.spot.then_some(true),
        "gpu": has_gpus.then_some(placement.gpus),
        "gpu_type": placement.gpu_type,
        "network_policy": egress::with_proxy(egress::to_wire(&spec.network)?, spec.outbound.proxy.as_ref())?,
        "secrets": (!secrets.is_empty()).then_some(secrets),
        "volumes": (!spec.volumes.is_empty()).then(|| mounts.collect::<Vec<_>>()),
    });
    let route = match (is_mac, has_gpus) {
        (true, _) => "/sandboxes/macos",
        (_, true) => "/sandboxes/gpu",
        _ => "/sandboxes",
    };
    Ok((route, merged(settings, sizes::to_wire(spec))))
}

/// Likewise for one that starts from a snapshot with memory, which brings its own machine.
fn restored(spec: &SandboxSpec) -> Result<(&'static str, Value)> {
    egress::to_wire(&spec.network)?;
    let mut placement = spec.placement.clone();
    placement.region = None;
    let has_outbound = spec.outbound.proxy.is_some() || !spec.outbound.secrets.is_empty();
    if !spec.volumes.is_empty() || has_outbound || placement != Placement::default() {
        let message = "a sandbox restored from a snapshot with memory cannot be given volumes, a \
            proxy, secrets, or any placement except a region; use a snapshot without memory";
        return Err(Failure::new(FailureKind::Unsupported, feature::SNAPSHOTS_MEMORY, message));
    }
    Ok(("/sandboxes/from-snapshot", json!({ "snapshot": spec.snapshot })))
}

/// Gives a restored sandbox the settings that its route does not take.
async fn apply_settings(sandbox: &DaytonaSandbox, spec: &SandboxSpec) -> Result<()> {
    sandbox.set_rules(&spec.network).await?;
    if !spec.env.is_empty() {
        let changes = spec.env.iter().map(|(name, value)| (name.clone(), Some(value.clone())));
        sandbox.update_env(&changes.collect()).await?;
    }
    let (wanted, size) = (spec.size, sandbox.info().await?.size);
    let sizes = [
        (wanted.cpus, size.cpus),
        (wanted.memory_mib, size.memory_mib),
        (wanted.disk_mib, size.disk_mib),
    ];
    if sizes.iter().any(|(wanted, size)| wanted.is_some() && wanted != size) {
        let message = "a sandbox restored from a snapshot with memory cannot change its size; use \
            a snapshot without memory";
        return Err(Failure::new(FailureKind::Unsupported, feature::SNAPSHOTS_MEMORY, message));
    }
    Ok(())
}

async fn name_what_is_missing(api: &Api, spec: &SandboxSpec, error: Error) -> Failure {
    if !spec.volumes.is_empty()
        && matches!(error.status(), Some(400 | 404))
        && let Ok(known) = Volumes::list(api, "").await
        && let Some(mount) =
            spec.volumes.iter().find(|it| known.iter().all(|v| v.name != it.volume))
    {
        return Failure::no_such_volume(&mount.volume);
    }
    match (error.code(), &spec.snapshot) {
        ("IMAGE_NOT_FOUND" | "SNAPSHOT_NOT_FOUND", Some(id)) => Failure::no_such_snapshot(id),
        ("IMAGE_NOT_FOUND", None) => {
            let message = format!(
                "Daytona has no image `{:.128}` for this project; register it there first",
                spec.template
            );
            Failure::new(FailureKind::NotFound, "template.not-found", message)
        }
        _ => error.into(),
    }
}
