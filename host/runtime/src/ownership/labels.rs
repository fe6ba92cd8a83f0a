//! The labels on every sandbox that an instance creates. A plugin can neither set nor see them.

use sandplug_sandbox::{Failure, Labels, Result};

/// Always `sandplug`.
pub const OWNER: &str = "sandplug.owner";
/// The plugin's name, as the embedder assigned it.
pub const PLUGIN: &str = "sandplug.plugin";
/// The tenant, as the embedder assigned it.
pub const TENANT: &str = "sandplug.tenant";

/// Unique to one create, so that its sandbox can be found if the answer is lost.
pub(crate) const TICKET: &str = "sandplug.ticket";
/// The mark of the host that created it, by which an orphan is known.
pub(crate) const HOST: &str = "sandplug.host";
pub(crate) const PREFIX: &str = "sandplug";

pub(crate) fn is_reserved(name: &str) -> bool {
    // A provider may trim names or fold their case.
    name.trim_start().get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

pub(crate) fn refuse_reserved(labels: &Labels) -> Result<()> {
    let Some(name) = labels.keys().find(|name| is_reserved(name)) else { return Ok(()) };
    let message = format!("cannot set `{name:.64}`: labels named `sandplug…` are reserved");
    Err(Failure::invalid("sandbox.labels", message))
}
