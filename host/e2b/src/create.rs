//! Creating a sandbox: each setting is spelt out for E2B, or refused.

use sandplug_sandbox::{
    Expiry, Failure, FailureKind, Result, Sandbox, SandboxSpec, Size, Volumes, feature,
};
use serde_json::{Value, json};

use crate::{
    E2bSandbox,
    api::{Api, INVALID, MISSING, wire},
    egress::Rules,
    http::without_nulls,
    lifecycle::{retention, retention_seconds},
    outbound,
};

pub(crate) async fn create(api: &Api, spec: &SandboxSpec) -> Result<E2bSandbox> {
    spec.check()?;
    let body = body(spec)?;
    if let Some(id) = &spec.snapshot {
        // E2B would take any template in its place.
        api.snapshot(id).await?.ok_or_else(|| Failure::no_such_snapshot(id))?;
    }
    let access = match api.send(api.keyed_post("/v2/sandboxes")?.json(&body)).await {
        Ok(answer) => answer.json()?,
        Err(failure) => return Err(name_what_is_missing(api, spec, failure).await),
    };
    let sandbox = E2bSandbox::adopt(api, access, spec.timers.wake_on_request == Some(true)).await?;
    if let Err(failure) = check_ceilings(&sandbox, spec.max_size).await {
        let _ = sandbox.destroy().await;
        return Err(failure);
    }
    Ok(sandbox)
}

fn body(spec: &SandboxSpec) -> Result<Value> {
    let on_timeout = spec.timers.on_timeout.unwrap_or_default();
    let wakes = spec.timers.wake_on_request == Some(true);
    if wakes && on_timeout != Expiry::Pause {
        let message = "on E2B, waking on request works only if the sandbox pauses at its timeout; \
            set it to pause at its timeout too";
        return Err(Failure::new(FailureKind::Unsupported, feature::LIFECYCLE_WAKE, message));
    }
    // E2B's defaults are open both ways, so the network is always spelt out.
    let rules = Rules::new(&spec.network)?;
    let listed = |rules: &[String]| (!rules.is_empty()).then(|| json!(rules));
    let network = without_nulls(json!({
        "allowPublicTraffic": spec.public_ports,
        "allowOut": listed(&rules.allow),
        "denyOut": listed(&rules.deny).filter(|_| !rules.is_closed()),
        "rules": outbound::header_rules(&spec.outbound),
        "egressProxy": spec.outbound.proxy.as_ref().map(outbound::proxy).transpose()?,
    }));
    let mounts =
        spec.volumes.iter().map(|it| json!({ "name": it.volume, "path": it.path.as_str() }));
    let body = json!({
        "templateID": spec.snapshot.as_ref().unwrap_or(&spec.template),
        "timeout": wire::seconds(spec.lifetime),
        "metadata": spec.labels,
        "envVars": spec.env,
        "cpuCount": spec.size.cpus,
        "memoryMB": spec.size.memory_mib,
        "autoPause": (on_timeout != Expiry::Destroy).then_some(true),
        "autoPauseMemory": (on_timeout == Expiry::Stop).then_some(false),
        "autoResume": spec.timers.wake_on_request.map(|wakes| json!({ "enabled": wakes })),
        "pausedRetentionSeconds": retention(&spec.timers)?.or(spec.max_age.map(retention_seconds)),
        "allow_internet_access": rules.is_closed().then_some(false),
        "network": network,
        "volumeMounts": (!spec.volumes.is_empty()).then(|| mounts.collect::<Vec<_>>()),
        "iam": outbound::identities(&spec.outbound),
    });
    // While it still has its nulls, so that no option stands in for a setting that was left out.
    sandplug_remote::add_vendor_options(body, spec, &[]).map(without_nulls)
}

/// E2B says which only in words.
async fn name_what_is_missing(api: &Api, spec: &SandboxSpec, failure: Failure) -> Failure {
    if !spec.volumes.is_empty()
        && matches!(failure.code(), INVALID | MISSING)
        && let Ok(known) = Volumes::list(api, "").await
        && let Some(mount) =
            spec.volumes.iter().find(|it| known.iter().all(|v| v.name != it.volume))
    {
        return Failure::no_such_volume(&mount.volume);
    }
    match &spec.snapshot {
        _ if failure.code() != MISSING => failure,
        Some(id) => Failure::no_such_snapshot(id),
        None => {
            let message = format!("E2B has no template `{:.128}` for this account", spec.template);
            Failure::new(FailureKind::NotFound, "template.not-found", message)
        }
    }
}

/// A template's size is known only once a sandbox has been made from it.
async fn check_ceilings(sandbox: &E2bSandbox, ceilings: Size) -> Result<()> {
    if ceilings == Size::default() {
        return Ok(());
    }
    sandplug_remote::check_ceilings(sandbox.info().await?.size, ceilings)
}
