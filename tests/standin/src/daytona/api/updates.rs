//! Changing a sandbox's labels, timers and network policy.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::json;

use crate::{
    daytona::{
        Refusal,
        sandbox::{Rules, Sandbox, State},
        wire::{Outcome, Strings, body, ok},
    },
    server::{Answer, Call},
};

/// How long new rules stay pending.
const APPLY_LAG: Duration = Duration::from_millis(20);

#[derive(Deserialize)]
struct Relabel {
    labels: Strings,
}

pub(super) async fn set_labels(sandbox: &Sandbox, call: &Call) -> Outcome {
    let Relabel { labels } = body(call).await?;
    sandbox.update(|state| state.labels.clone_from(&labels));
    ok(json!({ "id": sandbox.id, "labels": labels }))
}

pub(super) async fn set_timers(sandbox: &Sandbox, call: &Call) -> Outcome {
    let change = body(call).await?;
    let timers = sandbox.read(|state| state.timers.changed(&change, state.inherited.persistent))?;
    sandbox.update(|state| state.timers = timers);
    ok(json!({ "id": sandbox.id, "lifecycle_policy": timers.view() }))
}

pub(super) fn reset_idle_timer(sandbox: &Sandbox) -> Outcome {
    sandbox.update(|state| _ = state.timers.note_activity());
    ok(json!({ "id": sandbox.id, "lifecycle_policy": sandbox.read(|state| state.timers.view()) }))
}

pub(super) fn network_policy(sandbox: &Sandbox) -> Answer {
    sandbox.read(|state| {
        let policy = json!({
            "desired": state.inherited.rules.as_ref().map(Rules::view),
            "desired_revision": state.desired_revision,
            "applied": state.applied.1.as_ref().map(Rules::view),
            "applied_revision": state.applied.0,
            "applied_start_id": null,
            "status": if state.applied.0 == state.desired_revision { "applied" } else { "pending" },
            "error": null,
        });
        Answer::json(200, &policy).header("etag", etag(sandbox, state))
    })
}

pub(super) async fn set_network_policy(sandbox: &Arc<Sandbox>, call: &Call) -> Outcome {
    let missing = || Refusal::new(428, "IF_MATCH_REQUIRED", "If-Match is required");
    let expected = call.header("if-match").ok_or_else(missing)?;
    let rules = body::<Option<Rules>>(call).await?.map(Rules::checked).transpose()?.flatten();
    let mut is_current = false;
    sandbox.update(|state| {
        is_current = expected == etag(sandbox, state);
        if is_current {
            (state.inherited.rules, state.desired_revision) = (rules, state.desired_revision + 1);
        }
    });
    if !is_current {
        return Err(Refusal::new(412, "STALE_NETWORK_POLICY_REVISION", "the policy has changed"));
    }
    let later = Arc::clone(sandbox);
    tokio::spawn(async move {
        tokio::time::sleep(APPLY_LAG).await;
        if later.status() == "running" {
            let _ = later.apply_rules().await;
        }
    });
    Ok(network_policy(sandbox))
}

/// Not the bare revision, which a client must not build it from.
fn etag(sandbox: &Sandbox, state: &State) -> String {
    format!("\"{:x}.{}\"", state.desired_revision * 7919, sandbox.id.len())
}
