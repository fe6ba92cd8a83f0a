//! Host calls for what lasts: resting and kept sandboxes, snapshots, volumes and state.
//!
//! Each function returns nothing for a step that it doesn't know.

use std::{cell::RefCell, mem::forget};

use serde_json::{Value, json};

use crate::{
    Outcome,
    bindings::sandplug::host::{
        kept::{self, Claim},
        lifecycle, network, ports,
        sandboxes::Sandbox,
        snapshots, state, telemetry, volumes,
    },
    calls::{enter, with_sandbox},
    given, lossy, number, options, pairs, take, text,
};

thread_local! {
    static CLAIM: RefCell<Option<Claim>> = const { RefCell::new(None) };
}

fn with_claim<T>(work: impl FnOnce(&Claim) -> T) -> T {
    CLAIM.with_borrow(|claim| work(claim.as_ref().unwrap()))
}

pub(crate) fn in_scope(step: &Value) -> Outcome<Option<Value>> {
    let (name, key) = (text(step, "name"), text(step, "key"));
    let bytes = |field: &str| {
        Some(step[field].as_str()?.repeat(number(step, "times", 1) as usize).into_bytes())
    };
    Ok(Some(match text(step, "do") {
        "snapshots" => snapshots::list_snapshots()?.into(),
        "delete-snapshot" => snapshots::delete_snapshot(name)?.into(),
        "create-volume" => volumes::create_volume(options::volume(step))?.into(),
        "volumes" => volumes::list_volumes()?.into(),
        "delete-volume" => volumes::delete_volume(name)?.into(),

        "claim" => {
            let claim = kept::claim_key(key, number(step, "millis", 0))?;
            forget(CLAIM.replace(Some(claim)));
            Value::Null
        }
        "existing" => {
            let mut otherwise = step["else"].as_array().into_iter().flatten();
            let otherwise = || otherwise.try_fold(Value::Null, |_, step| take(step));
            with_claim(Claim::existing)?.map(enter).map_or_else(otherwise, Ok)?
        }
        "keep" => with_sandbox(|sandbox| {
            with_claim(|claim| claim.keep(sandbox)).map(|()| sandbox.id().into())
        })?,
        "forget" => with_claim(Claim::forget)?.into(),
        "release" => {
            with_claim(Claim::release);
            Value::Null
        }
        "drop-claim" => CLAIM.take().is_some().into(),
        "kept-keys" => kept::list_keys()?.into(),

        "get" => state::get(key)?.as_deref().map(lossy).into(),
        "set" => state::set(key, &bytes("value").unwrap_or_default())?.into(),
        "unset" => state::remove(key)?.into(),
        "swap" => {
            state::compare_and_swap(key, bytes("expected").as_deref(), bytes("value").as_deref())?
                .into()
        }
        "increment" => (0..number(step, "times", 1)).try_for_each(|_| increment(key))?.into(),
        "keys" => state::keys(text(step, "prefix"))?.into(),
        _ => return Ok(None),
    }))
}

fn increment(key: &str) -> Outcome<()> {
    loop {
        let old = state::get(key)?;
        let count: u32 = old.as_deref().map_or(0, |old| serde_json::from_slice(old).unwrap());
        if state::compare_and_swap(key, old.as_deref(), Some((count + 1).to_string().as_bytes()))? {
            return Ok(());
        }
    }
}

pub(crate) fn on_sandbox(step: &Value, sandbox: &Sandbox) -> Outcome<Option<Value>> {
    let (port, millis) = (number(step, "port", 0).try_into().unwrap(), number(step, "millis", 0));
    Ok(Some(match text(step, "do") {
        "pause" => lifecycle::pause(sandbox)?.into(),
        "stop" => lifecycle::stop(sandbox)?.into(),
        "resume" => lifecycle::resume(sandbox, given(step, "seconds"))?.into(),
        "wait-for-state" => lifecycle::wait_for_state(sandbox, text(step, "state"), millis)?.into(),
        "set-timers" => lifecycle::set_timers(sandbox, options::timers(&step["timers"]))?.into(),
        "reset-idle" => lifecycle::reset_idle_timer(sandbox)?.into(),
        "set-labels" => lifecycle::set_labels(sandbox, &pairs(step, "labels"))?.into(),
        "update-env" => {
            let changes = step["env"].as_object().into_iter().flatten();
            let changes =
                changes.map(|(name, value)| (name.clone(), value.as_str().map(Into::into)));
            lifecycle::update_env(sandbox, &changes.collect::<Vec<_>>())?.into()
        }

        "snapshot" => snapshots::create_snapshot(sandbox, options::snapshot(step))?.into(),
        "fork" => snapshots::fork(sandbox, options::fork(step))?
            .into_iter()
            .map(|fork| fork.map_or_else(|failure| failure.code, |fork| fork.id()))
            .collect(),

        "rules" => {
            let rules = network::get_rules(sandbox)?;
            json!({ "allow": rules.allow, "deny": rules.deny })
        }
        "set-rules" => network::set_rules(sandbox, options::rules(step).as_ref())?.into(),

        "ports" => ports::list_ports(sandbox)?.into(),
        "wait-for-port" => ports::wait_for_port(sandbox, port, millis)?.into(),
        "url" => {
            let way = ports::url_of(sandbox, port)?;
            json!({ "url": way.url, "headers": way.headers })
        }

        "metrics" => telemetry::latest_metrics(sandbox)?.as_ref().map(sample).into(),
        "logs" => {
            let since = step["since"].as_u64().unwrap_or_default();
            telemetry::read_logs(sandbox, since, number(step, "limit", u32::MAX))?
                .into_iter()
                .map(|entry| json!([entry.written_at_millis, entry.level, entry.message]))
                .collect()
        }
        _ => return Ok(None),
    }))
}

fn sample(metrics: &telemetry::Metrics) -> Value {
    json!({
        "taken": metrics.taken_at_millis(),
        "cpu": metrics.cpu_load(),
        "memory": [metrics.memory_used_bytes(), metrics.memory_total_bytes()],
        "disk": [metrics.disk_used_bytes(), metrics.disk_total_bytes()],
    })
}
