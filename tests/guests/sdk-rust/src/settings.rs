use sandplug_guest::{Result, json, settings, tool};

#[json]
pub(crate) struct Settings {
    /// What to say.
    greeting: Option<String>,
    times: Option<u32>,
}

/// Returns its settings.
#[tool(read_only, open_world = false, needs(State, FolderRead("data")))]
pub(crate) fn configured() -> Result<Settings> {
    Ok(settings()?)
}
