//! Members of a create request that the client knows nothing of.

use sandplug_sandbox::{Failure, Result, SandboxSpec};
use serde_json::Value;

/// Refuses those that `body` has, and those in `ours`, which it has only at times.
pub fn add_vendor_options(mut body: Value, spec: &SandboxSpec, ours: &[&str]) -> Result<Value> {
    for (name, value) in &spec.vendor_options {
        let replaced =
            body.as_object_mut().and_then(|body| body.insert(name.clone(), value.clone()));
        // Go reads JSON keys in any case.
        let is_ours = |other: &str| other.eq_ignore_ascii_case(name);
        let twins = body.as_object().map_or(0, |body| body.keys().filter(|it| is_ours(it)).count());
        if replaced.is_some() || twins > 1 || !name.is_ascii() || ours.iter().any(|it| is_ours(it))
        {
            let message = format!(
                "`{name:.64}` cannot be set as a vendor option; use Sandplug's own setting for it"
            );
            return Err(Failure::invalid("sandbox.vendor-options", message));
        }
    }
    Ok(body)
}
