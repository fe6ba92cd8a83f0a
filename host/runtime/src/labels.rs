//! The labels on every sandbox that an instance creates. A plugin can neither set nor see them.

/// Always `sandplug`.
pub const OWNER: &str = "sandplug.owner";
/// The plugin's name, as the embedder assigned it.
pub const PLUGIN: &str = "sandplug.plugin";
/// The tenant, as the embedder assigned it.
pub const TENANT: &str = "sandplug.tenant";

/// Unique to one create, so that its sandbox can be found if the answer is lost.
pub(crate) const TICKET: &str = "sandplug.ticket";
pub(crate) const PREFIX: &str = "sandplug";

pub(crate) fn is_reserved(name: &str) -> bool {
    // A provider may trim names or fold their case.
    name.trim_start().get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}
