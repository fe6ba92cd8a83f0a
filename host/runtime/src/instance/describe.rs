//! Asking a plugin to describe itself.

use std::{sync::Arc, time::Duration};

use sandplug_sandbox::redact::Redactor;

use super::{Code, guest::Guest};
use crate::{
    Limits, Policy,
    audit::{Scope, Trail},
    gate::{EmbedderInputs, Gate},
    report::Reporter,
};

const DESCRIBE_TIME: Duration = Duration::from_secs(10);

/// Asks a throwaway instance with no grants for the manifest.
pub(crate) async fn describe(code: &Arc<Code>) -> Result<String, String> {
    let limits = Limits { memory: 512 << 20, cpu_time: DESCRIBE_TIME, ..Limits::default() };
    let reporter = Arc::new(Reporter::new(None, Redactor::default()));
    let mut guest = Guest::new(Arc::clone(code), gate_without_grants(code, limits), reporter);
    match tokio::time::timeout(DESCRIBE_TIME, guest.describe()).await {
        Ok(Ok(json)) => Ok(json),
        Ok(Err(trap)) => Err(format!("{}\n{}", trap.cause, trap.trace).trim_end().into()),
        Err(_) => Err(format!("it took more than {} seconds", DESCRIBE_TIME.as_secs())),
    }
}

/// For a guest that is no embedder's instance. It has no audit trail either.
pub(crate) fn gate_without_grants(code: &Code, limits: Limits) -> Arc<Gate> {
    Arc::new(Gate::new(
        Arc::clone(&code.host.0.state),
        Arc::new(Policy::new().limits(limits)),
        Arc::default(),
        Trail::new(
            None,
            Scope { plugin: String::new(), tenant: String::new() },
            Redactor::default(),
        ),
        EmbedderInputs::default(),
    ))
}
