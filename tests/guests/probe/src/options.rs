//! The settings that a step gives. What it leaves out is not set.

use serde_json::Value;

use crate::{
    bindings::sandplug::host::{
        sandboxes::{Expiry, NetworkRules, Query, SandboxOptions, Timers},
        snapshots::{ForkOptions, SnapshotOptions},
        volumes::VolumeOptions,
    },
    given, number, pairs,
};

pub(crate) fn sandbox(step: &Value) -> SandboxOptions {
    let options = SandboxOptions::new();
    step["template"].as_str().inspect(|template| options.set_template(template));
    step["snapshot"].as_str().inspect(|name| options.set_snapshot(name));
    for (name, value) in pairs(step, "labels") {
        options.set_label(&name, &value);
    }
    for (name, value) in pairs(step, "env") {
        options.set_env(&name, &value);
    }
    for (name, secret) in pairs(step, "secrets") {
        options.set_secret_env(&name, &secret);
    }
    for (path, name) in pairs(step, "mounts") {
        options.mount_volume(&name, &path);
    }
    if step["timers"].is_object() {
        options.set_timers(timers(&step["timers"]));
    }
    rules(step).inspect(|rules| options.set_network(rules));
    step["public"].as_bool().inspect(|public| options.set_public_ports(*public));
    step["disposable"].as_bool().inspect(|disposable| options.set_disposable(*disposable));
    given(step, "seconds").inspect(|seconds| options.set_lifetime_seconds(*seconds));
    given(step, "cpus").inspect(|count| options.set_cpus(*count));
    given(step, "memory").inspect(|mib| options.set_memory_mib(*mib));
    given(step, "disk").inspect(|mib| options.set_disk_mib(*mib));
    step["region"].as_str().inspect(|region| options.set_region(region));
    given(step, "gpus").inspect(|count| options.set_gpus(*count, None));
    step["os"].as_str().inspect(|os| options.set_os(os));
    step["header"].as_str().inspect(|value| options.add_header_rule("a.invalid", "X-Key", value));
    step["audience"].as_str().inspect(|audience| options.add_identity("own", audience));
    step["attach"].as_str().inspect(|secret| options.attach_secret("KEY", secret));
    step["proxy"].as_str().inspect(|url| options.set_proxy(url, step["login"].as_str()));
    step["option"].as_str().inspect(|name| options.set_vendor_option(name, "true"));
    options
}

pub(crate) fn timers(settings: &Value) -> Timers {
    let expiry = |key: &str| match settings[key].as_str()? {
        "pause" => Some(Expiry::Pause),
        "stop" => Some(Expiry::Stop),
        _ => Some(Expiry::Destroy),
    };
    let timers = Timers::new();
    expiry("on-timeout").inspect(|action| timers.set_on_timeout(*action));
    expiry("on-idle").inspect(|action| timers.set_idle(number(settings, "idle", 0), *action));
    given(settings, "retention").inspect(|seconds| timers.set_retention_seconds(*seconds));
    settings["wake"].as_bool().inspect(|wake| timers.set_wake_on_request(*wake));
    timers
}

pub(crate) fn rules(step: &Value) -> Option<NetworkRules> {
    let list = |key: &str| serde_json::from_value::<Vec<String>>(step[key].clone()).ok();
    Some(NetworkRules { allow: list("allow")?, deny: list("deny").unwrap_or_default() })
}

pub(crate) fn query(step: &Value) -> Query {
    let query = Query::new();
    for (name, value) in pairs(step, "labels") {
        query.set_label(&name, &value);
    }
    step["state"].as_str().inspect(|state| query.set_state(state));
    step["cursor"].as_str().inspect(|cursor| query.set_cursor(cursor));
    given(step, "limit").inspect(|limit| query.set_limit(*limit));
    query
}

pub(crate) fn snapshot(step: &Value) -> SnapshotOptions {
    let options = SnapshotOptions::new();
    step["name"].as_str().inspect(|name| options.set_name(name));
    step["memory"].as_bool().inspect(|memory| options.set_memory(*memory));
    step["kept"].as_bool().inspect(|kept| options.set_kept(*kept));
    options
}

pub(crate) fn fork(step: &Value) -> ForkOptions {
    let options = ForkOptions::new(number(step, "count", 1));
    given(step, "seconds").inspect(|seconds| options.set_lifetime_seconds(*seconds));
    step["memory"].as_bool().inspect(|memory| options.set_memory(*memory));
    options
}

pub(crate) fn volume(step: &Value) -> VolumeOptions {
    let options = VolumeOptions::new();
    step["name"].as_str().inspect(|name| options.set_name(name));
    step["kept"].as_bool().inspect(|kept| options.set_kept(*kept));
    options
}
